//! Our range joins, put in by each task. The scheduler chooses the sides of DataFusion's joins, and
//! whether to broadcast one, once it knows their sizes; it would not do so for a join of ours.

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};

use super::joins::follows_probe_side;
use super::orders::is_ordered;
use crate::Plan;

/// One node for one, since the scheduler pairs metrics with its own plan by position.
pub fn with_ours(node: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    let nested = node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type());
    let kind = nested.or(node.downcast_ref::<HashJoinExec>().map(|join| join.join_type));
    // The plan above may count on the order of rows, and on which partition they are in.
    if !kind.is_some_and(follows_probe_side) || is_ordered(&node) {
        return Ok(Transformed::no(node));
    }
    let ours = datafusion_fu::distributed::range_join(&node, config)?;
    Ok(ours.map_or(Transformed::no(node), Transformed::yes))
}
