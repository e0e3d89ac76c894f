//! Arrow IPC files and streams.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use datafusion::arrow::array::{
    RecordBatch, RecordBatchOptions, RecordBatchReader, new_null_array,
};
use datafusion::arrow::datatypes::{FieldRef, Fields, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::{FileReader, StreamReader};

use crate::conform::{Batches, conform, with_nulls_shown};
use crate::listing::{Listed, kind};

fn unreadable(error: ArrowError) -> io::Error {
    io::Error::other(format!("the file is truncated, damaged or not Arrow IPC ({error})"))
}

fn open(
    file: &Listed,
    projection: Option<Vec<usize>>,
) -> io::Result<Box<dyn RecordBatchReader + Send>> {
    let compression = kind::compression(file)?;
    let bytes = || io::Result::Ok(compression.convert_read(file.read_from(0)?)?);
    Ok(match kind::head(bytes()?, 6)?.as_slice() {
        b"ARROW1" if !compression.is_compressed() => {
            let bytes = Seekable { file: file.clone(), bytes: bytes()?, offset: 0 };
            Box::new(FileReader::try_new(bytes, projection).map_err(unreadable)?)
        }
        [0xff, 0xff, 0xff, 0xff, ..] => Box::new(
            StreamReader::try_new(BufReader::new(bytes()?), projection).map_err(unreadable)?,
        ),
        _ => {
            return Err(io::Error::other(
                "this is no Arrow IPC stream, nor a file of that format with no compression around it",
            ));
        }
    })
}

pub fn columns(file: &Listed) -> io::Result<Fields> {
    Ok(open(file, None)?.schema().fields().clone())
}

pub fn read(file: &Listed, wanted: SchemaRef) -> io::Result<Batches> {
    let stored = columns(file)?;
    let mut projection: Vec<_> =
        wanted.fields().iter().filter_map(|field| Some(stored.find(field.name())?.0)).collect();
    projection.sort_unstable();
    let convert = move |batch: RecordBatch| {
        let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
            Some(column) => conform(&with_nulls_shown(column)?, field.data_type()),
            None => Ok(new_null_array(field.data_type(), batch.num_rows())),
        };
        let columns = wanted.fields().iter().map(column).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(Arc::clone(&wanted), columns, &options)
    };
    let batches = open(file, Some(projection))?;
    Ok(Box::new(
        batches.map(move |batch| convert(batch.map_err(unreadable)?).map_err(io::Error::other)),
    ))
}

struct Seekable {
    file: Listed,
    bytes: Box<dyn Read + Send>,
    offset: u64,
}

impl Read for Seekable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect(|length| self.offset += *length as u64)
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(shift) => self.file.stamp.size.checked_add_signed(shift),
            SeekFrom::Current(shift) => self.offset.checked_add_signed(shift),
        };
        let offset = offset.ok_or(io::ErrorKind::UnexpectedEof)?;
        if offset != self.offset {
            (self.bytes, self.offset) = (self.file.read_from(offset)?, offset);
        }
        Ok(offset)
    }
}
