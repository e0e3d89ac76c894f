//! Keeps the order of rows that a plan counts on, once it is cut into stages.
//!
//! The optimizer leaves out a sort where it knows that rows are in order, or that a column is
//! constant. A later stage knows neither, and a shuffle may not keep the order.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::physical_expr::{LexOrdering, OrderingRequirements};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::InterleaveExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use crate::Plan;

/// `plan` with those sorts. The leaves that are `inlined` arrive as bare rows too.
pub fn with_lost_sorts(plan: &Plan, inlined: &dyn Fn(&Plan) -> bool) -> Result<Plan> {
    Ok(mend(plan, inlined)?.0)
}

/// The mended plan, and a stand-in that knows of its rows only what its own stage will.
fn mend(node: &Plan, inlined: &dyn Fn(&Plan) -> bool) -> Result<(Plan, Plan)> {
    if inlined(node) {
        return Ok((Arc::clone(node), bare_rows(node)));
    }
    let (mut inputs, mut stand_ins) = (Vec::new(), Vec::new());
    for (input, needed) in node.children().into_iter().zip(node.required_input_ordering()) {
        let (mut mended, mut stand_in) = mend(input, inlined)?;
        if let Some(order) = needed.map_or(Ok(None), |needed| lost(needed, input, &stand_in))? {
            let sorted = |rows| {
                Arc::new(SortExec::new(order.clone(), rows).with_preserve_partitioning(true))
            };
            (mended, stand_in) = (sorted(mended), sorted(stand_in));
        }
        let is_join = node.is::<HashJoinExec>() || node.is::<NestedLoopJoinExec>();
        if is_join && inputs.len() == 1 && is_ordered(node) {
            (mended, stand_in) = (of_unknown_size(mended)?, of_unknown_size(stand_in)?);
        }
        let is_shuffled = node.is::<RepartitionExec>()
            || node.is::<CoalescePartitionsExec>()
            || node.is::<SortPreservingMergeExec>()
            || (node.is::<HashJoinExec>() && inputs.is_empty());
        stand_ins.push(if is_shuffled { bare_rows(&stand_in) } else { stand_in });
        inputs.push(mended);
    }
    let rebuilt = |inputs| replace_children_if_necessary(Arc::clone(node), inputs);
    // It takes no inputs of unknown partitioning, and keeps no order.
    let is_interleaved = node.is::<InterleaveExec>();
    Ok((rebuilt(inputs)?, if is_interleaved { bare_rows(node) } else { rebuilt(stand_ins)? }))
}

/// The scheduler optimizes most stages again, and then takes the merge below an OFFSET for
/// needless. It leaves alone a stage that ends in another merge.
pub fn with_ordered_offset(node: Plan) -> Result<Transformed<Plan>> {
    let is_offset = node.is::<GlobalLimitExec>() && node.fetch().is_none();
    match node.output_ordering().filter(|_| is_offset).cloned() {
        Some(order) => Ok(Transformed::yes(Arc::new(SortPreservingMergeExec::new(order, node)))),
        None => Ok(Transformed::no(node)),
    }
}

/// Whether the rows keep an order, be it of columns that have since been dropped.
pub fn is_ordered(plan: &Plan) -> bool {
    let mut inputs = plan.children().into_iter().zip(plan.maintains_input_order());
    plan.output_ordering().is_some() || inputs.any(|(input, keeps)| keeps && is_ordered(input))
}

/// The scheduler swaps a join's sides by their sizes, which changes the order of its rows. An
/// unnest of no column passes rows on, and hides their number.
fn of_unknown_size(rows: Plan) -> Result<Plan> {
    Ok(match rows.schema() {
        schema if schema.fields().is_empty() => rows,
        schema => Arc::new(UnnestExec::new(rows, vec![], vec![], schema, Default::default())?),
    })
}

fn bare_rows(like: &Plan) -> Plan {
    Arc::new(
        EmptyExec::new(like.schema()).with_partitions(like.output_partitioning().partition_count()),
    )
}

/// The order that the optimizer counted on, unless the stage knows it too.
fn lost(
    needed: OrderingRequirements,
    input: &Plan,
    stand_in: &Plan,
) -> Result<Option<LexOrdering>> {
    for order in needed.into_alternatives().0 {
        let is_met =
            |rows: &Plan| rows.equivalence_properties().ordering_satisfy_requirement(order.clone());
        if is_met(input)? {
            return Ok((!is_met(stand_in)?).then(|| order.into()));
        }
    }
    Ok(None)
}
