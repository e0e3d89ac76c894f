//! A hash join filters its probe side by the keys that it has built.
//!
//! - That filter loses rows if a key is nested.
//! - The join waits until all its partitions are read. A partitioned join above it does not read those
//!   for which it has no rows itself, so the query hangs.
//!
//! Both depend on the shape of a large plan, so their tests are queries that `differential/` found, in
//! `tests/cli/join_filters.rs` of the command's crate.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use super::guard::{Guard, PhysicalGuard};
use crate::exec::Plan;

pub(super) const GUARD: PhysicalGuard = Guard("FilterPushdown(Post)", |plan, rule, config| {
    corrected(rule.optimize(plan, config)?, false)
});

/// `may_be_skipped` says that some partitions of `node` may be read and others not.
#[recursive::recursive]
fn corrected(node: Plan, may_be_skipped: bool) -> Result<Plan> {
    let join = node.downcast_ref::<HashJoinExec>();
    let mode = join.map(|join| *join.partition_mode());
    let has_nested_key = join.is_some_and(|join| {
        join.on()
            .iter()
            .any(|(key, _)| key.data_type(&join.left().schema()).is_ok_and(|own| own.is_nested()))
    });
    let passes_on = may_be_skipped
        && !node.is::<RepartitionExec>()
        && node.output_partitioning().partition_count() > 1;
    let child = |(position, child): (usize, &Plan)| {
        corrected(
            Arc::clone(child),
            passes_on || (position == 1 && mode == Some(PartitionMode::Partitioned)),
        )
    };
    let children = node.children().into_iter().enumerate().map(child).collect::<Result<_>>()?;
    let node = replace_children_if_necessary(Arc::clone(&node), children)?;
    // The scan keeps its filter, which stays `true`.
    if has_nested_key || (passes_on && mode.is_some()) { node.reset_state() } else { Ok(node) }
}
