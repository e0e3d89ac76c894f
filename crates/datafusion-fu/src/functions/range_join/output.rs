//! Streams the right side past the index, and makes the join's rows a batch at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::joins::utils::ColumnIndex;
use futures::{StreamExt, TryStreamExt, future, stream};
use itertools::Itertools;

use super::index::Index;
use super::lookup::RangeJoin;
use super::pass::Pass;
use super::unmatched::Unmatched;
use super::words::Words;
use crate::exec::{Batches, OperatorContext, Probe, Reservation};

/// The left side, or a block of it, with its index.
pub(super) struct Joiner {
    pub join: Arc<RangeJoin>,
    pub env: Arc<OperatorContext>,
    pub left: RecordBatch,
    pub index: Index,
    /// Empty unless the join gives left rows on their own.
    pub left_matched: Vec<AtomicBool>,
    /// If one match is enough for a left row.
    pub unmatched: Option<Unmatched>,
    _claim: Reservation,
}

/// Some rows of one side, or NULLs in their place.
type Picks<'a> = Option<(&'a RecordBatch, &'a UInt32Array)>;

pub(super) fn gather(
    schema: &SchemaRef,
    columns: &[ColumnIndex],
    [left, right]: [Picks; 2],
    marks: Option<ArrayRef>,
) -> Result<RecordBatch> {
    let count = left.or(right).map_or(0, |(_, rows)| rows.len());
    let columns = columns.iter().zip(schema.fields()).map(|(column, field)| {
        match (column.side, left, right, &marks) {
            (JoinSide::Left, Some((batch, rows)), ..)
            | (JoinSide::Right, _, Some((batch, rows)), _) => {
                take(batch.column(column.index), rows, None)
            }
            (JoinSide::None, .., Some(marks)) => Ok(Arc::clone(marks)),
            _ => Ok(new_null_array(field.data_type(), count)),
        }
    });
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns.try_collect()?, &options)?)
}

impl RangeJoin {
    /// Whether a row of `side` is given on its own, with a match or with none.
    fn gives_alone(&self, side: JoinSide, is_matched: bool) -> bool {
        use JoinType::*;
        match (self.join_type, side) {
            (LeftMark, JoinSide::Left) | (RightMark, JoinSide::Right) => true,
            (LeftSemi, JoinSide::Left) | (RightSemi, JoinSide::Right) => is_matched,
            (Left | Full | LeftAnti, JoinSide::Left)
            | (Right | Full | RightAnti, JoinSide::Right) => !is_matched,
            _ => false,
        }
    }

    pub fn has_lone_rows(&self, side: JoinSide) -> bool {
        self.gives_alone(side, true) || self.gives_alone(side, false)
    }

    pub fn gives_pairs(&self) -> bool {
        self.join_type == JoinType::Inner || self.join_type.is_outer()
    }

    pub fn needs_one_match(&self, side: JoinSide) -> bool {
        !self.gives_pairs() && self.has_lone_rows(side)
    }

    /// What the join gives for `rows` of `side`, once it is known which have `matched`.
    pub fn lone_rows(
        &self,
        schema: &SchemaRef,
        side: JoinSide,
        rows: &RecordBatch,
        matched: impl Iterator<Item = bool>,
    ) -> Result<RecordBatch> {
        let given = (0..).zip(matched).filter(|(_, matched)| self.gives_alone(side, *matched));
        let (given, marks): (Vec<u32>, Vec<bool>) = given.unzip();
        let given = UInt32Array::from(given);
        let picks =
            [JoinSide::Left, JoinSide::Right].map(|s| (s == side).then_some((rows, &given)));
        gather(schema, &self.columns, picks, Some(Arc::new(BooleanArray::from(marks))))
    }
}

impl Joiner {
    pub fn new(
        join: Arc<RangeJoin>,
        env: Arc<OperatorContext>,
        left: RecordBatch,
        mut claim: Reservation,
    ) -> Result<Self> {
        let bytes = RecordBatchMemoryCounter::default().count_batch(&left);
        env.require(&mut claim, bytes + Index::bytes_for(left.num_rows()), "a block of one side")?;
        let keys = evaluate_expressions_to_arrays(&join.keys[0], &left)?;
        let index = Index::new(&keys, &Words::of(&join.intervals[0], &left))?;
        let tracked = if join.has_lone_rows(JoinSide::Left) { left.num_rows() } else { 0 };
        let left_matched = (0..tracked).map(|_| AtomicBool::new(false)).collect();
        let unmatched = join.needs_one_match(JoinSide::Left).then(|| index.unmatched());
        Ok(Self { join, env, left, index, left_matched, unmatched, _claim: claim })
    }
}

impl Probe for Joiner {
    fn probe(self: Arc<Self>, input: SendableRecordBatchStream) -> Batches {
        let start = move |right: RecordBatch| {
            let (joiner, matched) = (Arc::clone(&self), vec![false; right.num_rows()]);
            let mut pass = Some(Pass::new(Arc::clone(&joiner), right, matched)?);
            Ok(stream::iter(std::iter::from_fn(move || {
                let Joiner { join, env, .. } = joiner.as_ref();
                pass.as_mut()?.next().or_else(|| {
                    let done = pass.take().filter(|_| join.has_lone_rows(JoinSide::Right))?;
                    let matched = done.matched.into_iter();
                    Some(join.lone_rows(&env.schema, JoinSide::Right, &done.right, matched))
                })
            })))
        };
        without_empty(
            input.and_then(move |right| future::ready(start(right))).try_flatten().boxed(),
        )
    }

    fn unmatched_rows(self: Arc<Self>) -> Batches {
        let (count, size) = (self.left_matched.len(), self.env.batch_size());
        let batches = (0..count).step_by(size).map(move |start| {
            let matched = &self.left_matched[start..count.min(start + size)];
            let rows = self.left.slice(start, matched.len());
            let matched = matched.iter().map(|matched| matched.load(Ordering::Relaxed));
            self.join.lone_rows(&self.env.schema, JoinSide::Left, &rows, matched)
        });
        without_empty(stream::iter(batches).boxed())
    }
}

pub(super) fn without_empty(batches: Batches) -> Batches {
    let batches = batches.and_then(|batch| async {
        // One batch of wide ranges can take long, and must be open to cancelling.
        tokio::task::coop::consume_budget().await;
        Ok(batch)
    });
    batches.try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed()
}
