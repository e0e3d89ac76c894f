//! One execution of the aggregation.
//!
//! Each thread starts with a table of its own. If that outgrows the cache, the thread turns to
//! splitting runs of rows by hash and feeding each bucket to a table that all threads share. Every
//! group lives in one shared table, so there is no final merge.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::accumulators::Scratch;
use super::layout::Layout;
use super::table::GroupTable;
use super::unnest::unnest;
use crate::common::group_values::GroupIndexer;
use crate::exec::in_batches;
use crate::exec::radix::{BUCKETS, RadixPartitioner};
use crate::exec::spill::Spill;
use crate::exec::{Batches, BucketRange, OperatorContext, OperatorState, parts_of};

/// Up to this many groups, splitting costs more than the cache misses that it saves.
const MAX_LOCAL_GROUPS: usize = 1 << 17;
/// A run pulls every table through the cache once, so it should have about a row per group.
const RUN_ROWS: std::ops::RangeInclusive<usize> = 1 << 18..=1 << 20;

/// Rows per group from which a thread's own table pays, as with sorted input or a hot key.
const GOOD_REDUCTION: usize = 8;

/// Where the rest of a thread's input goes.
enum Next {
    OwnTable,
    Runs,
    End,
}

type Feed = fn(&mut GroupTable, &RecordBatch, &mut Scratch) -> Result<()>;

pub(super) struct AggregateState {
    layout: Arc<Layout>,
    env: Arc<OperatorContext>,
    tables: Vec<Mutex<Option<GroupTable>>>,
    /// In all of `tables`.
    group_count: AtomicUsize,
    spill: Spill,
}

impl AggregateState {
    pub fn new(layout: Arc<Layout>, env: Arc<OperatorContext>) -> Self {
        Self {
            tables: (0..BUCKETS).map(|_| Mutex::new(None)).collect(),
            group_count: AtomicUsize::new(0),
            spill: Spill::new(Arc::clone(&env)),
            layout,
            env,
        }
    }

    async fn next_rows(
        &self,
        input: &mut SendableRecordBatchStream,
    ) -> Result<Option<RecordBatch>> {
        input.try_next().await?.map(|batch| self.layout.carried_columns(&batch)).transpose()
    }

    fn stage(&self, rows: RecordBatch, partitioner: &mut RadixPartitioner) -> Result<()> {
        let _timer = self.env.compute.timer();
        let keys = rows.columns()[..self.layout.key_count()].to_vec();
        partitioner.push(rows, &keys)
    }

    /// Fills one table of the thread's own, and hands its groups on.
    async fn consume_locally(
        &self,
        input: &mut SendableRecordBatchStream,
        scratch: &mut Scratch,
    ) -> Result<Next> {
        let indexer = GroupIndexer::for_scanned(&self.layout.key_schema)?;
        let mut table = GroupTable::new(&self.layout, indexer, self.env.budget.claim())?;
        let mut seen = 0;
        let next = loop {
            let Some(rows) = self.next_rows(input).await? else { break Next::End };
            let _timer = self.env.compute.timer();
            table.update(&rows, scratch)?;
            seen += rows.num_rows();
            let groups = table.group_count();
            // Keys that have hardly repeated by now will overflow the table.
            let will_overflow = groups > MAX_LOCAL_GROUPS / 4 && seen < groups + groups / 8;
            if !table.try_reserve() || will_overflow {
                break Next::Runs;
            }
            if groups > MAX_LOCAL_GROUPS {
                break if seen >= GOOD_REDUCTION * groups { Next::OwnTable } else { Next::Runs };
            }
        };
        let mut partitioner = RadixPartitioner::new(&self.env.budget);
        for states in table.into_states()? {
            self.stage(states?, &mut partitioner)?;
            self.distribute(&mut partitioner, GroupTable::merge, scratch).await?;
        }
        Ok(next)
    }

    async fn consume_in_runs(
        &self,
        input: &mut SendableRecordBatchStream,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let mut partitioner = RadixPartitioner::new(&self.env.budget);
        while let Some(rows) = self.next_rows(input).await? {
            self.stage(rows, &mut partitioner)?;
            let mut fits = partitioner.try_reserve();
            // Tables that leave room only for short runs must go.
            if !fits && partitioner.bytes() < self.env.budget.used() / 8 {
                self.spill_tables().await?;
                fits = partitioner.try_reserve();
            }
            let run_rows = self.group_count.load(Relaxed).clamp(*RUN_ROWS.start(), *RUN_ROWS.end());
            if !fits || partitioner.has_reached(run_rows) {
                self.distribute(&mut partitioner, GroupTable::update, scratch).await?;
            }
        }
        self.distribute(&mut partitioner, GroupTable::update, scratch).await
    }

    /// Feeds each bucket of the run to its table, leaving for later those that are in use.
    async fn distribute(
        &self,
        partitioner: &mut RadixPartitioner,
        feed: Feed,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let timer = self.env.compute.timer();
        let Some(chunk) = partitioner.finish(&self.env.budget)? else { return Ok(()) };
        drop(timer);
        let buckets = (0..BUCKETS).filter_map(|b| Some((b, chunk.slice(&(b..b + 1))?, false)));
        let mut waiting: VecDeque<_> = buckets.collect();
        while let Some((bucket, rows, is_second_try)) = waiting.pop_front() {
            tokio::task::consume_budget().await;
            let slot = &self.tables[bucket];
            let Some(mut slot) = (if is_second_try { Some(slot.lock()) } else { slot.try_lock() })
            else {
                waiting.push_back((bucket, rows, true));
                continue;
            };
            let _timer = self.env.compute.timer();
            let table = match &mut *slot {
                Some(table) => table,
                None => {
                    let indexer = GroupIndexer::new(&self.layout.key_schema)?;
                    slot.insert(GroupTable::new(&self.layout, indexer, self.env.budget.claim())?)
                }
            };
            let before = table.group_count();
            feed(table, &rows, scratch)?;
            self.group_count.fetch_add(table.group_count() - before, Relaxed);
            if !table.try_reserve() {
                self.spill_table(bucket, slot.take())?;
            }
        }
        Ok(())
    }

    fn spill_table(&self, bucket: usize, table: Option<GroupTable>) -> Result<()> {
        let Some(table) = table else { return Ok(()) };
        self.group_count.fetch_sub(table.group_count(), Relaxed);
        table.into_states()?.try_for_each(|states| self.spill.write(bucket, &states?))
    }

    async fn spill_tables(&self) -> Result<()> {
        for (bucket, slot) in self.tables.iter().enumerate() {
            tokio::task::consume_budget().await;
            let _timer = self.env.compute.timer();
            let table = slot.lock().take();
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
        let Some(table) = self.tables[bucket].lock().take() else {
            return Ok(stream::empty().boxed());
        };
        let _timer = self.env.compute.timer();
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
    async fn consume(&self, mut input: SendableRecordBatchStream) -> Result<()> {
        let mut scratch = Scratch::default();
        loop {
            match self.consume_locally(&mut input, &mut scratch).await? {
                Next::OwnTable => {}
                Next::Runs => return self.consume_in_runs(&mut input, &mut scratch).await,
                Next::End => return Ok(()),
            }
        }
    }

    async fn parts(&self) -> Result<Vec<BucketRange>> {
        if self.spill.is_used() {
            self.spill_tables().await?;
            return Ok(parts_of(|part| self.spill.size_of(part).0));
        }
        let filled = (0..BUCKETS).filter(|bucket| self.tables[*bucket].lock().is_some());
        Ok(filled.map(|bucket| bucket..bucket + 1).collect())
    }

    fn produce(self: Arc<Self>, part: BucketRange) -> Result<Option<Batches>> {
        if !self.spill.is_used() {
            return Ok(Some(self.output(self.results_of(part.start)?)));
        }
        // DataFusion's merge spills again if it must, but smaller parts are cheaper than that.
        if part.len() > 1 && !self.env.budget.claim().try_resize(8 * self.spill.size_of(&part).1) {
            return Ok(None);
        }
        let merge = self.layout.final_stage(stream::iter(self.spill.read(&part)?).boxed())?;
        Ok(Some(self.output(merge.execute(0, Arc::clone(&self.env.context))?.boxed())))
    }
}
