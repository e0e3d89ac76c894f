//! CSV with a header. NULL is an empty field and empty text is `""`.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;

use super::{Writer, cell};
use crate::failure::Failure;

pub struct Csv {
    /// Until it is written.
    header: Option<Vec<String>>,
}

impl Csv {
    pub fn new(names: Vec<String>) -> Self {
        Self { header: Some(names) }
    }

    fn write_header(&mut self, out: &mut dyn Write) -> std::io::Result<()> {
        let Some(mut names) = self.header.take() else { return Ok(()) };
        names.iter_mut().for_each(|name| quote_from(0, name));
        writeln!(out, "{}", names.join(","))
    }
}

impl Writer for Csv {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        self.write_header(out)?;
        let columns = batch.columns().iter().map(|c| Ok((c.logical_nulls(), cell::text(c)?)));
        let columns: Vec<_> = columns.collect::<Result<_, Failure>>()?;
        let mut line = String::new();
        for row in 0..batch.num_rows() {
            line.clear();
            for (index, (nulls, text)) in columns.iter().enumerate() {
                line.push_str(if index == 0 { "" } else { "," });
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    let start = line.len();
                    text(row, &mut line)?;
                    quote_from(start, &mut line);
                }
            }
            // Most readers would skip a blank line, and so lose the row.
            line.push_str(if line.is_empty() { "\"\"\n" } else { "\n" });
            out.write_all(line.as_bytes())?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> std::io::Result<()> {
        self.write_header(out)
    }
}

/// Quotes the field from `start` to the end of `line`, if it needs that.
fn quote_from(start: usize, line: &mut String) {
    let field = &line[start..];
    if field.is_empty() || field.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        let escaped = field.replace('"', "\"\"");
        line.truncate(start);
        line.extend(["\"", &escaped, "\""]);
    }
}
