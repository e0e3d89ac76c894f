//! Rows as CSV or JSON text, for files and for printing alike.

mod cell;
mod csv;
pub(crate) mod functions;
mod json;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::config::CsvOptions;
use datafusion::error::Result;

pub use cell::{Encoder, text};
pub(crate) use cell::{NON_FINITE, distinct_names};
use csv::Csv;
pub(crate) use csv::{DELIMITERS, is_word};
use json::Json;

/// One result in one text format: [`start`](Self::start), the rows of each batch, and
/// [`end`](Self::end).
#[derive(Debug)]
pub struct TextEncoder(Syntax);

#[derive(Debug)]
enum Syntax {
    Csv(Box<Csv>),
    Json(Json),
}

impl TextEncoder {
    /// With a header. NULL is an empty field and empty text is `""`.
    pub fn csv(schema: &Schema) -> Self {
        // Most readers skip a blank line, so only text, which needs `""` for itself, gets one.
        let is_lone = matches!(&schema.fields()[..], [only] if !is_text(only.data_type()));
        let options =
            CsvOptions { null_value: is_lone.then(|| "\"\"".into()), ..CsvOptions::default() };
        Self(Syntax::Csv(Box::new(Csv::new(schema, options, &[]))))
    }

    /// Also quotes whatever could mislead the detection of the delimiter.
    pub(crate) fn csv_file(schema: &Schema, options: CsvOptions) -> Self {
        Self(Syntax::Csv(Box::new(Csv::new(schema, options, &DELIMITERS))))
    }

    /// An object per row, in one array or else on lines of their own.
    pub fn json(schema: &Schema, is_array: bool) -> Self {
        Self(Syntax::Json(Json::new(schema, is_array)))
    }

    /// What comes before the rows.
    pub fn start(&self) -> Result<String> {
        match &self.0 {
            Syntax::Csv(csv) => csv.header(),
            Syntax::Json(json) => Ok(json.start().into()),
        }
    }

    /// The rows of `batch`. `is_first` says that no row came before them.
    pub fn rows(&self, batch: &RecordBatch, is_first: bool) -> Result<String> {
        match &self.0 {
            Syntax::Csv(csv) => csv.rows(batch),
            Syntax::Json(json) => json.rows(batch, is_first),
        }
    }

    /// What comes after the last row of a complete result.
    pub fn end(&self) -> &'static str {
        match &self.0 {
            Syntax::Csv(_) => "",
            Syntax::Json(json) => json.end(),
        }
    }
}

fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string(),
    }
}
