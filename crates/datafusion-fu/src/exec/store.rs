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
use super::radix::{BUCKETS, Chunk, Digit, RadixPartitioner};
use super::sort::with_own_text;
use super::spill::Spill;
use super::{Batches, BucketRange, OperatorContext};

const CHUNK_ROWS: usize = 1 << 19;
/// A part past either limit is not loaded: it would overflow 32-bit offsets, or be too slow to
/// cancel.
const MAX_PART_BYTES: usize = 1 << 30;
const MAX_PART_ROWS: usize = 1 << 22;
/// What working on a loaded row takes beside the row: group numbers, hash slots and sort keys.
const WORK_BYTES_PER_ROW: usize = 64;
/// A bucket with more than this many times its share of the rows is taken to hold a hot key.
const MAX_SKEW: usize = 4;
/// A bucket that needs less was refused for what others hold, and its parts would be refused too.
const MIN_SPLIT_BYTES: usize = 256 << 10;

pub(crate) struct Store {
    env: Arc<OperatorContext>,
    tables: Vec<StoredTable>,
    most_resident: usize,
    digit: Digit,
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
        self.partitioner.push_by(self.store.digit, batch, keys)?;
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
            digit: Digit::FIRST,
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

    fn bytes_in(&self, part: &BucketRange) -> usize {
        self.tables.iter().map(|table| table.size_of(part).1).sum()
    }

    /// `part` as one batch per table, with the memory to work on it, or `None` if it is too large.
    pub fn load(&self, part: &BucketRange) -> Result<Option<(Vec<RecordBatch>, Reservation)>> {
        let (rows, bytes) = (self.rows_in(part), self.bytes_in(part));
        if rows > MAX_PART_ROWS || bytes > MAX_PART_BYTES {
            return Ok(None);
        }
        let (mut claim, needed) = (self.env.budget.claim(), needed_to_load(rows, bytes));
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

    /// For a `bucket` that cannot be loaded: its rows in smaller buckets, or `None` if that would
    /// not help. `keys_of` must give the keys that the rows were written with.
    pub async fn split(
        &self,
        bucket: &BucketRange,
        keys_of: impl Fn(&RecordBatch) -> Result<Vec<ArrayRef>>,
    ) -> Result<Option<Self>> {
        let (rows, bytes) = (self.rows_in(bucket), self.bytes_in(bucket));
        let share = self.rows_in(&(0..BUCKETS)) / self.digit.bucket_count();
        let pays = rows <= MAX_SKEW * share && needed_to_load(rows, bytes) >= MIN_SPLIT_BYTES;
        let Some(digit) = self.digit.next().filter(|_| pays) else { return Ok(None) };
        // The new store can make room only by spilling its own rows.
        if !self.env.budget.claim().try_resize(2 * bytes) {
            self.spill_all()?;
        }
        let schemas = self.tables.iter().map(|table| Arc::clone(&table.schema));
        let store = Self { digit, ..Self::new(&self.env, schemas) };
        for (number, table) in self.tables.iter().enumerate() {
            let mut writer = store.writer(number);
            for rows in table.pieces(bucket)? {
                // Else the new store would count the text of every bucket as its own.
                let rows = with_own_text(&rows?)?;
                let keys = keys_of(&rows)?;
                writer.push(rows, &keys).await?;
                tokio::task::consume_budget().await;
            }
            writer.flush()?;
        }
        Ok(Some(store))
    }

    /// One table's `part` in small batches, for when it cannot be loaded.
    pub fn stream(&self, table: usize, part: &BucketRange) -> Result<Batches> {
        Ok(stream::iter(self.tables[table].pieces(part)?).boxed())
    }
}

fn needed_to_load(rows: usize, bytes: usize) -> usize {
    2 * bytes + WORK_BYTES_PER_ROW * rows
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

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use datafusion::arrow::array::{AsArray, Int64Array};
    use datafusion::arrow::datatypes::Int64Type;
    use itertools::Itertools;

    use super::*;

    async fn store_of(keys: impl Iterator<Item = i64>) -> Store {
        let keys: ArrayRef = Arc::new(Int64Array::from_iter_values(keys));
        let rows = RecordBatch::try_from_iter([("k", Arc::clone(&keys))]).unwrap();
        let (metrics, context) = Default::default();
        let env = OperatorContext::new("test", true, rows.schema(), &metrics, &context);
        let store = Store::new(&env, [rows.schema()]);
        let mut writer = store.writer(0);
        writer.push(rows, &[keys]).await.unwrap();
        writer.flush().unwrap();
        store
    }

    fn counts(store: &Store, bucket: usize) -> HashMap<i64, usize> {
        let (rows, _claim) = store.load(&(bucket..bucket + 1)).unwrap().unwrap();
        rows[0].column(0).as_primitive::<Int64Type>().values().iter().copied().counts()
    }

    async fn split_largest(store: &Store) -> (usize, Option<Store>) {
        let bucket = (0..BUCKETS).max_by_key(|own| store.rows_in(&(*own..own + 1))).unwrap();
        let keys_of = |rows: &RecordBatch| Ok(rows.columns().to_vec());
        (bucket, store.split(&(bucket..bucket + 1), keys_of).await.unwrap())
    }

    #[tokio::test]
    async fn a_split_parts_the_keys_of_a_bucket_and_keeps_each_whole() {
        let store = store_of((0..1_000_000).map(|row| row % 250_000)).await;
        let (bucket, smaller) = split_largest(&store).await;
        let (whole, smaller) = (counts(&store, bucket), smaller.unwrap());
        let parts = (0..BUCKETS).map(|own| counts(&smaller, own)).collect_vec();
        assert!(parts.iter().all(|part| part.len() < whole.len() / 8));
        assert_eq!(parts.into_iter().flatten().collect::<HashMap<_, _>>(), whole);
        assert_eq!(smaller.rows_in(&(0..BUCKETS)), 4 * whole.len());
    }

    #[tokio::test]
    async fn a_hot_key_and_a_small_bucket_are_not_split() {
        for store in
            [store_of((0..100_000).map(|row| row % 2 * row)).await, store_of(0..9999).await]
        {
            assert!(split_largest(&store).await.1.is_none());
        }
    }
}
