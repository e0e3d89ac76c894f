//! Stops `count(DISTINCT x)` at the point past which the query cannot tell counts apart.
//!
//! The plan is walked from the top, with the cap that each column needs. A count that reaches the
//! result, or anything but a comparison with constants, needs to be exact and is left alone. So are
//! floats, whose NaNs DataFusion counts separately.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_aggregate::count::Count;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::optimizer::OptimizerConfig;

use super::function::COUNT_DISTINCT_UP_TO;
use super::uses::{EXACT, Uses};
use crate::common::canonical::needs_normalizing;
use crate::planner::options::REWRITE_DISTINCT_CAP;
use crate::planner::rule::{Rewritten, Rule};
use crate::planner::table_function::reads_other_rows;
use crate::planner::unbounded::reads_unbounded;

/// One group's values cannot spill, where DataFusion's second GROUP BY can.
const MAX_CAP: u64 = 100_000;

pub(super) const CAP_DISTINCT_COUNTS: Rule =
    Rule("fu_rewrite_distinct_cap", None, cap_distinct_counts);

fn cap_distinct_counts(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let find_count = |node: &LogicalPlan| match node {
        LogicalPlan::Aggregate(a) if a.aggr_expr.iter().any(|e| distinct_count(e).is_some()) => {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    if !REWRITE_DISTINCT_CAP.is_on(&config.options())
        || plan.apply_with_subqueries(find_count)? != TreeNodeRecursion::Stop
    {
        return Ok(Transformed::no(plan));
    }
    visit_exactly(plan)
}

fn visit_exactly(plan: LogicalPlan) -> Rewritten {
    let caps = vec![EXACT; plan.schema().fields().len()];
    visit(plan, &caps)
}

/// `caps` has the cap that each of the plan's columns needs.
#[recursive::recursive]
fn visit(plan: LogicalPlan, caps: &[u64]) -> Rewritten {
    let uses = uses_of_inputs(&plan, caps)?;
    let visit_input = |input: LogicalPlan| match &uses {
        Some(uses) => {
            let caps: Vec<_> = input.schema().columns().iter().map(|c| uses.cap_of(c)).collect();
            visit(input, &caps)
        }
        None => visit_exactly(input),
    };
    plan.map_subqueries(visit_exactly)?
        .transform_data(|plan| plan.map_children(visit_input))?
        .transform_data(|plan| match plan {
            LogicalPlan::Aggregate(aggregate) => with_caps(aggregate, caps),
            other => Ok(Transformed::no(other)),
        })
}

/// `None` if every column of the inputs must be exact.
fn uses_of_inputs(plan: &LogicalPlan, caps: &[u64]) -> Result<Option<Uses>> {
    use LogicalPlan::*;
    let (mut uses, exprs) = (Uses::default(), plan.expressions());
    match plan {
        // A subquery may read any column.
        Projection(_) | Filter(_) | Sort(_) | Join(_) if exprs.iter().any(reads_other_rows) => {
            return Ok(None);
        }
        Projection(_) => {
            for (expr, cap) in exprs.into_iter().zip(caps) {
                match expr.unalias() {
                    Expr::Column(column) => uses.require(&column, *cap),
                    computed => uses.read(&computed)?,
                }
            }
        }
        Filter(_) | Sort(_) | Limit(_) | Join(_) | SubqueryAlias(_) => {
            let passed_on = if let SubqueryAlias(alias) = plan { &alias.input } else { plan };
            let columns = passed_on.schema().columns();
            columns.iter().zip(caps).for_each(|(column, cap)| uses.require(column, *cap));
            exprs.iter().try_for_each(|expr| uses.read(expr))?;
        }
        Aggregate(_) => exprs.iter().try_for_each(|expr| uses.read(expr))?,
        _ => return Ok(None),
    }
    Ok(Some(uses))
}

fn distinct_count(expr: &Expr) -> Option<&AggregateFunction> {
    match expr {
        Expr::Alias(alias) => distinct_count(&alias.expr),
        Expr::AggregateFunction(call) if call.func.inner().is::<Count>() => {
            let params = &call.params;
            (params.distinct && params.args.len() == 1 && params.order_by.is_empty())
                .then_some(call)
        }
        _ => None,
    }
}

fn with_caps(aggregate: Aggregate, caps: &[u64]) -> Rewritten {
    let mut calls = aggregate.aggr_expr.clone();
    let caps = &caps[caps.len() - calls.len()..];
    for (expr, cap) in calls.iter_mut().zip(caps) {
        if let Some(count) = distinct_count(expr)
            && *cap <= MAX_CAP
            && !needs_normalizing(&count.params.args[0].get_type(aggregate.input.schema())?)
            && !reads_unbounded(&aggregate.input)?
        {
            let mut capped = AggregateFunction {
                func: COUNT_DISTINCT_UP_TO.udaf().into(),
                params: count.params.clone(),
            };
            capped.params.args.push(lit(*cap as i64));
            capped.params.distinct = false;
            let (qualifier, name) = expr.qualified_name();
            *expr = Expr::AggregateFunction(capped).alias_qualified(qualifier, name);
        }
    }
    if calls == aggregate.aggr_expr {
        return Ok(Transformed::no(LogicalPlan::Aggregate(aggregate)));
    }
    let capped = Aggregate::try_new(aggregate.input, aggregate.group_expr, calls)?;
    Ok(Transformed::yes(LogicalPlan::Aggregate(capped)))
}
