//! A result as a table in Markdown or HTML.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;

use super::{Markup, Writer, for_each_row};
use crate::failure::Failure;

pub struct Page {
    markup: Markup,
    numeric: Vec<bool>,
    /// What comes before the rows, until it is written.
    start: String,
}

impl Page {
    pub fn new(markup: Markup, schema: &Schema) -> Self {
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let numeric: Vec<_> = schema.fields().iter().map(|f| f.data_type().is_numeric()).collect();
        let start = markup.start("Result") + &markup.table_start(&names, &numeric);
        Self { markup, numeric, start }
    }
}

impl Writer for Page {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        out.write_all(std::mem::take(&mut self.start).as_bytes())?;
        for_each_row(batch, |values| {
            let cells = values.iter().map(|value| self.markup.text(value));
            Ok(out.write_all(self.markup.row(cells, &self.numeric).as_bytes())?)
        })
    }

    fn finish(&mut self, out: &mut dyn Write, is_whole: bool) -> Result<(), Failure> {
        write!(out, "{}{}", self.start, self.markup.table_end())?;
        if !is_whole {
            write!(out, "{}", self.markup.paragraph("The query stopped before its last row."))?;
        }
        Ok(write!(out, "{}", self.markup.end())?)
    }
}
