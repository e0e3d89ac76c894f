//! The rows of partitions that have no open file yet, in one temporary file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use datafusion::arrow::buffer::{Buffer, MutableBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{internal_datafusion_err, not_impl_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::DiskManager;
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use parking_lot::Mutex;

pub struct Spill {
    disk: Arc<DiskManager>,
    open: Mutex<Option<Open>>,
}

struct Open {
    _file: Arc<dyn SpillFile>,
    writer: Box<dyn SpillWriter>,
    reader: File,
    length: u64,
}

impl Spill {
    pub fn new(disk: &Arc<DiskManager>) -> Self {
        Self { disk: Arc::clone(disk), open: Mutex::new(None) }
    }

    /// Says where in the file `rows` are.
    pub fn write(&self, rows: &RecordBatch) -> Result<Range<u64>> {
        let columns = rows.columns().iter().map(compacted).collect::<Result<_>>()?;
        let mut encoder = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        encoder.write(&RecordBatch::try_new(rows.schema(), columns)?)?;
        let bytes = encoder.into_inner()?;
        let mut open = self.open.lock();
        let open = match &mut *open {
            Some(open) => open,
            None => open.insert(self.create()?),
        };
        open.writer.write_all(&bytes)?;
        open.writer.flush()?;
        open.length += bytes.len() as u64;
        Ok(open.length - bytes.len() as u64..open.length)
    }

    fn create(&self) -> Result<Open> {
        let file = self.disk.create_tmp_file("a partitioned write")?;
        let path =
            file.path().ok_or_else(|| not_impl_datafusion_err!("spill files must be local"))?;
        Ok(Open { writer: file.open_writer()?, reader: File::open(path)?, _file: file, length: 0 })
    }

    pub fn read(&self, place: Range<u64>) -> Result<RecordBatch> {
        let mut bytes = MutableBuffer::from_len_zeroed((place.end - place.start) as usize);
        if let Some(Open { reader, .. }) = self.open.lock().as_mut() {
            reader.seek(SeekFrom::Start(place.start))?;
            reader.read_exact(&mut bytes)?;
        }
        let rows = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
        rows.ok_or_else(|| internal_datafusion_err!("a piece of a spill file holds no batch"))
    }
}

/// Without the text and dictionary entries of other partitions' rows.
fn compacted(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(match column.data_type() {
        DataType::Utf8View => Arc::new(column.as_string_view().gc()),
        DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
        DataType::Dictionary(_, values) if !values.is_nested() => {
            cast(&compacted(&cast(column, values)?)?, column.data_type())?
        }
        nested if nested.is_nested() => {
            let data = column.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(compacted(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(column),
    })
}

/// The bytes of `column`'s own values, where a slice shares its buffers with many others.
pub fn used_bytes(column: &dyn Array) -> usize {
    match column.data_type() {
        DataType::Utf8View => 16 * column.len() + column.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => {
            16 * column.len() + column.as_binary_view().total_buffer_bytes_used()
        }
        DataType::Struct(_) => {
            column.as_struct().columns().iter().map(|field| used_bytes(field)).sum()
        }
        DataType::List(_) => {
            let (list, offsets) = (column.as_list::<i32>(), column.as_list::<i32>().offsets());
            let (start, end) = (offsets[0] as usize, offsets[list.len()] as usize);
            4 * list.len() + used_bytes(&list.values().slice(start, end - start))
        }
        _ => column
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| column.get_array_memory_size()),
    }
}
