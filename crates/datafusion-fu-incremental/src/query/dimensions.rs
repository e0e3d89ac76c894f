//! The other tables below an aggregation. They are read once in a run, so every day sees the same
//! rows, and known by their content, so any kind of table will do.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use xxhash_rust::xxh3::xxh3_128;

use super::reads_source;
use crate::common::key::Key;
use crate::common::lazy;

#[derive(Debug)]
pub(super) struct Loaded {
    pub plan: LogicalPlan,
    pub content: Key,
    pub memory: MemoryReservation,
}

/// Runs each part of the optimized `plan` that reads no source, and puts its rows in its place.
pub(super) async fn load(plan: LogicalPlan, state: &SessionState) -> Result<Loaded> {
    let is_dimension =
        |node: &LogicalPlan| !matches!(node, LogicalPlan::Subquery(_)) && !reads_source(node);
    let mut dimensions = Vec::new();
    plan.apply_with_subqueries(|node| match is_dimension(node) {
        true => {
            dimensions.push(node.clone());
            Ok(TreeNodeRecursion::Jump)
        }
        false => Ok(TreeNodeRecursion::Continue),
    })?;

    let pool = &state.runtime_env().memory_pool;
    let memory = MemoryConsumer::new("incremental dimensions").register(pool);
    let (mut content, mut stand_ins) = (Key::of("dimensions"), Vec::new());
    for (index, dimension) in dimensions.iter().enumerate() {
        let schema = lazy::numbered(dimension.schema());
        let physical = state.query_planner().create_physical_plan(dimension, state).await?;
        let mut batches = execute_stream(physical, state.task_ctx())?;
        let (mut rows, mut sum) = (Vec::new(), 0_u128);
        while let Some(batch) = batches.try_next().await? {
            let batch = lazy::conform(&batch, &schema)?;
            memory.try_grow(get_record_batch_memory_size(&batch))?;
            sum = sum.wrapping_add(sum_of_hashes(&batch)?);
            rows.push(batch);
        }
        content = schema.fields().iter().fold(content.and(sum), |key, f| key.and(f.data_type()));
        let table = Arc::new(MemTable::try_new(schema, vec![rows])?);
        stand_ins.push(lazy::standing_in(format!("dimension_{index}"), table, dimension.schema())?);
    }

    let mut stand_ins = stand_ins.into_iter();
    let plan = plan.transform_down_with_subqueries(|node| {
        Ok(match is_dimension(&node).then(|| stand_ins.next()).flatten() {
            Some(stand_in) => Transformed::new(stand_in, true, TreeNodeRecursion::Jump),
            None => Transformed::no(node),
        })
    })?;
    Ok(Loaded { plan: plan.data, content, memory })
}

/// The same for the same rows in any order.
pub(super) fn sum_of_hashes(batch: &RecordBatch) -> Result<u128> {
    if batch.num_columns() == 0 {
        return Ok(batch.num_rows() as u128);
    }
    let fields = batch.columns().iter().map(|column| SortField::new(column.data_type().clone()));
    let rows = RowConverter::new(fields.collect())?.convert_columns(batch.columns())?;
    Ok(rows.iter().fold(0, |sum, row| sum.wrapping_add(xxh3_128(row.as_ref()))))
}
