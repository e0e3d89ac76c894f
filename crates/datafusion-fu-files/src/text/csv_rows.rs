//! Reads the rows of a CSV file whose types are inferred.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, StringViewBuilder};
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};

use super::csv_layout::{Layout, is_blank};
use super::csv_reader::{Quoting, Reader, unpadded};
use super::piece::Spellings;
use crate::conform::Batches;
use crate::values::convert;

/// A batch of wide rows ends early.
const BATCH_BYTES: usize = 8 << 20;

pub fn read(
    bytes: Box<dyn Read + Send>,
    layout: Layout,
    names: &[String],
    spellings: Arc<Spellings>,
    wanted: SchemaRef,
    batch_size: usize,
) -> Batches {
    let positions: HashMap<_, _> = names.iter().zip(0..).collect();
    let mut rows = Rows {
        reader: Reader::new(bytes, layout.dialect),
        positions: wanted
            .fields()
            .iter()
            .map(|field| positions.get(field.name()).copied())
            .collect(),
        skips_blanks: names.len() > 1,
        has_ended: false,
        layout,
        spellings,
        blank_lines: 0,
        has_row: false,
        wanted,
        batch_size,
    };
    Box::new(std::iter::from_fn(move || rows.next_batch().transpose()))
}

struct Rows {
    reader: Reader<Box<dyn Read + Send>>,
    wanted: SchemaRef,
    /// Where this file has each wanted column.
    positions: Vec<Option<usize>>,
    skips_blanks: bool,
    has_ended: bool,
    layout: Layout,
    spellings: Arc<Spellings>,
    /// Rows of NULL that have yet to come before the reader's row.
    blank_lines: usize,
    has_row: bool,
    batch_size: usize,
}

impl Rows {
    fn next_batch(&mut self) -> io::Result<Option<RecordBatch>> {
        let fields = self.wanted.fields();
        let mut builders: Vec<_> = fields.iter().map(|_| StringViewBuilder::new()).collect();
        let rules = &self.spellings.rules;
        let (mut rows, mut bytes, mut quoted) = (0, 0, Vec::new());
        while rows < self.batch_size && bytes < BATCH_BYTES {
            if self.blank_lines > 0 {
                builders.iter_mut().for_each(StringViewBuilder::append_null);
                (rows, self.blank_lines) = (rows + 1, self.blank_lines - 1);
                continue;
            }
            if !std::mem::take(&mut self.has_row) {
                if self.has_ended {
                    break;
                }
                self.has_row = self.reader.advance()?;
                self.has_ended = !self.has_row;
                self.blank_lines = if self.skips_blanks { 0 } else { self.reader.blank_lines() };
                continue;
            }
            let row = &self.reader.row;
            if self.skips_blanks && is_blank(row) {
                continue;
            }
            quoted.clear();
            for ((builder, position), field) in builders.iter_mut().zip(&self.positions).zip(fields)
            {
                let value = position.and_then(|position| row.get(position)).unwrap_or("");
                let is_text = field.data_type().is_string();
                let value = match () {
                    () if self.layout.is_padded => unpadded(value),
                    () if is_text => value,
                    () => value.trim_ascii(),
                };
                let is_value = match position {
                    Some(position) if value.is_empty() && is_text && !self.layout.quotes_all => {
                        if quoted.is_empty() {
                            quoted.extend(self.reader.quoting());
                        }
                        quoted.get(*position) == Some(&Quoting::Quoted)
                            && !rules.is_null(value, true)
                    }
                    _ => !value.is_empty() && !rules.is_null(value.trim_ascii(), is_text),
                };
                builder.append_option(is_value.then_some(value));
            }
            rows += 1;
            bytes += row.as_slice().len();
        }
        if rows == 0 {
            return Ok(None);
        }
        let column = |(text, field): (&mut StringViewBuilder, &FieldRef)| {
            let spelling = self.spellings.of(&[field.name()]).unwrap_or_default();
            convert(&text.finish(), field.data_type(), spelling, rules).map_err(|problem| {
                io::Error::other(format!("column \"{}\": {problem}", field.name()))
            })
        };
        let columns = builders.iter_mut().zip(fields).map(column).collect::<io::Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.wanted.clone(), columns, &options);
        batch.map(Some).map_err(io::Error::other)
    }
}
