//! Refuses to change rows by the subqueries that DataFusion 55 answers against SQL's rules.

use datafusion::common::plan_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, Subquery};

/// Where a test stands in a condition.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A term that AND joins to the rest.
    Term,
    /// Under OR, where NULL still counts as false.
    Alternative,
    Elsewhere,
}

pub fn check(verb: &str, plan: &LogicalPlan) -> Result<()> {
    let mut found = None;
    plan.apply_with_subqueries(|node| {
        found = match node {
            LogicalPlan::Filter(filter) => split_conjunction(&filter.predicate)
                .into_iter()
                .find_map(|term| doubt(term, Place::Term)),
            _ => node.expressions().iter().find_map(|expr| doubt(expr, Place::Elsewhere)),
        };
        Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    match found {
        Some((what, way_out)) => {
            plan_err!("{verb} could change the wrong rows with {what}; {way_out}")
        }
        None => Ok(()),
    }
}

fn doubt(expr: &Expr, place: Place) -> Option<(&'static str, &'static str)> {
    let with_exists = "write it with EXISTS or NOT EXISTS";
    match expr {
        Expr::SetComparison(_) => Some(("ANY or ALL", with_exists)),
        Expr::InSubquery(InSubquery { subquery, .. }) | Expr::Exists(Exists { subquery, .. })
            if is_correlated(subquery) && groups_or_limits(&subquery.subquery) =>
        {
            let what = "an aggregate or LIMIT in an IN or EXISTS that reads the outer row";
            Some((what, "compare with the subquery's one value, as in (SELECT count(*) ...) > 2"))
        }
        Expr::ScalarSubquery(subquery)
            if is_correlated(subquery) && may_drop_its_group(&subquery.subquery) =>
        {
            Some((
                "GROUP BY or HAVING in a subquery that reads the outer row",
                "leave them out, and compare the subquery's value",
            ))
        }
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            let is_right = match negated {
                true => place == Place::Term && expr.any_column_refs() && !is_correlated(subquery),
                false => place != Place::Elsewhere,
            };
            (!is_right).then_some(("this IN or NOT IN, whose subquery may give NULL", with_exists))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right })
            if place != Place::Elsewhere =>
        {
            doubt(left, Place::Alternative).or_else(|| doubt(right, Place::Alternative))
        }
        _ => {
            let mut found = None;
            let _ = expr.apply_children(|child| {
                found = found.or_else(|| doubt(child, Place::Elsewhere));
                Ok(TreeNodeRecursion::Continue)
            });
            found
        }
    }
}

fn is_correlated(subquery: &Subquery) -> bool {
    !subquery.outer_ref_columns.is_empty()
}

/// DataFusion gives such a subquery's `count` as 0 where it has no row, and so is NULL.
fn may_drop_its_group(plan: &LogicalPlan) -> bool {
    let is_groups = |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Aggregate(_)));
    let drops = |node: &LogicalPlan| match node {
        LogicalPlan::Aggregate(groups) => {
            Ok(!groups.group_expr.is_empty() && !node.all_out_ref_exprs().is_empty())
        }
        LogicalPlan::Filter(having) => {
            Ok(having.input.exists(is_groups)? && !having.input.all_out_ref_exprs().is_empty())
        }
        _ => Ok(false),
    };
    plan.exists(drops).unwrap_or(true)
}

/// Whether such a node lies above the place where the outer row is read.
fn groups_or_limits(plan: &LogicalPlan) -> bool {
    let is_one = |node: &LogicalPlan| {
        let has_no_keys =
            matches!(node, LogicalPlan::Aggregate(groups) if groups.group_expr.is_empty());
        Ok((has_no_keys || matches!(node, LogicalPlan::Limit(_)))
            && !node.all_out_ref_exprs().is_empty())
    };
    plan.exists(is_one).unwrap_or(true)
}
