//! Holds a whole input by bucket, in memory while the pool allows and on disk after that.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use parking_lot::RwLock;

use super::memory::Claim;
use super::spill::Spill;
use super::split::{BUCKETS, Chunk, Splitter};
use super::{Batches, Env, Part};

const CHUNK_ROWS: usize = 1 << 18;
/// A part past either limit is not loaded: it would overflow 32-bit offsets, or be too slow to cancel.
const MAX_PART_BYTES: usize = 1 << 30;
const MAX_PART_ROWS: usize = 1 << 24;
/// What working on a loaded row takes beside the row: group numbers, hash slots and sort keys.
const WORK_BYTES_PER_ROW: usize = 64;

pub(crate) struct Store {
    env: Arc<Env>,
    schema: SchemaRef,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    /// Each with its size in bytes.
    resident: RwLock<Vec<(Chunk, usize)>>,
    spill: Spill,
}

impl Store {
    pub fn new(env: &Arc<Env>, schema: SchemaRef, keys: Vec<Arc<dyn PhysicalExpr>>) -> Self {
        let spill = Spill::new(Arc::clone(env));
        Self { env: Arc::clone(env), schema, keys, resident: RwLock::default(), spill }
    }

    pub async fn fill(&self, input: impl Stream<Item = Result<RecordBatch>>) -> Result<()> {
        let mut input = std::pin::pin!(input);
        let mut splitter = Splitter::new(&self.env.budget);
        while let Some(batch) = input.try_next().await? {
            let timer = self.env.compute.timer();
            let keys = evaluate_expressions_to_arrays(&self.keys, &batch)?;
            splitter.push(batch, &keys)?;
            let fits = splitter.try_reserve() || (self.spill_all()? && splitter.try_reserve());
            if !fits || splitter.has_reached(CHUNK_ROWS) {
                self.keep(splitter.finish(&self.env.budget)?)?;
                drop(timer);
                tokio::task::yield_now().await;
            }
        }
        let _timer = self.env.compute.timer();
        self.keep(splitter.finish(&self.env.budget)?)
    }

    /// Once anything has spilled, the rest follows, to leave the memory to the work on the parts.
    fn keep(&self, chunk: Option<Chunk>) -> Result<()> {
        let Some(mut chunk) = chunk else { return Ok(()) };
        let bytes = get_record_batch_memory_size(&chunk.rows);
        if self.spill.is_used() || !chunk.claim.try_resize(bytes) {
            return self.write(&chunk);
        }
        self.resident.write().push((chunk, bytes));
        Ok(())
    }

    fn write(&self, chunk: &Chunk) -> Result<()> {
        let mut buckets = (0..BUCKETS).filter_map(|b| Some((b, chunk.slice(&(b..b + 1))?)));
        buckets.try_for_each(|(bucket, rows)| self.spill.write(bucket, &rows))
    }

    /// Whether that freed anything.
    pub fn spill_all(&self) -> Result<bool> {
        let mut resident = self.resident.write();
        let freed = !resident.is_empty();
        resident.drain(..).try_for_each(|(chunk, _)| self.write(&chunk))?;
        Ok(freed)
    }

    pub fn rows_in(&self, part: &Part) -> usize {
        self.size_of(part).0
    }

    /// The rows and bytes in `part`.
    fn size_of(&self, part: &Part) -> (usize, usize) {
        let resident = self.resident.read();
        resident.iter().fold(self.spill.size_of(part), |(rows, bytes), (chunk, chunk_bytes)| {
            let share = chunk.len_of(part);
            (rows + share, bytes + share * chunk_bytes.div_ceil(chunk.rows.num_rows()))
        })
    }

    fn pieces(&self, part: &Part) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        // Held while the file is listed, so that no chunk is seen both before and after it spills.
        let resident = self.resident.read();
        let slices: Vec<_> = resident.iter().filter_map(|(chunk, _)| chunk.slice(part)).collect();
        Ok(slices.into_iter().map(Ok).chain(self.spill.read(part)?))
    }

    /// `part` as one batch, with the memory to work on it, or `None` if it is too large for that.
    pub fn load(&self, part: &Part) -> Result<Option<(RecordBatch, Claim)>> {
        let (rows, bytes) = self.size_of(part);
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
        let pieces: Vec<_> = self.pieces(part)?.collect::<Result<_>>()?;
        Ok(Some((concat_batches(&self.schema, &pieces)?, claim)))
    }

    /// `part` in small batches, for when it cannot be loaded.
    pub fn stream(&self, part: &Part) -> Result<Batches> {
        Ok(stream::iter(self.pieces(part)?).boxed())
    }
}
