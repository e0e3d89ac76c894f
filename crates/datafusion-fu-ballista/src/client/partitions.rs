//! How many partitions a query has, where the user has not said.

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::windows::WindowAggExec;

use crate::Plan;

/// For a plan that holds a whole partition in memory, and for a cluster of unknown size.
pub const FEWEST_PARTITIONS: usize = 16;

/// As an extension of a session's config: this `target_partitions` is the number of the cluster's
/// threads, and not the user's choice.
#[derive(Debug)]
pub struct DefaultPartitions(pub usize);

/// `state` with more partitions, if `plan` may need smaller ones than a small cluster gives it.
pub fn with_enough(state: &SessionState, plan: &Plan) -> Result<Option<SessionState>> {
    let partitions = state.config().target_partitions();
    let default = state.config().get_extension::<DefaultPartitions>();
    let is_few = default.is_some_and(|own| own.0 == partitions) && partitions < FEWEST_PARTITIONS;
    // With one partition, a join has no other mode.
    let is_divided =
        |join: &HashJoinExec| join.mode == PartitionMode::Partitioned || partitions == 1;
    let cannot_spill =
        |node: &Plan| Ok(node.is::<WindowAggExec>() || node.downcast_ref().is_some_and(is_divided));
    Ok((is_few && plan.exists(cannot_spill)?).then(|| {
        let mut state = state.clone();
        state.config_mut().options_mut().execution.target_partitions = FEWEST_PARTITIONS;
        state
    }))
}
