//! All of an operator's buckets in one temporary file.
//!
//! Each piece of a bucket is an Arrow IPC stream of its own, found by its offset. A file per
//! bucket, as DataFusion's spill manager would have it, would run into the limit on open files.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::{Buffer, MutableBuffer};
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, not_impl_err};
use datafusion::execution::spill_file::{SpillFile, SpillWriter};
use parking_lot::Mutex;

use super::radix::BUCKETS;
use super::{BucketRange, OperatorContext};
use crate::common::kernels::gc_views;

#[derive(Clone, Copy)]
struct Piece {
    offset: u64,
    bytes: usize,
    rows: usize,
}

struct Open {
    file: Arc<dyn SpillFile>,
    writer: Box<dyn SpillWriter>,
    length: u64,
    pieces: Vec<Vec<Piece>>,
}

pub(crate) struct Spill {
    env: Arc<OperatorContext>,
    open: Mutex<Option<Open>>,
}

impl Spill {
    pub fn new(env: Arc<OperatorContext>) -> Self {
        Self { env, open: Mutex::new(None) }
    }

    pub fn is_used(&self) -> bool {
        self.open.lock().is_some()
    }

    /// The rows and bytes written for `part`.
    pub fn size_of(&self, part: &BucketRange) -> (usize, usize) {
        let open = self.open.lock();
        let pieces = open.iter().flat_map(|open| &open.pieces[part.clone()]).flatten();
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
        let mut open = self.open.lock();
        let open = match &mut *open {
            Some(open) => open,
            None => open.insert(self.create()?),
        };
        open.writer.write_all(bytes)?;
        open.writer.flush()?;
        open.pieces[bucket].push(Piece { offset: open.length, bytes: bytes.len(), rows });
        open.length += bytes.len() as u64;
        self.env.spills.spilled_bytes.add(bytes.len());
        self.env.spills.spilled_rows.add(rows);
        Ok(())
    }

    fn create(&self) -> Result<Open> {
        let file = self.env.context.runtime_env().disk_manager.create_tmp_file(self.env.name)?;
        if file.path().is_none() {
            return not_impl_err!("spill files must be local, or else SET fu.operators = false");
        }
        self.env.spills.spill_file_count.add(1);
        Ok(Open { writer: file.open_writer()?, file, length: 0, pieces: vec![vec![]; BUCKETS] })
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
        let open = self.open.lock();
        let mut reader = None;
        if let Some(open) = open.as_ref()
            && let Some(path) = open.file.path()
        {
            let (mut file, pieces) = (File::open(path)?, open.pieces[part.clone()].concat());
            let keep_on_disk = Arc::clone(&open.file);
            reader = Some(pieces.into_iter().map(move |piece| {
                let _ = &keep_on_disk;
                decode(&mut file, piece)
            }));
        }
        Ok(reader.into_iter().flatten())
    }
}

fn encode(rows: &RecordBatch) -> Result<Vec<u8>> {
    let columns = rows.columns().iter().map(gc_views).collect::<Result<_, _>>()?;
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(&RecordBatch::try_new(rows.schema(), columns)?)?;
    Ok(writer.into_inner()?)
}

fn decode(file: &mut File, piece: Piece) -> Result<RecordBatch> {
    let mut bytes = MutableBuffer::from_len_zeroed(piece.bytes);
    file.seek(SeekFrom::Start(piece.offset))?;
    file.read_exact(&mut bytes)?;
    let rows = StreamDecoder::new().decode(&mut Buffer::from(bytes))?;
    rows.ok_or_else(|| internal_datafusion_err!("a piece of a spill file holds no batch"))
}
