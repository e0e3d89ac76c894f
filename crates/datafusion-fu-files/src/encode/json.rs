//! An object per row, in one array or on lines of their own.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::error::Result;

use super::cell;

#[derive(Debug)]
pub struct Json {
    keys: Vec<String>,
    is_array: bool,
}

impl Json {
    pub fn new(schema: &Schema, is_array: bool) -> Self {
        Self { keys: cell::json_keys(schema.fields().iter().map(|field| field.name())), is_array }
    }

    pub fn start(&self) -> &'static str {
        if self.is_array { "[" } else { "" }
    }

    pub fn rows(&self, batch: &RecordBatch, is_first: bool) -> Result<String> {
        let object = cell::json_object(self.keys.clone(), batch.columns())?;
        let mut out = String::new();
        for row in 0..batch.num_rows() {
            if self.is_array && (row > 0 || !is_first) {
                out.push_str(",\n");
            }
            object(row, &mut out)?;
            if !self.is_array {
                out.push('\n');
            }
        }
        Ok(out)
    }

    pub fn end(&self) -> &'static str {
        if self.is_array { "]\n" } else { "" }
    }
}
