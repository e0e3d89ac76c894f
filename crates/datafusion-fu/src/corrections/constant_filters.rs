//! A condition that reads no column, such as one on a subquery's value, is moved below an aggregate,
//! which has a row for its total even if it is given none.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::optimizer::simplify_expressions::simplify_predicates;

use super::guard::{self, Guard, LogicalGuard};
use super::walk::{add_column, has_node, is_call, over_wider_input, pinned};
use crate::planner::rule::Rewritten;

pub(super) fn kept_above(node: LogicalPlan) -> Rewritten {
    let LogicalPlan::Filter(filter) = &node else { return Ok(Transformed::no(node)) };
    let is_open = |part: &Expr| Ok(matches!(part, Expr::ScalarSubquery(_) | Expr::Placeholder(_)));
    if !filter.predicate.exists(is_open)? || !has_node(&filter.input, has_total) {
        return Ok(Transformed::no(node));
    }
    over_wider_input(node, |test, input| {
        let (mut terms, mut has_changed) = (split_conjunction_owned(test), false);
        for term in &mut terms {
            if !term.any_column_refs() && !term.contains_outer() && !is_call(term, "fu_pinned") {
                (*term, has_changed) =
                    (add_column(input, pinned().call(vec![term.clone()]))?, true);
            }
        }
        Ok(Transformed::new_transformed(conjunction(terms).unwrap_or(lit(true)), has_changed))
    })
}

/// A condition can also become such as the plan is optimized, as `n = 1 AND n = 2` does in this rule.
pub(super) const GUARD: LogicalGuard = Guard("push_down_filter", |plan, rule, config| {
    guard::run(plan, rule, config, is_above_a_total)
});

fn is_above_a_total(mut node: &LogicalPlan) -> bool {
    let mut terms = Vec::new();
    while let LogicalPlan::Filter(filter) = node {
        terms.extend(split_conjunction(&filter.predicate));
        node = &filter.input;
    }
    let has_constant = |terms: Vec<Expr>| terms.iter().any(|term| !term.any_column_refs());
    has_total(node)
        && simplify_predicates(terms.into_iter().cloned().collect()).is_ok_and(has_constant)
}

fn has_total(node: &LogicalPlan) -> bool {
    let LogicalPlan::Aggregate(groups) = node else { return false };
    matches!(groups.group_expr[..], [] | [Expr::GroupingSet(_)])
}
