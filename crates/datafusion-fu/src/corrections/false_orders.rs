//! A sort is left out, or moved too far, because of what is thought to be known of its input.
//!
//! - A constant stays one on the side that an outer join pads, and in a grouping set that leaves it out.
//!   <https://github.com/apache/datafusion/issues/16965>
//! - A key that is constant in one part of a union is left out of its sort.
//! - A join is taken to keep the order of its build side too. <https://github.com/apache/datafusion/issues/25052>
//! - A `count`, `min` or `max` over a window is taken to ascend, even where its frame slides, its
//!   partitions start anew, or it begins with NULL.
//! - A sort goes below an inner `OFFSET`, or takes the place of the one under an inner `LIMIT`.
//!
//! So the columns in question pass through a function of which nothing is known.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::NullArray;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::{ScalarUDF, SetMonotonicity};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr,
};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use itertools::Itertools;

use super::guard::{Guard, PhysicalGuard};
use super::walk::pinned;
use crate::exec::Plan;
use crate::udf::Internal;

/// Once joins have chosen their sides.
pub(super) const GUARD: PhysicalGuard = Guard("join_selection", |plan, rule, config| {
    corrected(rule.optimize(plan, config)?, false, config)
});

/// `is_sorted` says that something above `node` asks for an order.
#[recursive::recursive]
fn corrected(node: Plan, is_sorted: bool, config: &ConfigOptions) -> Result<Plan> {
    let is_limit =
        node.is::<GlobalLimitExec>() || (node.is::<SortExec>() && node.fetch().is_some());
    let sorts = node.is::<SortExec>()
        || (!node.is::<OutputRequirementExec>()
            && node.required_input_ordering().iter().any(Option::is_some));
    let is_sorted_below = sorts || (is_sorted && !is_limit);
    let child = |(position, child): (usize, &Plan)| {
        let child = corrected(Arc::clone(child), is_sorted_below, config)?;
        hidden(misleading(&node, position, &child, is_sorted), child, config)
    };
    let children = node.children().into_iter().enumerate().map(child).collect::<Result<_>>()?;
    let node = replace_children_if_necessary(Arc::clone(&node), children)?;
    let all = (0..node.schema().fields().len()).filter(|_| is_limit && is_sorted);
    hidden(
        all.chain(thought_monotonic(&node)).chain(thought_constant(&node)).collect(),
        node,
        config,
    )
}

/// The constants of `node` if it is an outer merge join, whose inputs need theirs to spare a sort.
fn thought_constant(node: &Plan) -> Vec<usize> {
    let is_outer =
        node.downcast_ref().is_some_and(|join: &SortMergeJoinExec| join.join_type().is_outer());
    let constants = node.equivalence_properties().constants().into_iter().filter(|_| is_outer);
    constants.flat_map(|constant| collect_columns(&constant.expr)).map(|own| own.index()).collect()
}

/// The results of `node`, if it is a window, that DataFusion would take to be in order.
fn thought_monotonic(node: &Plan) -> Vec<usize> {
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let calls = bounded.or(node.downcast_ref().map(WindowAggExec::window_expr)).unwrap_or_default();
    let is_monotonic = |call: &Arc<dyn WindowExpr>| {
        let plain = call.as_any().downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
        let sliding =
            call.as_any().downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr);
        let frame = call.get_window_frame();
        !(frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded())
            && plain
                .or(sliding)
                .is_some_and(|own| own.set_monotonicity() != SetMonotonicity::NotMonotonic)
    };
    let first = node.schema().fields().len() - calls.len();
    calls.iter().positions(is_monotonic).map(|position| first + position).collect()
}

/// The columns of `child`, which is at `position` below `node`, about which that would say too much.
fn misleading(node: &Plan, position: usize, child: &Plan, is_sorted: bool) -> HashSet<usize> {
    let columns = |expr: &Arc<dyn PhysicalExpr>| {
        collect_columns(expr).into_iter().map(|column| column.index())
    };
    if let Some(groups) = node.downcast_ref::<AggregateExec>() {
        let has_sets = groups.group_expr().has_grouping_set()
            && groups.mode().input_mode() == AggregateInputMode::Raw;
        return groups
            .group_expr()
            .expr()
            .iter()
            .filter(|_| has_sets)
            .flat_map(|(key, _)| columns(key))
            .collect();
    }
    if is_sorted && node.is::<UnionExec>() {
        return child
            .equivalence_properties()
            .constants()
            .iter()
            .flat_map(|constant| columns(&constant.expr))
            .collect();
    }
    let built = node
        .downcast_ref::<HashJoinExec>()
        .map(|join| join.join_type)
        .or(node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type()));
    let Some(kind) = built else { return HashSet::new() };
    let (known, mut found) = (child.equivalence_properties(), HashSet::new());
    if kind == JoinType::Full || kind == [JoinType::Right, JoinType::Left][position] {
        found.extend(known.constants().iter().flat_map(|constant| columns(&constant.expr)));
    }
    if is_sorted && position == 0 && matches!(kind, JoinType::Inner | JoinType::Right) {
        found.extend(known.oeq_class().iter().flatten().flat_map(|key| columns(&key.expr)));
    }
    found
}

fn hidden(columns: HashSet<usize>, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    if columns.is_empty() {
        return Ok(plan);
    }
    let (schema, config) = (plan.schema(), Arc::new(config.clone()));
    let call = |function: ScalarUDF, arguments| -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(ScalarFunctionExpr::try_new(
            Arc::new(function),
            arguments,
            &schema,
            Arc::clone(&config),
        )?))
    };
    let column = |position: usize| {
        let name = schema.field(position).name();
        let mut value: Arc<dyn PhysicalExpr> = Arc::new(Column::new(name, position));
        if columns.contains(&position) {
            value = call(pinned(), vec![value, call(unknown(), Vec::new())?])?;
        }
        Ok(ProjectionExpr::new(value, name))
    };
    let exprs = (0..schema.fields().len()).map(column).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(ProjectionExec::try_new(exprs, plan)?))
}

/// Even a volatile call counts as a constant if all its arguments are. One with none does not.
pub(super) fn unknown() -> ScalarUDF {
    Internal::udf(
        "fu_unknown",
        Some(0),
        |_| Ok(Field::new("", DataType::Null, true)),
        |call| Ok(Arc::new(NullArray::new(call.number_rows))),
    )
}
