//! Who writes the files of a `COPY` or `INSERT`, and how its rows are divided among tasks.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::datasource::sink::DataSinkExec;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use datafusion_fu_files::{Executors, TargetTable, unproven_bytes};

use super::encode::{self, Paths};
use super::exec::ClusterExec;
use super::job::Scheduler;
use crate::Plan;
use crate::workarounds::joins;

/// One task writes a result that is estimated to be smaller.
const ONE_TASK_BYTES: usize = 32 << 20;

/// `write` with executors that stage its files, if it is a folder of ours. Any other
/// sink would leave files on an executor's own disk, and twice on a retry.
pub fn on_executors(
    write: &DataSinkExec,
    on_client: &Plan,
    scheduler: &Scheduler,
    session: &dyn Session,
) -> Result<Option<Plan>> {
    let target = write.sink().downcast_ref::<TargetTable>();
    let Some((target, keys)) = target.zip(target.and_then(TargetTable::partition_columns)) else {
        return Ok(None);
    };
    let rows = unmerged(write.input());
    if encode::only_client_reads(rows, Paths::Tried, session.config()) {
        return Ok(None);
    }
    // The client copies a path of any size, which it could not send.
    let paths = if unproven_bytes(rows).is_some() { Paths::Required } else { Paths::Tried };
    let scheduler = scheduler.clone();
    let run = move |plan| Ok(Arc::new(ClusterExec::new(scheduler.clone(), plan, paths)?) as Plan);
    let rows = in_few_files(Arc::clone(rows), keys, session)?;
    let (nothing, on_client) = (Arc::new(EmptyExec::new(rows.schema())), Arc::clone(on_client));
    let target = target.with_executors(Executors { rows, on_client, run: Arc::new(run) });
    Ok(Some(Arc::new(DataSinkExec::new(nothing, Arc::new(target), None))))
}

/// The partitions that were merged only for the sink. A merge that keeps an order stays.
pub fn unmerged(rows: &Plan) -> &Plan {
    if joins::is_bare_merge(rows) { rows.children()[0] } else { rows }
}

/// Each task would otherwise make a small file in each of the folder's partitions.
fn in_few_files(rows: Plan, keys: &[String], session: &dyn Session) -> Result<Plan> {
    if rows.output_partitioning().partition_count() == 1 {
        return Ok(rows);
    }
    if joins::estimated_bytes(&rows).is_some_and(|bytes| bytes < ONE_TASK_BYTES) {
        return Ok(Arc::new(CoalescePartitionsExec::new(rows)));
    }
    let mut keys = keys.iter().map(|key| col(key, &rows.schema())).collect::<Result<Vec<_>>>()?;
    keys.retain(|key| rows.equivalence_properties().is_expr_constant(key).is_none());
    if keys.is_empty() {
        return Ok(rows);
    }
    let by_key = Partitioning::Hash(keys, session.config().target_partitions());
    Ok(Arc::new(RepartitionExec::try_new(rows, by_key)?))
}
