//! The logical rules that every table function relies on.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig};

use super::{OperationNode, all_columns, with_narrow_rows};
use crate::planner::rule::{Rewritten, Rule};
use crate::udf::constant::has_placeholder;

/// Replaces each [`OperationNode`] by DataFusion's nodes, after DataFusion's rules have coerced and
/// pruned it.
pub(crate) const LOWER_OPERATIONS: Rule =
    Rule("fu_lower_table_functions", Some(ApplyOrder::BottomUp), lower_operations);

fn lower_operations(plan: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
    match OperationNode::of(&plan) {
        // PREPARE optimizes before `$1` has a type or a value; EXECUTE optimizes again.
        Some(job) if !awaits_parameters(&plan)? => {
            with_narrow_rows(job.lower()?).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(plan)),
    }
}

fn awaits_parameters(plan: &LogicalPlan) -> Result<bool> {
    let stop_at = |expr: &Expr| match has_placeholder(expr) {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    Ok(plan.apply_with_subqueries(|node| node.apply_expressions(stop_at))?
        == TreeNodeRecursion::Stop)
}

/// Keeps a filter such as `random() < 0.1` above the jobs that it was written above.
///
/// DataFusion pushes down any term that reads only key columns, or none. It never pushes past a
/// projection that computes something volatile, so the term is computed in one.
pub(crate) const PIN_VOLATILE_FILTERS: Rule =
    Rule("fu_pin_volatile_filters", Some(ApplyOrder::BottomUp), pin_volatile_filters);

fn pin_volatile_filters(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
    if !filter.predicate.is_volatile()
        || !plan.exists(|node| Ok(OperationNode::of(node).is_some()))?
    {
        return Ok(Transformed::no(plan));
    }
    let terms = split_conjunction_owned(filter.predicate.clone());
    let (volatile, steady): (Vec<_>, Vec<_>) = terms.into_iter().partition(Expr::is_volatile);
    let columns = all_columns(&filter.input);
    let name = config.alias_generator().next("__fu_volatile");
    let pinned = conjunction(volatile).map(|test| test.alias(&name));
    let mut plan = LogicalPlanBuilder::from(filter.input.clone());
    if let Some(steady) = conjunction(steady) {
        plan = plan.filter(steady)?;
    }
    let plan = plan.project(columns.iter().cloned().chain(pinned))?.filter(ident(name))?;
    plan.project(columns)?.build().map(Transformed::yes)
}
