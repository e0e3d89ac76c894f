//! One execution of the aggregation: the tables that all threads share, and their output.
//!
//! Every group ends in the shared table of its bucket, so there is no final merge. While a screened
//! aggregate has few groups, one table stands for all buckets, since a visit to each would cost
//! more than the work there.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_fu_parquet::sync::Mutex;
use datafusion_fu_parquet::{Piece, RowGroups};
use futures::{StreamExt, TryStreamExt, stream};

use super::accumulators::Scratch;
use super::layout::Layout;
use super::reading::Reading;
use super::table::GroupTable;
use super::unnest::unnest;
use super::worker::{FEW_GROUPS, Worker};
use crate::common::group_values::GroupIndexer;
use crate::exec::portable::Phase;
use crate::exec::radix::{BUCKETS, Chunk, RadixPartitioner};
use crate::exec::scan::files_of;
use crate::exec::spill::Spill;
use crate::exec::{
    Batches, BucketRange, OperatorContext, OperatorState, Plan, consume_all, in_batches,
    in_parallel, parts_of,
};

/// Past this, the work on one table is worth spreading over all threads.
const MAX_UNSPLIT_BYTES: usize = 16 << 20;

/// The one table that stands for all buckets.
enum Unsplit {
    Unused,
    Table(Box<GroupTable>),
    /// Its groups have gone to the tables of their buckets.
    Split,
}

pub(super) struct AggregateState {
    pub layout: Arc<Layout>,
    pub env: Arc<OperatorContext>,
    tables: Vec<Mutex<Option<GroupTable>>>,
    unsplit: Mutex<Unsplit>,
    /// For each table, the runs whose rows it has yet to get.
    queues: Vec<parking_lot::Mutex<Vec<Arc<Chunk>>>>,
    /// In all of `tables`.
    group_count: AtomicUsize,
    /// Counts the visits and the tables that there have been.
    ticket: AtomicUsize,
    spill: Spill,
}

impl AggregateState {
    pub fn new(layout: Arc<Layout>, env: Arc<OperatorContext>) -> Self {
        Self {
            tables: (0..BUCKETS).map(|_| Mutex::new(None)).collect(),
            unsplit: Mutex::new(Unsplit::Unused),
            queues: (0..BUCKETS).map(|_| Default::default()).collect(),
            group_count: AtomicUsize::new(0),
            ticket: AtomicUsize::new(0),
            spill: Spill::new(Arc::clone(&env)),
            layout,
            env,
        }
    }

    pub fn group_count(&self) -> usize {
        self.group_count.load(Relaxed)
    }

    fn new_table(&self) -> Result<GroupTable> {
        let indexer = GroupIndexer::new(&self.layout.key_schema)?;
        let table = GroupTable::new(&self.layout, indexer, self.env.budget.claim())?;
        Ok(table.with_id(self.ticket.fetch_add(1, Relaxed)))
    }

    /// Shows `change` the table for all buckets. False, with nothing done, if that has been split.
    pub async fn visit_unsplit(
        &self,
        scratch: &mut Scratch,
        change: impl FnOnce(&mut GroupTable, &mut Scratch) -> Result<()>,
    ) -> Result<bool> {
        let mut unsplit = self.unsplit.lock().await;
        let mut table = match std::mem::replace(&mut *unsplit, Unsplit::Split) {
            Unsplit::Unused => self.new_table()?.into(),
            Unsplit::Table(table) => table,
            Unsplit::Split => return Ok(false),
        };
        let timer = self.env.compute.timer();
        change(&mut table, scratch)?;
        if table.group_count() <= FEW_GROUPS
            && table.size() <= MAX_UNSPLIT_BYTES
            && table.try_reserve()
        {
            *unsplit = Unsplit::Table(table);
            return Ok(true);
        }
        drop((timer, unsplit));
        self.merge(*table, scratch).await.map(|()| true)
    }

    /// Adds the groups of `table` to those of their buckets.
    pub async fn merge(&self, table: GroupTable, scratch: &mut Scratch) -> Result<()> {
        let mut run = RadixPartitioner::new(&self.env.budget);
        for states in table.into_states()? {
            let states = states?;
            let keys = states.columns()[..self.layout.key_count()].to_vec();
            run.push(states, &keys)?;
            let finish = || run.finish(&self.env.budget);
            self.distribute(finish, |_, table, states| table.merge(states, scratch)).await?;
        }
        Ok(())
    }

    /// Whether `run` may be held. Tables that leave room only for short runs must go.
    pub async fn make_room(&self, run: &mut RadixPartitioner) -> Result<bool> {
        if !run.try_reserve() && run.bytes() < self.env.budget.used() / 8 {
            self.spill_tables().await?;
        }
        Ok(run.try_reserve())
    }

    /// Shows `feed` each bucket of the rows that `finish` gives, with its table and its rows.
    pub async fn distribute(
        &self,
        finish: impl FnOnce() -> Result<Option<Chunk>>,
        mut feed: impl FnMut(usize, &mut GroupTable, &RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let timer = self.env.compute.timer();
        let Some(chunk) = finish()? else { return Ok(()) };
        drop(timer);
        let buckets = (0..BUCKETS).filter(|bucket| chunk.len_of(&(*bucket..bucket + 1)) > 0);
        let feed = |bucket: usize, table: &mut GroupTable| {
            chunk.slice(&(bucket..bucket + 1)).map_or(Ok(()), |rows| feed(bucket, table, &rows))
        };
        self.visit(buckets.collect(), feed).await
    }

    /// Empties `run` into the tables' queues, and feeds each table for which `at_least` runs wait.
    /// So a table passes through the cache as seldom with the short runs of many threads.
    pub async fn enqueue(
        &self,
        run: &mut RadixPartitioner,
        at_least: usize,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let timer = self.env.compute.timer();
        let chunk = run.finish(&self.env.budget)?.map(Arc::new);
        let is_due = |bucket: &usize| {
            let mut queue = self.queues[*bucket].lock();
            // Even with no rows for this table, so that no run is held for long.
            queue.extend(chunk.clone());
            if queue.len() < at_least {
                return false;
            }
            queue.retain(|chunk| chunk.len_of(&(*bucket..bucket + 1)) > 0);
            !queue.is_empty()
        };
        let due = (0..BUCKETS).filter(is_due).collect();
        drop((timer, chunk));
        let feed = |bucket: usize, table: &mut GroupTable| {
            let waiting = std::mem::take(&mut *self.queues[bucket].lock());
            let slices: Vec<_> =
                waiting.iter().filter_map(|own| own.slice(&(bucket..bucket + 1))).collect();
            slices.chunks(self.env.staging_divisor()).try_for_each(|slices| match slices {
                [rows] => table.add(rows, scratch),
                _ => table.add(&concat_batches(slices[0].schema_ref(), slices)?, scratch),
            })
        };
        self.visit(due, feed).await
    }

    /// Shows `change` the table of each of `buckets`, leaving for later those that are in use.
    pub async fn visit(
        &self,
        mut buckets: VecDeque<usize>,
        mut change: impl FnMut(usize, &mut GroupTable) -> Result<()>,
    ) -> Result<()> {
        // Threads that started at one bucket would queue behind each other all the way.
        let mut untried = buckets.len();
        buckets.rotate_left(self.ticket.fetch_add(1, Relaxed) * 97 % untried.max(1));
        while let Some(bucket) = buckets.pop_front() {
            tokio::task::consume_budget().await;
            let is_first_try = untried > 0;
            untried = untried.saturating_sub(1);
            let mut slot = match self.tables[bucket].try_lock() {
                Some(slot) => slot,
                None if is_first_try => {
                    buckets.push_back(bucket);
                    continue;
                }
                None => self.tables[bucket].lock().await,
            };
            let _timer = self.env.compute.timer();
            let table = match &mut *slot {
                Some(table) => table,
                None => slot.insert(self.new_table()?),
            };
            let before = table.group_count();
            change(bucket, table)?;
            self.group_count.fetch_add(table.group_count() - before, Relaxed);
            if !table.try_reserve() {
                self.spill_table(bucket, slot.take())?;
            }
        }
        Ok(())
    }

    async fn read(self: Arc<Self>, reading: Arc<Reading>, groups: Arc<RowGroups>) -> Result<()> {
        let (mut worker, mut pieces, mut is_first) = (Worker::new(&self)?, groups.pieces(), true);
        while let Some(piece) = pieces.try_next().await? {
            let leads = reading.take_lead();
            if std::mem::take(&mut is_first) && !leads && reading.screen.is_some() {
                worker.follow(&reading).await?;
            }
            match piece {
                Piece::Decoded(rows) => worker.push(&rows).await?,
                Piece::Encoded(mut group) => {
                    if let Err(error) = worker.read(&reading, &mut group, leads).await {
                        return Err(group.explain(error).await);
                    }
                }
            }
            if leads {
                reading.release_followers(None);
            }
        }
        worker.finish().await
    }

    fn spill_table(&self, bucket: usize, table: Option<GroupTable>) -> Result<()> {
        let Some(table) = table else { return Ok(()) };
        self.group_count.fetch_sub(table.group_count(), Relaxed);
        table.into_states()?.try_for_each(|states| self.spill.write(bucket, &states?))
    }

    async fn spill_tables(&self) -> Result<()> {
        for (bucket, slot) in self.tables.iter().enumerate() {
            tokio::task::consume_budget().await;
            let table = slot.lock().await.take();
            let _timer = self.env.compute.timer();
            self.spill_table(bucket, table)?;
        }
        Ok(())
    }

    fn output(&self, results: Batches) -> Batches {
        let Some(columns) = self.layout.unnested.clone() else { return results };
        let (schema, size) = (Arc::clone(&self.env.schema), self.env.batch_size());
        let rows = results.map(move |groups| unnest(&groups?, &columns, &schema));
        rows.map_ok(move |rows| stream::iter(in_batches(rows, size)).map(Ok)).try_flatten().boxed()
    }

    fn results_of(&self, bucket: usize) -> Result<Batches> {
        // Once all input is in, nothing else holds the lock.
        let slot = self.tables[bucket].try_lock();
        let mut slot = slot.ok_or_else(|| internal_datafusion_err!("a table is still in use"))?;
        let Some(table) = slot.take() else {
            return Ok(stream::empty().boxed());
        };
        let _timer = self.env.compute.timer();
        if self.layout.phase == Phase::Partial {
            return Ok(stream::iter(table.into_states()?).boxed());
        }
        let (results, claim) = table.into_results(Arc::clone(&self.layout.result_schema))?;
        let batches = in_batches(results, self.env.batch_size()).map(move |batch| {
            let _held = &claim;
            Ok(batch)
        });
        Ok(stream::iter(batches).boxed())
    }
}

#[async_trait]
impl OperatorState for AggregateState {
    async fn drain(self: Arc<Self>, input: Plan, context: Arc<TaskContext>) -> Result<()> {
        if let Some(files) = files_of(&input).filter(|_| self.layout.phase != Phase::Final)
            && let Some(reading) = Reading::new(&self.layout, files)?.map(Arc::new)
            && let Some(groups) = RowGroups::of(files, &context, reading.best_first())?
        {
            let read = |_| Arc::clone(&self).read(Arc::clone(&reading), Arc::clone(&groups));
            let threads: Vec<_> =
                (0..input.output_partitioning().partition_count()).map(read).collect();
            return in_parallel(threads).await.map(drop);
        }
        consume_all(self, &input, &context).await
    }

    async fn consume(&self, mut input: SendableRecordBatchStream) -> Result<()> {
        let mut worker = Worker::new(self)?;
        while let Some(rows) = input.try_next().await? {
            worker.push(&rows).await?;
        }
        worker.finish().await
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        let unsplit = std::mem::replace(&mut *self.unsplit.lock().await, Unsplit::Split);
        if let Unsplit::Table(table) = unsplit {
            match self.group_count() == 0 && !self.spill.is_used() {
                true => *self.tables[0].lock().await = Some(*table),
                false => self.merge(*table, &mut Scratch::default()).await?,
            }
        }
        if self.spill.is_used() {
            self.spill_tables().await?;
            return Ok(parts_of(|part| self.spill.size_of(part).0));
        }
        let mut parts = Vec::new();
        for (bucket, slot) in self.tables.iter().enumerate() {
            parts.extend(slot.lock().await.as_ref().map(|_| bucket..bucket + 1));
        }
        Ok(parts)
    }

    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>> {
        if !self.spill.is_used() {
            return Ok(Some(self.output(self.results_of(part.start)?)));
        }
        if self.layout.phase == Phase::Partial {
            return Ok(Some(stream::iter(self.spill.read(&part)?).boxed()));
        }
        // DataFusion's merge spills again if it must, but smaller parts are cheaper than that.
        if part.len() > 1 && !self.env.budget.claim().try_resize(8 * self.spill.size_of(&part).1) {
            return Ok(None);
        }
        let merge = self.layout.final_stage(stream::iter(self.spill.read(&part)?).boxed())?;
        Ok(Some(self.output(merge.execute(0, Arc::clone(&self.env.context))?.boxed())))
    }
}
