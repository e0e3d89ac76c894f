//! A `WITH` query is run once for each mention, so one that draws at random has other rows in each.
//! <https://github.com/apache/datafusion/issues/10337>

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, LogicalPlan, SubqueryAlias};

use super::shared::{can_be_shared, run_once};
use super::volatile_calls::is_draw;
use super::walk::{has_node, has_part, is_call};

/// Whether two runs of `plan` may give other rows, whatever the order of those.
pub(super) fn is_unrepeatable(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| match node {
        LogicalPlan::Limit(limit) => !matches!(limit.input.as_ref(), LogicalPlan::Sort(_)),
        LogicalPlan::Extension(own) if own.node.name() == "sample_exact" => {
            own.node.expressions().len() < 2
        }
        _ => has_part(node, |part: &Expr| is_draw(part) || is_call(part, "fu_draw")),
    })
}

/// Every mention of a `WITH` query points to the same schema, until that is computed anew. Two
/// subqueries that are merely written alike do not.
pub(super) fn shared(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut mentions: HashMap<*const DFSchema, (usize, Arc<LogicalPlan>)> = HashMap::new();
    plan.apply_with_subqueries(|node| {
        let LogicalPlan::SubqueryAlias(alias) = node else {
            return Ok(TreeNodeRecursion::Continue);
        };
        let (count, _) = mentions
            .entry(Arc::as_ptr(&alias.schema))
            .or_insert_with(|| (0, Arc::clone(&alias.input)));
        *count += 1;
        Ok(if *count > 1 { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
    })?;
    mentions
        .retain(|_, (count, query)| *count > 1 && is_unrepeatable(query) && can_be_shared(query));
    match mentions.is_empty() {
        true => Ok(plan),
        false => replaced(plan, &mentions, &mut HashMap::new()),
    }
}

/// `done` has what stands for each of `mentions` that has been met.
fn replaced(
    plan: LogicalPlan,
    mentions: &HashMap<*const DFSchema, (usize, Arc<LogicalPlan>)>,
    done: &mut HashMap<*const DFSchema, Arc<LogicalPlan>>,
) -> Result<LogicalPlan> {
    let replace = |node: LogicalPlan| {
        let LogicalPlan::SubqueryAlias(alias) = &node else { return Ok(Transformed::no(node)) };
        let query = Arc::as_ptr(&alias.schema);
        if !mentions.contains_key(&query) {
            return Ok(Transformed::no(node));
        }
        if !done.contains_key(&query) {
            let rows = run_once(replaced(LogicalPlan::clone(&alias.input), mentions, done)?)?;
            done.insert(query, Arc::new(rows));
        }
        let alias = SubqueryAlias::try_new(Arc::clone(&done[&query]), alias.alias.clone())?;
        Ok(Transformed::new(LogicalPlan::SubqueryAlias(alias), true, TreeNodeRecursion::Jump))
    };
    plan.transform_down_with_subqueries(replace).data()
}
