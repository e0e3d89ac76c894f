//! The files in which a task leaves the blocks of each partition.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use ballista_core::JobId;
use ballista_core::error::BallistaError;
use ballista_core::execution_plans::create_shuffle_path;
use ballista_core::execution_plans::sort_shuffle::{ShuffleIndex, get_index_path};
use ballista_core::serde::protobuf::ShuffleWritePartition;
use datafusion::arrow::array::{LargeBinaryArray, RecordBatch};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, exec_datafusion_err};
use parking_lot::Mutex;

pub static SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Schema::new(vec![Field::new("block", DataType::LargeBinary, false)]).into());

/// A file's id has this bit, then the number of its task, and then its own in this many bits.
const MARK: u64 = 1 << 62;
const NUMBER_BITS: u32 = 16;
/// A reader holds a whole file of another executor's, so files are short. A long partition's grow
/// with it, since the scheduler keeps a record of each.
const LEAST_BYTES: usize = 4 << 20;
const GROWTH: usize = 8;
/// A partition's blocks wait in memory until they take this many bytes.
const LEAST_WRITE: usize = 64 << 10;

pub fn has_blocks(file_id: Option<u64>) -> bool {
    file_id.is_some_and(|id| id & MARK != 0)
}

/// Where a stage's files lie on this executor.
#[derive(Debug, Clone)]
pub struct Folder {
    pub work_dir: String,
    pub job: JobId,
    pub stage: usize,
}

impl Folder {
    pub fn path(&self, part: &ShuffleWritePartition) -> Result<PathBuf> {
        let (id, sorted) = (part.partition_id as usize, part.is_sort_shuffle);
        create_shuffle_path(&self.work_dir, &self.job, self.stage, id, part.file_id, sorted)
    }
}

/// A stream of blocks that is on its way to one file.
struct Open {
    /// With the bytes that have yet to be written.
    stream: StreamWriter<Vec<u8>>,
    file: ShuffleWritePartition,
    written_bytes: usize,
}

impl Open {
    fn write_out(&mut self, folder: &Folder) -> Result<()> {
        let bytes = std::mem::take(self.stream.get_mut());
        append(folder.path(&self.file)?, &bytes, self.written_bytes == 0)?;
        self.written_bytes += bytes.len();
        Ok(())
    }
}

/// One task's part of one partition. No file stays open, since there may be thousands.
pub struct Files {
    /// What the next file starts as.
    next: ShuffleWritePartition,
    open: Option<Open>,
    closed: Vec<ShuffleWritePartition>,
    closed_bytes: usize,
}

impl Files {
    pub fn new(task: usize, partition: usize) -> Self {
        let (partition_id, file_id) = (partition as u64, Some(MARK | (task as u64) << NUMBER_BITS));
        let next = ShuffleWritePartition { partition_id, file_id, ..Default::default() };
        Self { next, open: None, closed: Vec::new(), closed_bytes: 0 }
    }

    /// Adds a `block` of this many `rows`, which take `size` bytes in memory.
    pub fn push(
        &mut self,
        folder: &Folder,
        block: Vec<u8>,
        rows: usize,
        size: usize,
    ) -> Result<()> {
        let open = match &mut self.open {
            Some(open) => open,
            None => {
                let (stream, file) = (StreamWriter::try_new(Vec::new(), &SCHEMA)?, self.next);
                self.next.file_id = file.file_id.map(|id| id + 1);
                self.open.insert(Open { stream, file, written_bytes: 0 })
            }
        };
        let blocks =
            LargeBinaryArray::new(OffsetBuffer::from_lengths([block.len()]), block.into(), None);
        open.stream.write(&RecordBatch::try_new(Arc::clone(&SCHEMA), vec![Arc::new(blocks)])?)?;
        open.file.num_batches += 1;
        open.file.num_rows += rows as u64;
        open.file.num_bytes += size as u64;
        if open.stream.get_ref().len() >= LEAST_WRITE {
            open.write_out(folder)?;
        }
        if open.written_bytes >= LEAST_BYTES.max(self.closed_bytes / GROWTH) {
            self.close(folder)?;
        }
        Ok(())
    }

    fn close(&mut self, folder: &Folder) -> Result<()> {
        let Some(mut open) = self.open.take() else { return Ok(()) };
        open.stream.finish()?;
        open.write_out(folder)?;
        self.closed.push(open.file);
        self.closed_bytes += open.written_bytes;
        Ok(())
    }
}

/// Writes what is left of a task's `partitions`, and gives all its files. Streams that are too short
/// for a file of their own share one, in the layout of Ballista's writer.
pub fn finish(
    folder: &Folder,
    partitions: &[Mutex<Files>],
    task: usize,
) -> Result<Vec<ShuffleWritePartition>> {
    let shared = ShuffleWritePartition { is_sort_shuffle: true, ..Files::new(task, 0).next };
    let mut bytes = StreamWriter::try_new(Vec::new(), &SCHEMA)?.into_inner()?;
    let (mut index, mut parts) = (ShuffleIndex::new(partitions.len()), Vec::new());
    for (partition, files) in partitions.iter().enumerate() {
        let mut files = files.lock();
        index.set_offset(partition, bytes.len() as i64);
        if let Some(short) = files.open.take_if(|open| open.written_bytes == 0) {
            bytes.extend(short.stream.into_inner()?);
            let ShuffleWritePartition { file_id, is_sort_shuffle, .. } = shared;
            parts.push(ShuffleWritePartition { file_id, is_sort_shuffle, ..short.file });
        }
        files.close(folder)?;
        parts.append(&mut files.closed);
    }
    if parts.iter().any(|part| part.is_sort_shuffle) {
        let path = folder.path(&shared)?;
        append(path.clone(), &bytes, true)?;
        index.set_total_length(bytes.len() as i64);
        index.write_to_file(&get_index_path(&path)).map_err(BallistaError::into_datafusion)?;
    }
    Ok(parts)
}

fn append(path: PathBuf, bytes: &[u8], is_new: bool) -> Result<()> {
    let write = || {
        path.parent().filter(|_| is_new).map(fs::create_dir_all).transpose()?;
        let mut options = OpenOptions::new();
        options.write(true).create(is_new).truncate(is_new).append(!is_new);
        options.open(&path)?.write_all(bytes)
    };
    write().map_err(|error| {
        exec_datafusion_err!(
            "cannot write the shuffle file {}: {error}; check the executor's --work-dir",
            path.display()
        )
    })
}
