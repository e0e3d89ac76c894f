//! The bounds of a column are taken for those of its cast, so `max(CAST(text AS BIGINT))` is the
//! number in the last text. <https://github.com/apache/datafusion/issues/25221>

use datafusion::common::tree_node::TreeNode;
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};

use super::guard::{Guard, PhysicalGuard};
use super::walk::has_physical_part;

/// No answer comes from statistics in a plan that casts.
pub(super) const GUARD: PhysicalGuard = Guard("aggregate_statistics", |plan, rule, config| {
    match plan.exists(|node| {
        has_physical_part(node, |part| part.is::<CastExpr>() || part.is::<TryCastExpr>())
    })? {
        true => Ok(plan),
        false => rule.optimize(plan, config),
    }
});
