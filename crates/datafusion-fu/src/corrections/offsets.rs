//! The sort under an `OFFSET` with no `LIMIT` is left out if a projection between the two drops its key.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Limit, LogicalPlan};

use crate::planner::rule::Rewritten;

/// Moves the `OFFSET` down by one node. It is applied from the top, until that is the sort.
pub(super) fn lowered(node: LogicalPlan) -> Rewritten {
    match node {
        LogicalPlan::Limit(Limit { skip, fetch: None, input })
            if matches!(*input, LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)) =>
        {
            Arc::unwrap_or_clone(input).map_children(|rows| {
                Ok(Transformed::yes(LogicalPlan::Limit(Limit {
                    skip: skip.clone(),
                    fetch: None,
                    input: rows.into(),
                })))
            })
        }
        other => Ok(Transformed::no(other)),
    }
}
