//! An object per row, in one array or on lines of their own.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;

use super::{Writer, cell};
use crate::failure::Failure;

pub struct Json {
    keys: Vec<String>,
    is_array: bool,
    has_rows: bool,
}

impl Json {
    pub fn array(names: Vec<String>) -> Self {
        Self { is_array: true, ..Self::lines(names) }
    }

    pub fn lines(names: Vec<String>) -> Self {
        Self { keys: cell::json_keys(names.iter()), is_array: false, has_rows: false }
    }
}

impl Writer for Json {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        let object = cell::json_object(self.keys.clone(), batch.columns())?;
        let mut line = String::new();
        for row in 0..batch.num_rows() {
            line.clear();
            if self.is_array {
                line.push_str(if self.has_rows { ",\n" } else { "[" });
            }
            object(row, &mut line)?;
            if !self.is_array {
                line.push('\n');
            }
            out.write_all(line.as_bytes())?;
            self.has_rows = true;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> std::io::Result<()> {
        match (self.is_array, self.has_rows) {
            (true, true) => out.write_all(b"]\n"),
            (true, false) => out.write_all(b"[]\n"),
            (false, _) => Ok(()),
        }
    }
}
