//! All of an operator's buckets in a few temporary files.
//!
//! Each piece of a bucket is an Arrow IPC stream of its own, found by its offset. A file per
//! bucket, as DataFusion's spill manager would have it, would run into the limit on open files.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::{Buffer, MutableBuffer};
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, not_impl_err};
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use parking_lot::Mutex;

use super::radix::BUCKETS;
use super::sort::with_own_text;
use super::{BucketRange, OperatorContext};

/// A thread opens a further file when others are writing to all that there are.
const MAX_FILES: usize = 8;

#[derive(Clone, Copy)]
struct Piece {
    file: usize,
    offset: u64,
    bytes: usize,
    rows: usize,
}

/// Deleted with its last clone.
#[derive(Clone)]
struct OnDisk {
    path: PathBuf,
    _file: Arc<dyn SpillFile>,
}

struct Open {
    /// Its place in [`Written::files`].
    number: usize,
    writer: Box<dyn SpillWriter>,
    length: u64,
}

struct Written {
    files: Vec<OnDisk>,
    /// Each bucket's, in the order of writing.
    pieces: Vec<Vec<Piece>>,
}

pub(crate) struct Spill {
    env: Arc<OperatorContext>,
    open: [Mutex<Option<Open>>; MAX_FILES],
    written: Mutex<Written>,
}

impl Spill {
    pub fn new(env: Arc<OperatorContext>) -> Self {
        let written = Mutex::new(Written { files: Vec::new(), pieces: vec![vec![]; BUCKETS] });
        Self { env, open: Default::default(), written }
    }

    pub fn is_used(&self) -> bool {
        !self.written.lock().files.is_empty()
    }

    /// The rows and bytes written for `part`.
    pub fn size_of(&self, part: &BucketRange) -> (usize, usize) {
        let written = self.written.lock();
        let pieces = written.pieces[part.clone()].iter().flatten();
        pieces.fold((0, 0), |(rows, bytes), piece| (rows + piece.rows, bytes + piece.bytes))
    }

    pub fn write(&self, bucket: usize, rows: &RecordBatch) -> Result<()> {
        let step = self.env.batch_size().max(1024);
        for start in (0..rows.num_rows()).step_by(step) {
            let rows = rows.slice(start, step.min(rows.num_rows() - start));
            self.append(bucket, &encode(&rows)?, rows.num_rows())
                .map_err(|cause| self.failed(cause))?;
        }
        Ok(())
    }

    fn append(&self, bucket: usize, bytes: &[u8], rows: usize) -> Result<()> {
        let free = self.open.iter().find_map(Mutex::try_lock);
        let mut open = free.unwrap_or_else(|| self.open[bucket % MAX_FILES].lock());
        let open = match &mut *open {
            Some(open) => open,
            None => open.insert(self.create()?),
        };
        open.writer.write_all(bytes)?;
        open.writer.flush()?;
        let piece = Piece { file: open.number, offset: open.length, bytes: bytes.len(), rows };
        self.written.lock().pieces[bucket].push(piece);
        open.length += bytes.len() as u64;
        self.env.spills.spilled_bytes.add(bytes.len());
        self.env.spills.spilled_rows.add(rows);
        Ok(())
    }

    fn create(&self) -> Result<Open> {
        let file = self.env.context.runtime_env().disk_manager.create_tmp_file(self.env.name)?;
        let Some(path) = file.path().map(PathBuf::from) else {
            return not_impl_err!("spill files must be local, or else SET fu.operators = false");
        };
        self.env.spills.spill_file_count.add(1);
        let (writer, files) = (file.open_writer()?, &mut self.written.lock().files);
        files.push(OnDisk { path, _file: file });
        Ok(Open { number: files.len() - 1, writer, length: 0 })
    }

    fn failed(&self, cause: DataFusionError) -> DataFusionError {
        DataFusionError::ResourcesExhausted(format!(
            "{} ran out of memory and could not spill to disk: {}; raise the memory limit, or give \
             it a writable temporary folder with more room",
            self.env.name,
            cause.message()
        ))
    }

    /// The batches written for `part` so far, each read when it is asked for.
    pub fn read(
        &self,
        part: &BucketRange,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let written = self.written.lock();
        let (files, pieces) = (written.files.clone(), written.pieces[part.clone()].concat());
        // One file is open at a time, since a merge has many such readers.
        let mut last: Option<(usize, File)> = None;
        Ok(pieces.into_iter().map(move |piece| {
            let (_, file) = match last.take().filter(|(number, _)| *number == piece.file) {
                Some(same) => last.insert(same),
                None => last.insert((piece.file, File::open(&files[piece.file].path)?)),
            };
            decode(file, piece)
        }))
    }
}

fn encode(rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(&with_own_text(rows)?)?;
    Ok(writer.into_inner()?)
}

fn decode(file: &mut File, piece: Piece) -> Result<RecordBatch> {
    let mut bytes = MutableBuffer::from_len_zeroed(piece.bytes);
    file.seek(SeekFrom::Start(piece.offset))?;
    file.read_exact(&mut bytes)?;
    let rows = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
    rows.ok_or_else(|| internal_datafusion_err!("a piece of a spill file holds no batch"))
}
