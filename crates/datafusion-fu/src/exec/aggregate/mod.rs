//! GROUP BY for queries that use the pack, in one stage where stock has two and a shuffle.

mod accumulators;
mod layout;
mod run;
mod streaming;
mod table;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::udaf::AggregateFunctionExpr;

use super::{BuildProbeExec, PartitionedExec, Plan};
use layout::Layout;
use streaming::StreamingAggregate;

/// The partial aggregation below `plan`, if that is the final one of a plain GROUP BY.
pub(crate) fn first_stage(plan: &Plan) -> Option<&AggregateExec> {
    partial_stage(plan).filter(|first| !first.group_expr().is_empty())
}

/// As [`first_stage`], for an aggregation with no GROUP BY.
pub(crate) fn whole_input_stage(plan: &Plan) -> Option<&AggregateExec> {
    partial_stage(plan).filter(|first| first.group_expr().is_empty())
}

fn partial_stage(plan: &Plan) -> Option<&AggregateExec> {
    let last = plan.downcast_ref::<AggregateExec>()?;
    let first = last.input().downcast_ref::<AggregateExec>()?;
    let is_plain = matches!(last.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned)
        && *first.mode() == AggregateMode::Partial
        && first.group_expr().is_single()
        && last.limit_options().is_none();
    is_plain.then_some(first)
}

pub(crate) fn recognize(
    plan: &Plan,
    ours: &[Arc<AggregateUDF>],
    config: &ConfigOptions,
) -> Result<Option<Plan>> {
    let Some(first) = first_stage(plan) else { return Ok(None) };
    let aggregates = first.aggr_expr();
    let is_plain = |aggregate: &Arc<AggregateFunctionExpr>| {
        aggregate.groups_accumulator_supported() && aggregate.order_bys().is_empty()
    };
    // On sorted input stock streams, in almost no memory.
    let applies = *first.input_order_mode() == InputOrderMode::Linear
        && aggregates.iter().all(is_plain)
        && (aggregates.iter().any(|call| ours.iter().any(|own| **own == *call.fun()))
            || comes_from_us(first.input()));
    if !applies {
        return Ok(None);
    }
    let inputs = vec![Arc::clone(first.input())];
    let layout = Layout::new(first)?;
    Ok(Some(match are_together(first.group_expr().input_exprs(), first.input()) {
        true => BuildProbeExec::plan(
            Arc::new(StreamingAggregate(Arc::new(layout))),
            inputs,
            plan.schema(),
        ),
        false => PartitionedExec::plan(layout, inputs, plan.schema(), config),
    }))
}

/// Whether the rows of `input` that agree on `keys` are neighbours. Nothing will be put in
/// between, since our operators give as many partitions as the session wants.
fn are_together(keys: Vec<Arc<dyn PhysicalExpr>>, input: &Plan) -> bool {
    let columns = keys.iter().map(|key| key.downcast_ref().map(Column::index));
    let Some(columns) = columns.collect::<Option<Vec<_>>>() else { return false };
    if let Some(projection) = input.downcast_ref::<ProjectionExec>() {
        let below = columns.iter().map(|index| Arc::clone(&projection.expr()[*index].expr));
        return are_together(below.collect(), projection.input());
    }
    input.downcast_ref::<PartitionedExec>().is_some_and(|ours| ours.keeps_together(&columns))
}

fn comes_from_us(plan: &Plan) -> bool {
    match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => comes_from_us(projection.input()),
        None => plan.is::<PartitionedExec>() || plan.is::<BuildProbeExec>(),
    }
}
