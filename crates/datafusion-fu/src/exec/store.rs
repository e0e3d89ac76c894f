//! Holds whole tables by bucket, in memory while the pool allows and on disk after that.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use futures::{StreamExt, stream};
use parking_lot::{Mutex, RwLock};

use super::memory::Reservation;
use super::radix::{BUCKETS, Chunk, RadixPartitioner};
use super::spill::Spill;
use super::{Batches, BucketRange, OperatorContext};

const CHUNK_ROWS: usize = 1 << 19;
/// A part past either limit is not loaded: it would overflow 32-bit offsets, or be too slow to
/// cancel.
const MAX_PART_BYTES: usize = 1 << 30;
const MAX_PART_ROWS: usize = 1 << 22;
/// What working on a loaded row takes beside the row: group numbers, hash slots and sort keys.
const WORK_BYTES_PER_ROW: usize = 64;

pub(crate) struct Store {
    env: Arc<OperatorContext>,
    tables: Vec<StoredTable>,
    most_resident: usize,
}

struct StoredTable {
    schema: SchemaRef,
    /// Each with its size in bytes.
    resident: Mutex<Vec<(Chunk, usize)>>,
    /// Shared by the threads that move chunks to disk. Whoever lists the rows holds it alone, so
    /// that each chunk is seen exactly once.
    moving: RwLock<()>,
    spill: Spill,
}

/// One thread's way to add rows to a table.
pub(crate) struct Writer<'a> {
    store: &'a Store,
    table: &'a StoredTable,
    partitioner: RadixPartitioner,
}

impl Writer<'_> {
    /// `keys` must have the same types in all tables, for equal keys to share a bucket.
    pub async fn push(&mut self, batch: RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        let timer = self.store.env.compute.timer();
        self.partitioner.push(batch, keys)?;
        let fits = self.partitioner.try_reserve()
            || (self.store.spill_all()? && self.partitioner.try_reserve());
        drop(timer);
        let is_full = self.partitioner.bytes() > self.store.most_resident / 4;
        let chunk_rows = self.store.env.rows_per_thread(CHUNK_ROWS);
        if !fits || is_full || self.partitioner.has_reached(chunk_rows) {
            self.flush()?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Once anything has spilled, the rest follows, to leave the memory to the work on the parts.
    pub fn flush(&mut self) -> Result<()> {
        let _timer = self.store.env.compute.timer();
        let Some(mut chunk) = self.partitioner.finish(&self.store.env.budget)? else {
            return Ok(());
        };
        let is_full = self.store.env.budget.used() > self.store.most_resident;
        let bytes = get_record_batch_memory_size(&chunk.rows);
        if is_full || self.store.has_spilled() || !chunk.claim.try_resize(bytes) {
            return self.table.write(&chunk);
        }
        self.table.resident.lock().push((chunk, bytes));
        Ok(())
    }
}

impl Store {
    pub fn new(env: &Arc<OperatorContext>, schemas: impl IntoIterator<Item = SchemaRef>) -> Self {
        let table = |schema| StoredTable {
            schema,
            resident: Mutex::default(),
            moving: RwLock::default(),
            spill: Spill::new(Arc::clone(env)),
        };
        Self {
            env: Arc::clone(env),
            tables: schemas.into_iter().map(table).collect(),
            most_resident: usize::MAX,
        }
    }

    /// Spills past `bytes` even where the pool would allow more.
    pub fn holding_at_most(self, bytes: usize) -> Self {
        Self { most_resident: bytes, ..self }
    }

    pub fn has_spilled(&self) -> bool {
        self.tables.iter().any(|table| table.spill.is_used())
    }

    pub fn writer(&self, table: usize) -> Writer<'_> {
        Writer {
            store: self,
            table: &self.tables[table],
            partitioner: RadixPartitioner::new(&self.env.budget),
        }
    }

    /// Whether that freed anything. Threads that call it at once share the work.
    pub fn spill_all(&self) -> Result<bool> {
        let mut freed = false;
        for table in &self.tables {
            loop {
                let _moving = table.moving.read();
                let Some((chunk, _)) = table.resident.lock().pop() else { break };
                table.write(&chunk)?;
                freed = true;
            }
            // Waits for the chunks that others have taken.
            freed |= table.moving.is_locked();
            drop(table.moving.write());
        }
        Ok(freed)
    }

    pub fn rows_in(&self, part: &BucketRange) -> usize {
        self.tables.iter().map(|table| table.size_of(part).0).sum()
    }

    /// `part` as one batch per table, with the memory to work on it, or `None` if it is too large.
    pub fn load(&self, part: &BucketRange) -> Result<Option<(Vec<RecordBatch>, Reservation)>> {
        let rows = self.rows_in(part);
        let bytes: usize = self.tables.iter().map(|table| table.size_of(part).1).sum();
        if rows > MAX_PART_ROWS || bytes > MAX_PART_BYTES {
            return Ok(None);
        }
        let (mut claim, needed) = (self.env.budget.claim(), 2 * bytes + WORK_BYTES_PER_ROW * rows);
        if !claim.try_resize(needed) {
            self.spill_all()?;
            if !claim.try_resize(needed) {
                return Ok(None);
            }
        }
        let whole = |table: &StoredTable| {
            let pieces: Vec<_> = table.pieces(part)?.collect::<Result<_>>()?;
            Ok(concat_batches(&table.schema, &pieces)?)
        };
        Ok(Some((self.tables.iter().map(whole).collect::<Result<_>>()?, claim)))
    }

    /// One table's `part` in small batches, for when it cannot be loaded.
    pub fn stream(&self, table: usize, part: &BucketRange) -> Result<Batches> {
        Ok(stream::iter(self.tables[table].pieces(part)?).boxed())
    }
}

impl StoredTable {
    fn write(&self, chunk: &Chunk) -> Result<()> {
        let mut buckets = (0..BUCKETS).filter_map(|b| Some((b, chunk.slice(&(b..b + 1))?)));
        buckets.try_for_each(|(bucket, rows)| self.spill.write(bucket, &rows))
    }

    /// The rows and bytes in `part`.
    fn size_of(&self, part: &BucketRange) -> (usize, usize) {
        let (_still, resident) = (self.moving.write(), self.resident.lock());
        resident.iter().fold(self.spill.size_of(part), |(rows, bytes), (chunk, chunk_bytes)| {
            let share = chunk.len_of(part);
            (rows + share, bytes + share * chunk_bytes.div_ceil(chunk.rows.num_rows()))
        })
    }

    fn pieces(
        &self,
        part: &BucketRange,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let (_still, resident) = (self.moving.write(), self.resident.lock());
        let slices: Vec<_> = resident.iter().filter_map(|(chunk, _)| chunk.slice(part)).collect();
        Ok(slices.into_iter().map(Ok).chain(self.spill.read(part)?))
    }
}
