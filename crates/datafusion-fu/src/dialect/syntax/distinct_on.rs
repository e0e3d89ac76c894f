//! `DISTINCT ON (k) ... ORDER BY ts` keeps each key's first row in that order, and then sorts by it.

use datafusion::common::{Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, OrderByExpr, OrderByKind, Query, SelectItem, SetExpr, WindowType,
};

use crate::corrections::walk::template;

pub(super) fn in_any_order(query: &mut Query) -> Result<()> {
    let (SetExpr::Select(select), Some(OrderByKind::Expressions(order))) =
        (query.body.as_mut(), query.order_by.as_ref().map(|order| &order.kind))
    else {
        return Ok(());
    };
    let Some(Distinct::On(keys)) = &select.distinct else { return Ok(()) };
    let resolved = |expr: &Expr| at_position(expr, &select.projection);
    let keys = keys.iter().map(resolved).collect::<Option<Vec<_>>>();
    let sorted =
        |own: &OrderByExpr| Some(OrderByExpr { expr: resolved(&own.expr)?, ..own.clone() });
    let (Some(keys), Some(order)) = (keys, order.iter().map(sorted).collect::<Option<Vec<_>>>())
    else {
        return Ok(());
    };
    let is_same = |(key, sort): (&Expr, &OrderByExpr)| {
        key.to_string().eq_ignore_ascii_case(&sort.expr.to_string())
    };
    // DataFusion takes an order that starts with the keys.
    if keys.len() <= order.len() && keys.iter().zip(&order).all(is_same) {
        return Ok(());
    }
    if select.qualify.is_some() {
        return plan_err!(
            "beside QUALIFY, the ORDER BY of DISTINCT ON must start with its keys; put them first"
        );
    }
    let mut is_first = template("row_number() OVER () = 1")?.parse_expr()?;
    if let Expr::BinaryOp { left, .. } = &mut is_first
        && let Expr::Function(number) = left.as_mut()
        && let Some(WindowType::WindowSpec(window)) = &mut number.over
    {
        (window.partition_by, window.order_by) = (keys, order);
    }
    (select.distinct, select.qualify) = (None, Some(is_first));
    Ok(())
}

/// The item that a number stands for, or any other `expr` itself. `None` if a `*` hides which.
fn at_position(expr: &Expr, items: &[SelectItem]) -> Option<Expr> {
    let position = matches!(expr, Expr::Value(_)).then(|| expr.to_string().parse::<usize>().ok());
    let Some(position) = position.flatten() else { return Some(expr.clone()) };
    let value = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) => Some(expr.clone()),
        SelectItem::ExprWithAlias { alias, .. } => Some(Expr::Identifier(alias.clone())),
        _ => None,
    };
    items.get(..position)?.iter().map(value).collect::<Option<Vec<_>>>()?.pop()
}
