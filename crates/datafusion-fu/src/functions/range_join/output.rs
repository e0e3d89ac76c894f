//! Streams the right side past the index, and makes the join's rows a batch at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::{
    AsArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::{FilterBuilder, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use super::index::{Index, Search};
use super::lookup::RangeJoin;
use crate::exec::{Batches, OperatorContext, Probe, Reservation};

pub(super) struct Joiner {
    join: Arc<RangeJoin>,
    env: Arc<OperatorContext>,
    left: RecordBatch,
    index: Index,
    /// Empty unless the join gives left rows on their own.
    left_matched: Vec<AtomicBool>,
    _claim: Reservation,
}

/// Whether the join gives the rows of `side` with a match, or those without, on their own.
fn lone_rows(join_type: JoinType, side: JoinSide) -> Option<bool> {
    use JoinType::*;
    match (join_type, side) {
        (LeftSemi, JoinSide::Left) | (RightSemi, JoinSide::Right) => Some(true),
        (Left | Full | LeftAnti, JoinSide::Left) | (Right | Full | RightAnti, JoinSide::Right) => {
            Some(false)
        }
        _ => None,
    }
}

/// Some rows of one side, or NULLs in their place.
type Picks<'a> = Option<(&'a RecordBatch, &'a UInt32Array)>;

fn gather(
    schema: &SchemaRef,
    columns: &[ColumnIndex],
    left: Picks,
    right: Picks,
) -> Result<RecordBatch> {
    let count = left.or(right).map_or(0, |(_, rows)| rows.len());
    let columns = columns.iter().zip(schema.fields()).map(|(column, field)| {
        match if column.side == JoinSide::Left { left } else { right } {
            Some((batch, rows)) => take(batch.column(column.index), rows, None),
            None => Ok(new_null_array(field.data_type(), count)),
        }
    });
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.try_collect()?, &options)?)
}

impl Joiner {
    pub fn new(
        join: Arc<RangeJoin>,
        env: Arc<OperatorContext>,
        left: RecordBatch,
        index: Index,
        claim: Reservation,
    ) -> Self {
        let tracked = lone_rows(join.join_type, JoinSide::Left).map_or(0, |_| left.num_rows());
        let left_matched = (0..tracked).map(|_| AtomicBool::new(false)).collect();
        Self { join, env, left, index, left_matched, _claim: claim }
    }

    fn rows(&self, left: Picks, right: Picks) -> Result<RecordBatch> {
        gather(&self.env.schema, &self.join.columns, left, right)
    }

    fn start(self: Arc<Self>, right: RecordBatch) -> Result<Pass> {
        let _timer = self.env.compute.timer();
        let keys = evaluate_expressions_to_arrays(&self.join.keys[1], &right)?;
        let searches = self.index.searches(&keys, &self.join.intervals[1].words(&right))?;
        let matched = vec![false; right.num_rows()];
        Ok(Pass { joiner: Arc::clone(&self), right, searches, matched, row: 0, is_done: false })
    }
}

impl Probe for Joiner {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches {
        let passes = input
            .and_then(move |right| future::ready(Arc::clone(&self).start(right).map(stream::iter)));
        let batches = passes.try_flatten().and_then(|batch| async {
            // One batch of wide ranges can take long, and must be open to cancelling.
            tokio::task::coop::consume_budget().await;
            Ok(batch)
        });
        batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
    }

    fn unmatched_rows(self: Arc<Self>) -> Batches {
        let (wanted, size) =
            (lone_rows(self.join.join_type, JoinSide::Left), self.env.batch_size());
        let mut next = 0..self.left_matched.len() as u32;
        let batches = std::iter::from_fn(move || {
            let is_wanted = |row: &u32| {
                Some(self.left_matched[*row as usize].load(Ordering::Relaxed)) == wanted
            };
            let rows = UInt32Array::from(next.by_ref().filter(is_wanted).take(size).collect_vec());
            (!rows.is_empty()).then(|| self.rows(Some((&self.left, &rows)), None))
        });
        stream::iter(batches).boxed()
    }
}

/// The output for one batch of the right side.
struct Pass {
    joiner: Arc<Joiner>,
    right: RecordBatch,
    searches: Vec<Search>,
    matched: Vec<bool>,
    /// The first whose search is not over.
    row: usize,
    is_done: bool,
}

impl Pass {
    fn candidates(&mut self) -> [UInt32Array; 2] {
        let Joiner { index, env, join, .. } = self.joiner.as_ref();
        let one_is_enough = matches!(join.join_type, JoinType::RightSemi | JoinType::RightAnti);
        let size = env.batch_size();
        let (mut lefts, mut rights) = (Vec::new(), Vec::new());
        while lefts.len() < size
            && let Some(search) = self.searches.get_mut(self.row)
        {
            match index.next(search).filter(|_| !(one_is_enough && self.matched[self.row])) {
                Some(left) => {
                    lefts.push(left);
                    rights.push(self.row as u32);
                }
                None => self.row += 1,
            }
        }
        [lefts.into(), rights.into()]
    }

    fn matches(&mut self) -> Result<RecordBatch> {
        let [lefts, rights] = self.candidates();
        let Joiner { join, left, left_matched, env, .. } = self.joiner.as_ref();
        let (filter, right) = (&join.filter, &self.right);
        let pairs = gather(
            filter.schema(),
            filter.column_indices(),
            Some((left, &lefts)),
            Some((right, &rights)),
        )?;
        let passes = filter.expression().evaluate(&pairs)?.into_array(pairs.num_rows())?;
        let passes = FilterBuilder::new(passes.as_boolean()).build();
        let (lefts, rights) = (passes.filter(&lefts)?, passes.filter(&rights)?);
        let (lefts, rights): (&UInt32Array, &UInt32Array) =
            (lefts.as_primitive(), rights.as_primitive());

        rights.values().iter().for_each(|row| self.matched[*row as usize] = true);
        for matched in lefts.values().iter().filter_map(|row| left_matched.get(*row as usize)) {
            // A store would take the cache line from the other threads.
            if !matched.load(Ordering::Relaxed) {
                matched.store(true, Ordering::Relaxed);
            }
        }
        match join.join_type == JoinType::Inner || join.join_type.is_outer() {
            true => self.joiner.rows(Some((left, lefts)), Some((right, rights))),
            false => Ok(RecordBatch::new_empty(Arc::clone(&env.schema))),
        }
    }
}

impl Iterator for Pass {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let time = self.joiner.env.compute.clone();
        let _timer = time.timer();
        if self.row < self.searches.len() {
            return Some(self.matches());
        }
        let wanted =
            lone_rows(self.joiner.join.join_type, JoinSide::Right).filter(|_| !self.is_done)?;
        self.is_done = true;
        let rows =
            self.matched.iter().positions(|matched| *matched == wanted).map(|row| row as u32);
        Some(self.joiner.rows(None, Some((&self.right, &UInt32Array::from(rows.collect_vec())))))
    }
}
