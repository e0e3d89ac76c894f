//! `random()` is moved and copied like any other expression. A filter on it runs below the grouping
//! or window that it was written above, `BETWEEN` draws twice, and `ORDER BY random()` draws anew at
//! each step of the sort, which favours small partitions.
//!
//! So each call becomes a column, computed once for each row of the node that has it.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, Statistics};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, JoinType, LogicalPlan, Volatility};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::projection::ProjectionExec;

use super::walk::{add_column, has_part, has_physical_part, over_wider_input};
use crate::exec::{Plan, statistics_of};
use crate::planner::rule::Rewritten;

/// A call such as `random()` or `uuid()`. The pack's own guard themselves.
pub(super) fn is_draw(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call)
        if call.args.is_empty() && call.func.signature().volatility == Volatility::Volatile && is_drawing(call.name()))
}

fn is_drawing(function: &str) -> bool {
    !function.starts_with("fu_") && !["input_file_name", "file_row_index"].contains(&function)
}

fn has_draw(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_draw(part))).unwrap_or(true)
}

/// Whether `expr` is planned as several copies of a part that draws.
fn copies_a_draw(expr: &Expr) -> bool {
    let copies = match expr {
        Expr::ScalarFunction(call) => ["coalesce", "nvl", "nvl2"].contains(&call.name()),
        other => matches!(
            other,
            Expr::Between(_) | Expr::InList(_) | Expr::InSubquery(_) | Expr::SetComparison(_)
        ),
    };
    copies && has_draw(expr)
}

pub(super) fn computed_once(node: LogicalPlan) -> Rewritten {
    let node = match node {
        _ if !has_part(&node, is_draw) => return Ok(Transformed::no(node)),
        LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Window(_) => node,
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)
            if has_part(&node, copies_a_draw) =>
        {
            node
        }
        LogicalPlan::Join(mut join) if join.join_type == JoinType::Inner => {
            let terms = join.filter.take().map(split_conjunction_owned).unwrap_or_default();
            let (drawn, steady): (Vec<_>, Vec<_>) = terms.into_iter().partition(has_draw);
            join.filter = conjunction(steady);
            let Some(test) = conjunction(drawn) else {
                return Ok(Transformed::no(LogicalPlan::Join(join)));
            };
            LogicalPlan::Filter(Filter::try_new(test, Arc::new(LogicalPlan::Join(join)))?)
        }
        _ => return Ok(Transformed::no(node)),
    };
    // The functions of one window node must go on having the same order.
    let (is_window, mut first) = (matches!(node, LogicalPlan::Window(_)), None);
    over_wider_input(node, |expr, input| {
        let mut drawn = |part: Expr| match is_draw(&part) {
            true => add_column(input, part).map(Transformed::yes),
            false => Ok(Transformed::no(part)),
        };
        expr.transform_down(|part| match part {
            Expr::WindowFunction(mut call) if is_window => {
                let keys = (call.params.partition_by.clone(), call.params.order_by.clone());
                let own = first.take().map_or_else(|| keys_once(keys, &mut drawn), Ok)?;
                (call.params.partition_by, call.params.order_by) = first.insert(own).clone();
                Ok(Transformed::yes(Expr::WindowFunction(call)))
            }
            other => drawn(other),
        })
    })
}

type Keys = (Vec<Expr>, Vec<datafusion::logical_expr::SortExpr>);

fn keys_once(
    (mut partition, mut order): Keys,
    drawn: &mut impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Keys> {
    for key in partition.iter_mut().chain(order.iter_mut().map(|key| &mut key.expr)) {
        *key = std::mem::take(key).transform_down(&mut *drawn)?.data;
    }
    Ok((partition, order))
}

/// A physical plan's filters and projections would be pushed into that column's, and draw again.
pub(super) fn barrier(plan: &Plan, _: &ConfigOptions) -> Result<Option<Arc<Statistics>>> {
    let is_draw = |call: &ScalarFunctionExpr| match call.args() {
        [] => call.is_volatile_node() && is_drawing(call.name()),
        [value] => call.name() == "fu_pinned" && collect_columns(value).is_empty(),
        _ => false,
    };
    let draws = plan.is::<ProjectionExec>()
        && has_physical_part(plan, |part| part.downcast_ref().is_some_and(is_draw))?;
    draws.then(|| statistics_of(plan)).transpose()
}
