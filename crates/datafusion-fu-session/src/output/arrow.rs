//! A result as an Arrow IPC stream.

use std::io::Write;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion_fu_files::without_doubts;

use super::Writer;
use crate::failure::Failure;

/// The start of a message that never comes. Readers take a stream that merely stops to be whole.
const BROKEN_END: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 8, 0, 0, 0];

pub struct Stream(StreamWriter<Vec<u8>>);

impl Stream {
    pub fn new(schema: &Schema) -> Result<Self, Failure> {
        Ok(Self(StreamWriter::try_new(Vec::new(), &without_doubts(schema))?))
    }

    fn drain(&mut self, out: &mut dyn Write) -> Result<(), Failure> {
        Ok(out.write_all(self.0.get_mut().drain(..).as_slice())?)
    }
}

impl Writer for Stream {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        self.0.write(batch)?;
        self.drain(out)
    }

    fn finish(&mut self, out: &mut dyn Write, is_whole: bool) -> Result<(), Failure> {
        match is_whole {
            true => self.0.finish()?,
            false => self.0.get_mut().extend(BROKEN_END),
        }
        self.drain(out)
    }
}
