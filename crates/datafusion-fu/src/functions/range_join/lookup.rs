//! Reads and indexes the join's left side, which DataFusion has chosen as the smaller.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execute_stream_partitioned;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::index::Index;
use super::output::Joiner;
use super::spilled::Spilled;
use super::zones::Zones;
use crate::exec::intervals::Interval;
use crate::exec::{BuildSide, OperatorContext, Plan, Probe, Reservation, Spill, in_parallel};

pub(super) const NAME: &str = "FuRangeJoinExec";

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

    fn can_spill(&self) -> bool {
        true
    }

    async fn build(
        self: Arc<Self>,
        tables: Vec<Plan>,
        env: Arc<OperatorContext>,
    ) -> Result<Arc<dyn Probe>> {
        let (schema, spill) = (tables[0].schema(), Arc::new(Spill::new(Arc::clone(&env))));
        let inputs = execute_stream_partitioned(Arc::clone(&tables[0]), Arc::clone(&env.context))?;
        let reads = inputs.into_iter().map(|input| read(input, env.claim(), Arc::clone(&spill)));
        let pieces = in_parallel(reads.collect_vec()).await?;
        let batches = || pieces.iter().flat_map(|piece| &piece.batches);
        let bytes: usize = pieces.iter().map(|piece| piece.counter.memory_usage()).sum();
        let index_bytes = Index::bytes_for(batches().map(RecordBatch::num_rows).sum());
        // Once the batches are one, the index has the room of their copy too.
        let mut claim = env.claim();
        if !spill.is_used() && claim.try_resize(index_bytes.saturating_sub(bytes)) {
            let _timer = env.compute.timer();
            let left = concat_batches(&schema, batches())?;
            drop(pieces);
            return Ok(Arc::new(Joiner::new(self, Arc::clone(&env), left, claim)?));
        }
        batches().try_for_each(|batch| spill.write(0, batch))?;
        drop(pieces);
        let unsorted = stream::iter(spill.read(&(0..1))?).boxed();
        drop(spill);
        let left = Zones::write(Arc::clone(&self), JoinSide::Left, &schema, unsorted, &env).await?;
        Ok(Arc::new(Spilled { join: self, env, left }))
    }
}

/// What is in memory of one partition.
struct Piece {
    batches: Vec<RecordBatch>,
    counter: RecordBatchMemoryCounter,
    claim: Reservation,
}

/// Once any partition has spilled, the others follow.
async fn read(
    mut input: SendableRecordBatchStream,
    claim: Reservation,
    spill: Arc<Spill>,
) -> Result<Piece> {
    let mut piece = Piece { batches: Vec::new(), counter: Default::default(), claim };
    while let Some(batch) = input.try_next().await? {
        piece.counter.count_batch(&batch);
        piece.batches.push(batch);
        // Once more for their copy in one batch.
        if spill.is_used() || !piece.claim.try_resize(2 * piece.counter.memory_usage()) {
            piece.batches.drain(..).try_for_each(|batch| spill.write(0, &batch))?;
            piece.counter = Default::default();
            let _ = piece.claim.try_resize(0);
        }
    }
    Ok(piece)
}
