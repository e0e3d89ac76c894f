//! When the read of a struct's field is pushed through `SELECT f(x) AS x`, the computed `x` is
//! replaced by its input. <https://github.com/apache/datafusion/issues/25414>

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;

use super::guard::{self, Guard, Logical, LogicalGuard};
use super::walk::{has_node, is_call};
use crate::planner::rule::Rewritten;

pub(super) const GUARDS: [LogicalGuard; 2] = [
    Guard("extract_leaf_expressions", unless_reused),
    Guard("push_down_leaf_projections", unless_reused),
];

fn unless_reused(plan: LogicalPlan, rule: &Logical, config: &dyn OptimizerConfig) -> Rewritten {
    match has_node(&plan, |node| reuses_a_name(node) || computes_a_key(node)) {
        true => Ok(Transformed::no(plan)),
        false => guard::run(plan, rule, config, |_| false),
    }
}

fn reuses_a_name(node: &LogicalPlan) -> bool {
    let LogicalPlan::Projection(projection) = node else { return false };
    projection.expr.iter().any(|expr| match expr {
        Expr::Alias(alias) => {
            projection.input.schema().has_column_with_unqualified_name(&alias.name)
                && (alias.relation.is_some()
                    || alias.expr.try_as_col().is_none_or(|column| column.name != alias.name))
        }
        _ => false,
    })
}

/// The physical planner would look for such a key under another name.
fn computes_a_key(node: &LogicalPlan) -> bool {
    let LogicalPlan::Join(join) = node else { return false };
    let reads_a_field =
        |key: &Expr| key.exists(|part| Ok(is_call(part, "get_field"))).unwrap_or(true);
    join.on
        .iter()
        .flat_map(|(left, right)| [left, right])
        .any(|key| !is_call(key, "get_field") && reads_a_field(key))
}
