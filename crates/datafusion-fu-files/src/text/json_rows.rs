//! Reads the rows of a JSON file whose types are inferred.

use std::io::{self, BufReader, Read};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::json::ReaderBuilder;
use datafusion::error::Result;

use super::BUFFER_BYTES;
use super::source::Batches;

pub fn read(
    bytes: Box<dyn Read + Send>,
    has_array: bool,
    wanted: SchemaRef,
    batch_size: usize,
) -> Result<Batches> {
    let bytes = match has_array {
        true => Box::new(Unwrapped { bytes, depth: 0, in_string: false, is_escaped: false }),
        false => bytes,
    };
    let reader = ReaderBuilder::new(wanted).with_batch_size(batch_size).with_coerce_primitive(true);
    let batches = reader.build(BufReader::with_capacity(BUFFER_BYTES, bytes))?;
    Ok(Box::new(batches.map(|batch| Ok(batch?))))
}

/// Blanks the brackets and commas between rows. It can start at any row, so that one large array
/// is read in parallel.
struct Unwrapped<R> {
    bytes: R,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl<R: Read> Read for Unwrapped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        for byte in &mut buffer[..length] {
            match *byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.is_escaped = *byte == b'\\',
                b'{' => self.depth += 1,
                b'}' => self.depth = self.depth.saturating_sub(1),
                b'[' | b',' | b']' if self.depth == 0 => *byte = b' ',
                _ => {}
            }
        }
        Ok(length)
    }
}
