//! Reads the rows of a CSV file whose types are inferred.

use std::io::Read;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, StringViewBuilder};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;

use super::csv_layout::{Layout, is_blank};
use super::csv_reader::Reader;
use super::shape::{Members, is_missing};
use super::source::Batches;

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
        reader: Reader::new(bytes, layout.delimiter),
        positions: wanted.fields().iter().map(|field| stored.position(field.name())).collect(),
        skips_blanks: stored.len() > 1,
        has_ended: false,
        layout: *layout,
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
    /// Rows of NULL that have yet to come before the reader's row.
    blank_lines: usize,
    has_row: bool,
    batch_size: usize,
}

impl Rows {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let fields = self.wanted.fields();
        let mut builders: Vec<_> = fields.iter().map(|_| StringViewBuilder::new()).collect();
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
                self.has_row = self.reader.advance().map_err(std::io::Error::from)?;
                self.has_ended = !self.has_row;
                self.blank_lines = if self.skips_blanks { 0 } else { self.reader.blank_lines() };
                continue;
            }
            let row = &self.reader.row;
            if self.skips_blanks && is_blank(row.as_byte_record()) {
                continue;
            }
            quoted.clear();
            for ((builder, position), field) in builders.iter_mut().zip(&self.positions).zip(fields)
            {
                let value = position.and_then(|position| row.get(position)).unwrap_or("");
                let is_text = matches!(field.data_type(), DataType::Utf8View);
                let value =
                    if is_text && !self.layout.is_padded { value } else { value.trim_ascii() };
                let is_value = match position {
                    Some(position) if value.is_empty() && is_text && !self.layout.quotes_all => {
                        if quoted.is_empty() {
                            quoted.extend(self.reader.quoted());
                        }
                        quoted.get(*position) == Some(&true)
                    }
                    _ => !value.is_empty() && (is_text || !is_missing(value)),
                };
                builder.append_option(is_value.then_some(value));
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
