//! Unions that survive being cut into stages and tasks.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::expressions::CastExpr;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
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

/// For each node of `plan` that has metrics, from the top down, whether the scheduler has it too.
///
/// A union casts a branch whose columns differ from its own in nullability or metadata. The encoding
/// of that cast keeps only its type, so each process that decodes the union adds another projection.
pub fn known_to_scheduler(plan: &Plan) -> Vec<bool> {
    fn visit(node: &Plan, is_branch: bool, known: &mut Vec<bool>) {
        let is_added = || is_branch && node.downcast_ref().is_some_and(only_relabels);
        known.extend(node.metrics().map(|_| !is_added()));
        let is_union = node.is::<UnionExec>() || node.is::<InterleaveExec>();
        node.children().into_iter().for_each(|input| visit(input, is_union, known));
    }
    let mut known = Vec::new();
    visit(plan, false, &mut known);
    known
}

/// Whether it has a cast that no decoded one is like.
fn only_relabels(projection: &ProjectionExec) -> bool {
    let input = projection.input().schema();
    projection.expr().iter().any(|item| {
        let cast = item.expr.downcast_ref::<CastExpr>();
        let fields = cast.map(|cast| [&item.expr, cast.expr()].map(|own| own.return_field(&input)));
        matches!(fields, Some([Ok(to), Ok(from)]) if to.data_type() == from.data_type()
            && (to.is_nullable(), to.metadata()) != (from.is_nullable(), from.metadata()))
    })
}
