//! CSV in which NULL and empty text differ, which Arrow's writer cannot give.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::util::display::FormatOptions;
use datafusion::common::config::CsvOptions;
use datafusion::common::exec_err;
use datafusion::common::parsers::CsvQuoteStyle;
use datafusion::error::Result;

use super::cell;

/// Those that the reader looks for.
pub const DELIMITERS: [u8; 4] = [b',', b'\t', b';', b'|'];

/// A header of one such name tells the reader that the file has one column.
pub fn is_word(name: &[u8]) -> bool {
    name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

#[derive(Debug)]
pub struct Csv {
    names: Vec<String>,
    options: CsvOptions,
    /// By byte: whether it puts a name in quotes, and a value.
    quoted_in_names: [bool; 256],
    quoted_in_values: [bool; 256],
}

impl Csv {
    pub fn new(schema: &Schema, options: CsvOptions, other_delimiters: &[u8]) -> Self {
        let names: Vec<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
        let own = [options.delimiter, options.quote, b'\r', b'\n'];
        let own: Vec<_> = own.into_iter().chain(options.terminator).chain(options.escape).collect();
        let is_doubtful = matches!(&names[..], [name] if !is_word(name.as_bytes()));
        let table = |all: bool| {
            std::array::from_fn(|byte| {
                own.contains(&(byte as u8)) || (all && other_delimiters.contains(&(byte as u8)))
            })
        };
        Self { quoted_in_names: table(true), quoted_in_values: table(is_doubtful), names, options }
    }

    pub fn header(&self) -> Result<String> {
        let mut out = String::new();
        if self.options.has_header.unwrap_or(true) {
            for (index, name) in self.names.iter().enumerate() {
                out.extend((index > 0).then_some(char::from(self.options.delimiter)));
                let start = out.len();
                out.push_str(name);
                self.quote_from(start, &mut out, &self.quoted_in_names, false)?;
            }
            out.push(self.terminator());
        }
        Ok(out)
    }

    pub fn rows(&self, batch: &RecordBatch) -> Result<String> {
        let options = &self.options;
        let formats = FormatOptions::new()
            .with_display_error(false)
            .with_date_format(options.date_format.as_deref())
            .with_datetime_format(options.datetime_format.as_deref())
            .with_timestamp_format(options.timestamp_format.as_deref())
            .with_timestamp_tz_format(options.timestamp_tz_format.as_deref())
            .with_time_format(options.time_format.as_deref());
        let mut columns = Vec::new();
        for column in batch.columns() {
            let is_number = column.data_type().is_numeric();
            columns.push((column.logical_nulls(), cell::formatted(column, &formats)?, is_number));
        }
        let null = match (&options.null_value, batch.columns()) {
            (Some(null), _) => null.clone(),
            // Many readers skip a blank line, so it is left to where `""` could be empty text.
            (None, [only]) if reads_as_typed(only) => {
                char::from(options.quote).to_string().repeat(2)
            }
            (None, _) => String::new(),
        };
        let mut out = String::new();
        for row in 0..batch.num_rows() {
            for (index, (nulls, text, is_number)) in columns.iter().enumerate() {
                out.extend((index > 0).then_some(char::from(options.delimiter)));
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    out.push_str(&null);
                    continue;
                }
                let start = out.len();
                text(row, &mut out)?;
                self.trim_from(start, &mut out);
                self.quote_from(start, &mut out, &self.quoted_in_values, *is_number)?;
            }
            out.push(self.terminator());
        }
        Ok(out)
    }

    fn terminator(&self) -> char {
        self.options.terminator.map_or('\n', char::from)
    }

    fn trim_from(&self, start: usize, out: &mut String) {
        if self.options.ignore_trailing_whitespace == Some(true) {
            out.truncate(start + out[start..].trim_end().len());
        }
        if self.options.ignore_leading_whitespace == Some(true) {
            out.drain(start..out.len() - out[start..].trim_start().len());
        }
    }

    /// Quotes the field from `start` to the end of `out`, if it needs that.
    fn quote_from(
        &self,
        start: usize,
        out: &mut String,
        special: &[bool; 256],
        is_number: bool,
    ) -> Result<()> {
        let field = &out[start..];
        let needs_quotes = field.is_empty()
            || field.bytes().any(|byte| special[usize::from(byte)])
            || self.options.null_value.as_deref() == Some(field);
        match self.options.quote_style {
            CsvQuoteStyle::Never if needs_quotes => {
                return exec_err!(
                    "with quote_style 'never', no value may need quotes, but {field:?} does; \
                     leave the option out"
                );
            }
            CsvQuoteStyle::Always => {}
            CsvQuoteStyle::NonNumeric if !is_number => {}
            _ if needs_quotes => {}
            _ => return Ok(()),
        }
        let quote = char::from(self.options.quote);
        let escape = match self.options.double_quote {
            Some(false) => self.options.escape.map_or('\\', char::from),
            _ => quote,
        };
        let field = out.split_off(start);
        out.push(quote);
        for c in field.chars() {
            out.extend((c == quote || c == escape).then_some(escape));
            out.push(c);
        }
        out.push(quote);
        Ok(())
    }
}

/// Whether the reader will find a type other than text in these values.
fn reads_as_typed(column: &dyn Array) -> bool {
    use DataType::{Boolean, Date32, Timestamp};
    let data_type = column.data_type();
    let has_type = data_type.is_signed_integer()
        || data_type.is_floating()
        || matches!(data_type, Boolean | Date32 | Timestamp(..));
    has_type && column.logical_null_count() < column.len()
}
