//! Reads and indexes the join's left side, which DataFusion has chosen as the smaller.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{JoinType, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use futures::TryStreamExt;
use itertools::Itertools;

use super::bounds::Interval;
use super::index::Index;
use super::output::Joiner;
use crate::exec::{BuildSide, OperatorContext, Plan, Probe, Reservation, in_parallel};

pub(super) const NAME: &str = "FuRangeJoinExec";

const HELD: &str =
    "one side of the join (SET fu.rewrite_range_join = false runs DataFusion's join)";

/// Each pair has the left side first.
#[derive(Debug)]
pub(super) struct RangeJoin {
    pub join_type: JoinType,
    pub filter: JoinFilter,
    pub intervals: [Interval; 2],
    pub keys: [Vec<Arc<dyn PhysicalExpr>>; 2],
    pub columns: Vec<ColumnIndex>,
}

impl fmt::Display for RangeJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut on = self.keys[0]
            .iter()
            .zip(&self.keys[1])
            .map(|(left, right)| format!("({left}, {right})"));
        write!(
            f,
            "join_type={}, on=[{}], filter={}",
            self.join_type,
            on.join(", "),
            self.filter.expression()
        )
    }
}

#[async_trait]
impl BuildSide for RangeJoin {
    fn name(&self) -> &'static str {
        NAME
    }

    fn expressions(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.keys.iter().flatten().chain([self.filter.expression()]).cloned().collect()
    }

    async fn build(
        self: Arc<Self>,
        tables: Vec<Plan>,
        env: Arc<OperatorContext>,
    ) -> Result<Arc<dyn Probe>> {
        let inputs = execute_stream_partitioned(Arc::clone(&tables[0]), Arc::clone(&env.context))?;
        let reads = inputs.into_iter().map(|input| read(input, Arc::clone(&env))).collect_vec();
        let pieces = in_parallel(reads).await?;
        let _timer = env.compute.timer();
        let left =
            concat_batches(&tables[0].schema(), pieces.iter().flat_map(|(batches, _)| batches))?;
        drop(pieces);
        let (mut claim, bytes) =
            (env.claim(), RecordBatchMemoryCounter::default().count_batch(&left));
        env.require(&mut claim, bytes + Index::bytes_for(left.num_rows()), HELD)?;
        let keys = evaluate_expressions_to_arrays(&self.keys[0], &left)?;
        let index = Index::new(&keys, &self.intervals[0].words(&left))?;
        Ok(Arc::new(Joiner::new(self, Arc::clone(&env), left, index, claim)))
    }
}

async fn read(
    mut input: SendableRecordBatchStream,
    env: Arc<OperatorContext>,
) -> Result<(Vec<RecordBatch>, Reservation)> {
    let (mut batches, mut counter, mut claim) =
        (Vec::new(), RecordBatchMemoryCounter::default(), env.claim());
    while let Some(batch) = input.try_next().await? {
        counter.count_batch(&batch);
        // Once more for their copy in one batch.
        env.require(&mut claim, 2 * counter.memory_usage(), HELD)?;
        batches.push(batch);
    }
    Ok((batches, claim))
}
