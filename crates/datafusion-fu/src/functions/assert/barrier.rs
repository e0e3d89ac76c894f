//! Keeps a filter or join that was written above an `assert_true` from running before it, which
//! would hide the bad rows. In a logical plan, DataFusion moves no filter below a volatile column.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Stop};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, Statistics};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Projection, ScalarUDF, Volatility};
use datafusion::optimizer::OptimizerConfig;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};

use super::NAME;
use crate::exec::{Plan, statistics_of};
use crate::planner::rule::{Rewritten, Rule};
use crate::udf::Identity;

const ASSERTED: &str = "fu_asserted";

pub(super) fn udf() -> ScalarUDF {
    Identity::udf(ASSERTED, Volatility::Volatile, 0)
}

/// In a physical plan it does, so there the asserting node is wrapped.
pub(super) fn physical(plan: &Plan, _: &ConfigOptions) -> Result<Option<Arc<Statistics>>> {
    let is_call = |part: &Arc<dyn PhysicalExpr>| {
        Ok(part.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| call.name() == NAME))
    };
    let found = plan
        .apply_expressions(&mut |expr| Ok(if expr.exists(is_call)? { Stop } else { Continue }))?;
    (found == Stop)
        .then(|| Ok(Arc::new(Statistics::clone(&*statistics_of(plan)?).to_inexact())))
        .transpose()
}

pub(super) const ASSERT_FIRST: Rule = Rule("fu_assert_first", None, assert_first);

fn assert_first(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
    shielded(plan, false)
}

fn has_call(expr: &Expr, name: &str) -> bool {
    let is_call =
        |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(call) if call.name() == name));
    expr.exists(is_call).unwrap_or(false)
}

fn calls(node: &LogicalPlan, name: &str) -> Result<bool> {
    Ok(node.apply_expressions(|expr| Ok(if has_call(expr, name) { Stop } else { Continue }))?
        == Stop)
}

/// `is_exposed` says that something above `plan` could be pushed into it.
#[recursive::recursive]
fn shielded(plan: LogicalPlan, is_exposed: bool) -> Rewritten {
    let is_exposed = is_exposed && !calls(&plan, ASSERTED)?;
    let asserts = calls(&plan, NAME)? && plan.all_out_ref_exprs().is_empty();
    let filters = matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
    let mut plan =
        plan.map_subqueries(|subquery| shielded(subquery, true))?.transform_data(|plan| {
            plan.map_children(|input| shielded(input, filters || (is_exposed && !asserts)))
        })?;
    if asserts {
        plan = plan.transform_data(after_inner_filters)?;
    }
    if asserts && is_exposed { barrier(plan.data).map(Transformed::yes) } else { Ok(plan) }
}

/// DataFusion would merge an inner filter into the asserting one, and test it last.
fn after_inner_filters(plan: LogicalPlan) -> Rewritten {
    let LogicalPlan::Filter(Filter { predicate, input, .. }) = &plan else {
        return Ok(Transformed::no(plan));
    };
    if calls(input, ASSERTED)?
        || !input.exists(|node| Ok(matches!(node, LogicalPlan::Filter(_))))?
    {
        return Ok(Transformed::no(plan));
    }
    let terms = split_conjunction_owned(predicate.clone()).into_iter();
    let (assertions, others): (Vec<_>, Vec<_>) = terms.partition(|term| has_call(term, NAME));
    let filter = |rows: LogicalPlan, terms| match conjunction(terms) {
        Some(test) => Filter::try_new(test, Arc::new(rows)).map(LogicalPlan::Filter),
        None => Ok(rows),
    };
    filter(barrier(filter(LogicalPlan::clone(input), others)?)?, assertions).map(Transformed::yes)
}

fn barrier(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns().into_iter().map(|column| {
        udf().call(vec![column.clone().into()]).alias_qualified(column.relation, column.name)
    });
    Projection::try_new(columns.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}
