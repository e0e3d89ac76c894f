//! Joins that stay right when each task sees only a part of the probe side.

use std::sync::Arc;

use ballista_core::config::BallistaConfig;
use ballista_core::extension::SessionConfigExt;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::execution::SessionState;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::{
    Distribution, ExecutionPlanProperties, replace_children_if_necessary,
};
use datafusion_fu::distributed::PortableExec;

use crate::Plan;

pub const RULE: &str = "fu_cluster_joins";
/// The most that Ballista reckons for a value of unknown size.
const VALUE_BYTES: usize = 32;

/// Whether the join gives no row for want of a match on its build side, which no one task can know.
pub fn follows_probe_side(kind: JoinType) -> bool {
    use JoinType::*;
    matches!(kind, Inner | Right | RightSemi | RightAnti | RightMark)
}

/// The scheduler shuffles such a join instead, but leaves the plan above it as it was, counting on
/// the old order and partitions.
fn is_doubtful_broadcast(plan: &Plan, config: &ConfigOptions) -> bool {
    let Some(join) = plan.downcast_ref::<HashJoinExec>() else { return false };
    if *join.partition_mode() != PartitionMode::CollectLeft || join.null_aware {
        return false;
    }
    let fits = estimate(join.left(), |_| VALUE_BYTES)
        .is_some_and(|bytes| (1..limit(config)).contains(&bytes));
    !(follows_probe_side(join.join_type) && fits)
}

fn limit(config: &ConfigOptions) -> usize {
    config.extensions.get::<BallistaConfig>().map_or(0, |c| c.broadcast_join_threshold_bytes())
}

fn estimate(table: &Plan, width: fn(&DataType) -> usize) -> Option<usize> {
    let known = StatisticsContext::new().compute(table.as_ref(), &StatisticsArgs::new()).ok()?;
    let row = table.schema().fields().iter().map(|field| width(field.data_type())).sum();
    let by_rows = known.num_rows.get_value().map(|rows| rows.saturating_mul(row));
    known.total_byte_size.get_value().copied().filter(|bytes| *bytes > 0).or(by_rows)
}

/// Closer than the scheduler's own estimate, which counts every value alike.
pub fn estimated_bytes(table: &Plan) -> Option<usize> {
    estimate(table, |own| match own {
        DataType::Boolean => 1,
        _ => own.primitive_width().unwrap_or(VALUE_BYTES),
    })
}

/// For a table that one of our operators builds in each task.
pub fn may_broadcast(table: &Plan, config: &ConfigOptions) -> Option<bool> {
    estimated_bytes(table).map(|bytes| bytes < limit(config))
}

/// Makes the scheduler's choice before the shuffles are planned.
#[derive(Debug)]
pub struct BroadcastOnlyWhereRight;

impl PhysicalOptimizerRule for BroadcastOnlyWhereRight {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let shuffle = |node: Plan| match node.downcast_ref::<HashJoinExec>() {
            Some(join) if is_doubtful_broadcast(&node, config) => join
                .builder()
                .with_partition_mode(PartitionMode::Partitioned)
                .build_exec()
                .map(Transformed::yes),
            _ => Ok(Transformed::no(node)),
        };
        Ok(plan.transform_up(shuffle)?.data)
    }

    fn name(&self) -> &str {
        RULE
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Later rules can change what is known of a table's size.
pub fn has_doubtful_broadcast(plan: &Plan, config: &ConfigOptions) -> Result<bool> {
    plan.exists(|node| Ok(is_doubtful_broadcast(node, config)))
}

pub fn without_broadcasts(state: &SessionState) -> SessionState {
    let mut state = state.clone();
    *state.config_mut() = state.config().clone().with_ballista_broadcast_join_threshold_bytes(0);
    state
}

/// Whether the scheduler must be allowed broadcasts. Once it is, it also broadcasts sides that are
/// shuffled already, which only adds work.
pub fn needs_broadcasts(plan: &Plan) -> Result<bool> {
    let is_broadcast =
        |join: &HashJoinExec| join.mode == PartitionMode::CollectLeft || join.null_aware;
    plan.exists(|node| Ok(node.downcast_ref().is_some_and(is_broadcast)))
}

/// Puts a join that needs the whole probe side into one task.
pub fn in_one_task(node: Plan) -> Result<Transformed<Plan>> {
    let needs_all = node
        .downcast_ref::<NestedLoopJoinExec>()
        .is_some_and(|join| !follows_probe_side(*join.join_type()))
        || node.downcast_ref::<HashJoinExec>().is_some_and(|join| join.null_aware);
    let &[build, probe] = node.children().as_slice() else { return Ok(Transformed::no(node)) };
    if !needs_all || probe.output_partitioning().partition_count() == 1 {
        return Ok(Transformed::no(node));
    }
    // The scheduler would take a bare merge for needless, and remove it.
    let merged = Arc::new(CoalescePartitionsExec::new(Arc::clone(probe)));
    let inputs = vec![Arc::clone(build), Arc::new(GlobalLimitExec::new(merged, 0, None))];
    replace_children_if_necessary(node, inputs).map(Transformed::yes)
}

/// Whether it only merges partitions, with no LIMIT and in no order.
pub fn is_bare_merge(node: &Plan) -> bool {
    node.is::<CoalescePartitionsExec>() && node.fetch().is_none()
}

/// Gives a join's shared side a stage of its own. Each task would work it out for itself, with
/// its own `random()` or LIMIT; and of a hash join's, the scheduler would drop the LIMIT.
pub fn with_one_build_side(node: Plan) -> Result<Transformed<Plan>> {
    if node.is::<PortableExec>() && node.children().len() > 1 {
        let needed = node.input_distribution_requirements().into_per_child();
        let stage = |(input, needed): (&Plan, _)| match needed {
            Distribution::SinglePartition if !is_bare_merge(input) => {
                Arc::new(CoalescePartitionsExec::new(Arc::clone(input)))
            }
            _ => Arc::clone(input),
        };
        let inputs = node.children().into_iter().zip(needed).map(stage).collect();
        return replace_children_if_necessary(node, inputs).map(Transformed::yes);
    }
    let &[build, probe] = node.children().as_slice() else { return Ok(Transformed::no(node)) };
    let is_merge = build.is::<CoalescePartitionsExec>();
    let needs_stage = match node.downcast_ref::<HashJoinExec>() {
        Some(join) => join.mode == PartitionMode::CollectLeft && is_merge,
        None => node.is::<NestedLoopJoinExec>() || node.is::<CrossJoinExec>(),
    };
    if !needs_stage || is_bare_merge(build) {
        return Ok(Transformed::no(node));
    }
    let staged: Plan = Arc::new(CoalescePartitionsExec::new(Arc::clone(build)));
    let inputs = vec![staged, Arc::clone(probe)];
    replace_children_if_necessary(node, inputs).map(Transformed::yes)
}
