//! The files in which a task leaves the blocks of each partition.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use ballista_core::JobId;
use ballista_core::execution_plans::create_shuffle_path;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use datafusion::arrow::array::{LargeBinaryArray, RecordBatch};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, exec_datafusion_err};

pub static SCHEMA: LazyLock<SchemaRef> =
    LazyLock::new(|| Schema::new(vec![Field::new("block", DataType::LargeBinary, false)]).into());

/// A file's id has this bit, then the number of its task, and then its own in this many bits.
const MARK: u64 = 1 << 62;
const NUMBER_BITS: u32 = 16;
/// A reader holds a whole file of another executor's, so files are short. A long partition's grow
/// with it, since the scheduler keeps a record of each.
const LEAST_BYTES: usize = 4 << 20;
const GROWTH: usize = 8;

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

/// One task's part of one partition. No file stays open, since there may be thousands.
pub struct Files {
    /// What the next file starts as.
    next: ShuffleWritePartition,
    written: Vec<ShuffleWritePartition>,
    /// The last file's stream while that goes on, and how many bytes have gone to it.
    open: Option<(StreamWriter<Vec<u8>>, usize)>,
    total_bytes: usize,
}

impl Files {
    pub fn new(task: usize, partition: usize) -> Self {
        let (partition_id, file_id) = (partition as u64, Some(MARK | (task as u64) << NUMBER_BITS));
        let next = ShuffleWritePartition { partition_id, file_id, ..Default::default() };
        Self { next, written: Vec::new(), open: None, total_bytes: 0 }
    }

    /// Adds a `block` of this many `rows`, which take `size` bytes in memory.
    pub fn push(
        &mut self,
        folder: &Folder,
        block: Vec<u8>,
        rows: usize,
        size: usize,
    ) -> Result<()> {
        let (mut stream, bytes) = match self.open.take() {
            Some(open) => open,
            None => {
                self.written.push(self.next);
                self.next.file_id = self.next.file_id.map(|id| id + 1);
                (StreamWriter::try_new(Vec::new(), &SCHEMA)?, 0)
            }
        };
        let blocks =
            LargeBinaryArray::new(OffsetBuffer::from_lengths([block.len()]), block.into(), None);
        stream.write(&RecordBatch::try_new(Arc::clone(&SCHEMA), vec![Arc::new(blocks)])?)?;
        let (encoded, last) = (std::mem::take(stream.get_mut()), self.written.len() - 1);
        let file = &mut self.written[last];
        append(folder.path(file)?, &encoded, bytes == 0)?;
        (file.num_batches, file.num_rows) = (file.num_batches + 1, file.num_rows + rows as u64);
        (file.num_bytes, self.total_bytes) =
            (file.num_bytes + size as u64, self.total_bytes + encoded.len());
        let bytes = bytes + encoded.len();
        self.open = (bytes < LEAST_BYTES.max(self.total_bytes / GROWTH)).then_some((stream, bytes));
        Ok(())
    }

    /// An Arrow stream may end with its last batch, so nothing is left to write.
    pub fn finish(&mut self) -> Vec<ShuffleWritePartition> {
        std::mem::take(&mut self.written)
    }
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
