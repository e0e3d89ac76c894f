//! The built-in nodes that an operator replaces, cut off from their rows.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;

use super::PortableExec;
use crate::exec::{Plan, unwrapped};

type Nodes = HashSet<*const ()>;

fn address(node: &Plan) -> *const () {
    Arc::as_ptr(node).cast()
}

pub(crate) fn recipe(replaced: &Plan, operator: &Plan) -> Result<Plan> {
    let mut kept = Nodes::new();
    operator.apply(|node| {
        kept.insert(address(node));
        Ok(TreeNodeRecursion::Continue)
    })?;
    cut(replaced, &kept)
}

/// `kept` are the nodes that are still there below the operator.
#[recursive::recursive]
fn cut(node: &Plan, kept: &Nodes) -> Result<Plan> {
    let node = unwrapped(node);
    let empty = |node: &Plan| Arc::new(EmptyExec::new(node.schema())) as Plan;
    // Matchers look for markers in these.
    let is_seen = node.is::<ProjectionExec>() || node.is::<FilterExec>() || node.is::<UnionExec>();
    if let Some(ours) = node.downcast_ref::<PortableExec>() {
        return Ok(Arc::new(ours.over(ours.inputs.iter().map(empty).collect())));
    }
    if kept.contains(&address(node)) && !is_seen {
        return Ok(empty(node));
    }
    Ok(Arc::clone(node).map_children(|child| cut(&child, kept).map(Transformed::yes))?.data)
}
