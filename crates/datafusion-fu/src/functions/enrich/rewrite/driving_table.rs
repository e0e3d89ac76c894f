//! Finds a query's input: its leftmost table, or a subquery that cannot be entered.

use datafusion::common::{JoinType, Result, plan_err};
use datafusion::logical_expr::LogicalPlan;

/// The input, and the nodes that lead from it to the result.
pub(super) fn split<'a>(
    function: &str,
    query: &'a LogicalPlan,
) -> Result<(&'a LogicalPlan, Vec<&'a LogicalPlan>)> {
    let mut nodes: Vec<&LogicalPlan> = Vec::new();
    for node in leftmost_path(query) {
        if let Some(name) = obstacle(node) {
            let is_nested = nodes.iter().any(|n| matches!(n, LogicalPlan::SubqueryAlias(_)))
                || nodes.iter().filter(|n| matches!(n, LogicalPlan::Projection(_))).count() > 1;
            if !(is_checked_later(node, &nodes) || is_nested && !leftmost_path(node).any(is_check))
            {
                return plan_err!(
                    "{function}: the query may filter only by inner, left, semi and anti joins and \
                     WHERE, got {name}, which has no reason per input row; {}",
                    way_out(node)
                );
            }
        } else if is_entered(node) {
            nodes.push(node);
            continue;
        }
        nodes.reverse();
        return Ok((node, nodes));
    }
    plan_err!("{function}: the query has no table")
}

/// `plan`, its first input, and so on.
pub fn leftmost_path(plan: &LogicalPlan) -> impl Iterator<Item = &LogicalPlan> {
    std::iter::successors(Some(plan), |node| node.inputs().first().copied())
}

fn is_entered(node: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Join, Projection, Repartition, Sort, SubqueryAlias};
    matches!(
        node,
        Filter(_) | Join(_) | Projection(_) | Repartition(_) | Sort(_) | SubqueryAlias(_)
    )
}

fn is_check(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Join(join) => join.join_type != JoinType::Left,
        _ => matches!(node, LogicalPlan::Filter(_)),
    }
}

/// The SQL name of a node that merges, drops or adds rows in some other way than a check does.
fn obstacle(node: &LogicalPlan) -> Option<&'static str> {
    use JoinType::{Full, Right, RightAnti, RightMark, RightSemi};
    Some(match node {
        LogicalPlan::Aggregate(_) => "GROUP BY or an aggregate",
        LogicalPlan::Distinct(_) => match node.inputs()[0] {
            LogicalPlan::Union(_) => "UNION",
            _ => "DISTINCT",
        },
        LogicalPlan::Limit(_) => "LIMIT or OFFSET",
        LogicalPlan::Sort(sort) if sort.fetch.is_some() => "LIMIT",
        LogicalPlan::Window(_) => "a window function",
        LogicalPlan::Union(_) => "UNION",
        LogicalPlan::Unnest(_) => "UNNEST",
        LogicalPlan::Join(join) => match join.join_type {
            Full => "FULL JOIN",
            Right | RightSemi | RightAnti | RightMark => "RIGHT JOIN",
            _ if join.null_aware => "a null-aware anti join",
            _ => return None,
        },
        _ => return None,
    })
}

/// Whether `obstacle` lies in a subquery of its own, whose rows an outer query checks.
/// `above` starts at the result.
fn is_checked_later(obstacle: &LogicalPlan, above: &[&LogicalPlan]) -> bool {
    let Some(check) = above.iter().position(|node| is_check(node)) else { return false };
    let mut between = above[check..].iter();
    match obstacle {
        LogicalPlan::Distinct(_) | LogicalPlan::Limit(_) | LogicalPlan::Union(_) => true,
        // These share a SELECT with the WHERE, HAVING or QUALIFY right above them.
        LogicalPlan::Join(_) => {
            between.any(|n| matches!(n, LogicalPlan::SubqueryAlias(_) | LogicalPlan::Projection(_)))
        }
        _ => between.any(|node| !matches!(node, LogicalPlan::Filter(_))),
    }
}

fn way_out(obstacle: &LogicalPlan) -> &'static str {
    match obstacle {
        LogicalPlan::Join(_) => {
            "put the table whose rows you follow first and use LEFT JOIN, or move the join into a \
             subquery in FROM, whose rows are then the input"
        }
        _ => {
            "apply it to the result, or put it in an aliased subquery in FROM and the checks \
             outside that, whose rows are then the input"
        }
    }
}
