//! Unions that survive being cut into stages and tasks.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::Plan;

/// A task gets the other tasks' branches with no partitions, on which a sort with a limit fails
/// a debug assertion. So such a branch ends in a merge, and becomes a stage of its own.
pub fn with_top_rows_apart(node: Plan) -> Result<Transformed<Plan>> {
    if !node.is::<UnionExec>() {
        return Ok(Transformed::no(node));
    }
    let apart = |branch: &Plan| -> Result<Plan> {
        let rows = Arc::clone(branch);
        let has_top = branch.exists(|node| Ok(node.is::<SortExec>() && node.fetch().is_some()))?;
        Ok(match branch.output_ordering() {
            _ if !has_top => rows,
            Some(order) => Arc::new(SortPreservingMergeExec::new(order.clone(), rows)),
            None => Arc::new(CoalescePartitionsExec::new(rows)),
        })
    };
    let branches = node.children().into_iter().map(apart).collect::<Result<_>>()?;
    replace_children_if_necessary(node, branches).map(Transformed::yes)
}
