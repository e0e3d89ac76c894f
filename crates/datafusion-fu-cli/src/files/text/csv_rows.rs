//! Reads the rows of a surveyed CSV file.

use std::io::Read;

use csv::StringRecord;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, StringViewBuilder};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;

use super::csv_layout::{Layout, is_blank, reader};
use super::source::Batches;
use crate::files::shape::{Members, is_missing};

/// A batch of wide rows ends early.
const BATCH_BYTES: usize = 8 << 20;

pub fn read(
    bytes: Box<dyn Read + Send>,
    layout: &Layout,
    stored: &Members,
    wanted: SchemaRef,
    batch_size: usize,
) -> Batches {
    let mut rows = Rows {
        reader: reader(bytes, layout.delimiter),
        positions: wanted.fields().iter().map(|field| stored.position(field.name())).collect(),
        skips_blanks: stored.len() > 1,
        is_padded: layout.is_padded,
        wanted,
        batch_size,
    };
    Box::new(std::iter::from_fn(move || rows.next_batch().transpose()))
}

struct Rows {
    reader: csv::Reader<Box<dyn Read + Send>>,
    wanted: SchemaRef,
    /// Where this file has each wanted column.
    positions: Vec<Option<usize>>,
    skips_blanks: bool,
    is_padded: bool,
    batch_size: usize,
}

impl Rows {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let fields = self.wanted.fields();
        let mut builders: Vec<_> = fields.iter().map(|_| StringViewBuilder::new()).collect();
        let (mut row, mut rows, mut bytes) = (StringRecord::new(), 0, 0);
        while rows < self.batch_size
            && bytes < BATCH_BYTES
            && self.reader.read_record(&mut row).map_err(std::io::Error::from)?
        {
            if self.skips_blanks && is_blank(row.as_byte_record()) {
                continue;
            }
            for ((builder, position), field) in builders.iter_mut().zip(&self.positions).zip(fields)
            {
                let value = position.and_then(|position| row.get(position)).unwrap_or("");
                let is_text = matches!(field.data_type(), DataType::Utf8View);
                let value = if is_text && !self.is_padded { value } else { value.trim_ascii() };
                let is_null = value.is_empty() || (!is_text && is_missing(value));
                builder.append_option((!is_null).then_some(value));
            }
            rows += 1;
            bytes += row.as_slice().len();
        }
        if rows == 0 {
            return Ok(None);
        }
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let columns = builders.iter_mut().zip(fields);
        let columns = columns
            .map(|(text, field)| cast_with_options(&text.finish(), field.data_type(), &strict));
        let columns = columns.collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(Some(RecordBatch::try_new_with_options(self.wanted.clone(), columns, &options)?))
    }
}
