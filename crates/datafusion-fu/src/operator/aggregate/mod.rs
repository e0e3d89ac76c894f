//! GROUP BY for queries that use the pack, in one stage where stock has two and a shuffle.

mod layout;
mod run;
mod table;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::udaf::AggregateFunctionExpr;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

use super::{Plan, SplitExec};
use crate::pack::PACK;
use layout::Layout;

pub(super) fn recognize(plan: &Plan, config: &ConfigOptions) -> Result<Option<SplitExec>> {
    let Some(last) = plan.downcast_ref::<AggregateExec>() else { return Ok(None) };
    let Some(first) = last.input().downcast_ref::<AggregateExec>() else { return Ok(None) };
    let aggregates = first.aggr_expr();
    let is_plain = |aggregate: &Arc<AggregateFunctionExpr>| {
        aggregate.groups_accumulator_supported() && aggregate.order_bys().is_empty()
    };
    let applies = matches!(last.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned)
        && *first.mode() == AggregateMode::Partial
        && first.group_expr().is_single()
        && !first.group_expr().is_empty()
        // On sorted input stock streams, in almost no memory.
        && *first.input_order_mode() == InputOrderMode::Linear
        && last.limit_options().is_none()
        && aggregates.iter().all(is_plain)
        && (aggregates.iter().any(|aggregate| is_ours(aggregate)) || comes_from_us(first.input()));
    if !applies {
        return Ok(None);
    }
    let inputs = vec![Arc::clone(first.input())];
    Ok(Some(SplitExec::new(Layout::new(first)?, inputs, last.schema(), config)))
}

fn is_ours(aggregate: &AggregateFunctionExpr) -> bool {
    PACK.aggregates.iter().any(|ours| ours.as_ref() == aggregate.fun())
}

fn comes_from_us(plan: &Plan) -> bool {
    match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => comes_from_us(projection.input()),
        None => plan.is::<SplitExec>(),
    }
}
