//! GROUP BY for queries that use the pack, in one stage where DataFusion has two and a shuffle.

mod accumulators;
mod buffered;
mod entries;
mod known_bars;
mod layout;
mod reading;
mod row_groups;
mod run;
mod streaming;
mod table;
mod unnest;
mod worker;

use std::sync::Arc;

use datafusion::arrow::datatypes::{Fields, Schema};
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::logical_expr::AggregateUDF;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::udaf::AggregateFunctionExpr;
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::matching::{Fragment, Match, UNKNOWN_SHAPE, first_stage, last_stage};
use super::portable::PortableExec;
use super::{BuildProbeExec, PartitionedExec, Plan};
use buffered::buffered;
use layout::Layout;
use streaming::StreamingAggregate;

pub(crate) const NAME: &str = "FuAggregateExec";

/// Takes a GROUP BY that calls one of `ours` or that reads one of our operators. If it `may_rewrite`,
/// it also takes one for which DataFusion would make an accumulator for each group and we need not.
pub(crate) fn recognize(
    plan: &Plan,
    ours: &[Arc<AggregateUDF>],
    may_rewrite: bool,
    config: &ConfigOptions,
) -> Result<Match> {
    let Some(last) = last_stage(plan).filter(|last| !last.group_expr().is_empty()) else {
        return Ok(Match::NotMine);
    };
    let is_marked = last.aggr_expr().iter().any(|call| ours.iter().any(|own| **own == *call.fun()));
    let decline = |reason| Ok(if is_marked { Match::Declined(reason) } else { Match::NotMine });
    let Some(first) = first_stage(last).filter(|_| last.limit_options().is_none()) else {
        return decline(UNKNOWN_SHAPE);
    };
    if let Some(reason) = obstacle(first) {
        return decline(reason);
    }
    let is_rewritten = || {
        may_rewrite
            && !plan.boundedness().is_unbounded()
            && first.aggr_expr().iter().any(|call| is_buffered(call, first))
    };
    if !is_marked && !comes_from_us(first.input()) && !is_rewritten() {
        return Ok(Match::NotMine);
    }
    let (layout, input) = (Layout::new(NAME, first, plan.schema())?, first.input());
    Ok(Match::Replaced(match are_together(first.group_expr().input_exprs(), input) {
        true => {
            let operator = Arc::new(StreamingAggregate(Arc::new(layout)));
            BuildProbeExec::plan(operator, vec![Arc::clone(input)], plan.schema())
        }
        false => PartitionedExec::plan(layout, input, plan.schema(), config),
    }))
}

/// The operator for a whole fragment, whatever its aggregate does.
pub(crate) fn unnesting(
    name: &'static str,
    fragment: Fragment,
    config: &ConfigOptions,
) -> Result<Match> {
    let Fragment { groups, columns, schema, .. } = fragment;
    if groups.group_expr().is_empty() {
        return Ok(Match::NotMine);
    }
    if let Some(reason) = obstacle(groups) {
        return Ok(Match::Declined(reason));
    }
    let keys = groups.group_expr().group_schema(&groups.input().schema())?;
    let results = Schema::new(
        keys.fields()
            .iter()
            .cloned()
            .chain(groups.aggr_expr().iter().map(|call| call.field()))
            .collect::<Fields>(),
    );
    let mut layout = Layout::new(name, groups, results.into())?;
    layout.unnested = Some(columns);
    Ok(Match::Replaced(PartitionedExec::plan(layout, groups.input(), schema, config)))
}

fn is_buffered(call: &AggregateFunctionExpr, stage: &AggregateExec) -> bool {
    buffered(call, &stage.input().schema()).is_some()
}

fn obstacle(first: &AggregateExec) -> Option<&'static str> {
    let needs_sort = |call: &Arc<AggregateFunctionExpr>| {
        call.order_sensitivity().hard_requires()
            && !call.order_bys().is_empty()
            && !is_buffered(call, first)
    };
    if !first.group_expr().is_single() {
        Some("the query has grouping sets")
    } else if *first.input_order_mode() != InputOrderMode::Linear
        && first.input().output_ordering().is_some()
    {
        Some("the input is sorted by a key, and DataFusion's operator then streams")
    } else if first.aggr_expr().iter().any(needs_sort) {
        Some("an aggregate needs the whole input sorted by its ORDER BY")
    } else {
        None
    }
}

/// Whether the rows of `input` that agree on `keys` are neighbours. Nothing will be put in
/// between, since our operators give as many partitions as the session wants.
fn are_together(keys: Vec<Arc<dyn PhysicalExpr>>, input: &Plan) -> bool {
    if let Some(projection) = input.downcast_ref::<ProjectionExec>() {
        let below = |key: &Arc<dyn PhysicalExpr>| {
            Some(Arc::clone(&projection.expr()[key.downcast_ref::<Column>()?.index()].expr))
        };
        let below: Option<_> = keys.iter().map(below).collect();
        return below.is_some_and(|keys| are_together(keys, projection.input()));
    }
    let input = input.downcast_ref().map_or(input, PortableExec::template);
    let ours = input.downcast_ref::<PartitionedExec>();
    ours.is_some_and(|ours| ours.operator().keeps_together(&keys))
}

fn comes_from_us(plan: &Plan) -> bool {
    match plan.downcast_ref::<ProjectionExec>() {
        Some(projection) => comes_from_us(projection.input()),
        None => {
            plan.is::<PartitionedExec>() || plan.is::<BuildProbeExec>() || plan.is::<PortableExec>()
        }
    }
}
