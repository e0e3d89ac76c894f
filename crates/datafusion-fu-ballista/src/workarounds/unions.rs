//! Unions that survive being cut into stages and tasks.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use crate::Plan;

/// A task gets the other tasks' branches with no partitions, on which a sort fails a debug
/// assertion of DataFusion's. So such a branch ends in a merge, and becomes a stage of its own.
pub fn with_sorts_apart(node: Plan) -> Result<Transformed<Plan>> {
    if !node.is::<UnionExec>() {
        return Ok(Transformed::no(node));
    }
    let apart = |branch: &Plan| -> Result<Plan> {
        let rows = Arc::clone(branch);
        let has_sort = branch.exists(|node| Ok(node.is::<SortExec>()))?;
        Ok(match branch.output_ordering() {
            _ if !has_sort => rows,
            Some(order) => Arc::new(SortPreservingMergeExec::new(order.clone(), rows)),
            None => Arc::new(CoalescePartitionsExec::new(rows)),
        })
    };
    let branches = node.children().into_iter().map(apart).collect::<Result<_>>()?;
    replace_children_if_necessary(node, branches).map(Transformed::yes)
}
