//! Two `IN` lists on one value are combined into `true` or `false`, which is wrong where the value is
//! NULL. <https://github.com/apache/datafusion/issues/24246> An item with a `CASE` can be taken for a
//! constant.

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use itertools::Itertools;

use super::walk::{Changed, Context, opaque};

/// A list with a computed item becomes one comparison for each item.
pub(super) fn written_out(expr: Expr, _: &Context) -> Changed {
    let is_computed = |item: &Expr| item.any_column_refs() && item.try_as_col().is_none();
    Ok(match expr {
        Expr::InList(InList { expr, list, negated }) if list.iter().any(is_computed) => {
            let test = list
                .into_iter()
                .map(|item| Expr::clone(&expr).eq(item))
                .tree_reduce(Expr::or)
                .unwrap_or(lit(false));
            Transformed::yes(if negated { !test } else { test })
        }
        other => Transformed::no(other),
    })
}

/// Hides each list on the right of `AND` or `OR` whose value has a list on the left too.
pub(super) fn kept_apart(mut expr: Expr, _: &Context) -> Changed {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) = &mut expr
    else {
        return Ok(Transformed::no(expr));
    };
    let mut has_changed = false;
    for list in lists(right) {
        if lists(left).iter().any(|other| value(other) == value(list)) {
            (*list, has_changed) = (opaque().call(vec![std::mem::take(list)]), true);
        }
    }
    Ok(Transformed::new_transformed(expr, has_changed))
}

fn value(list: &Expr) -> Option<&Expr> {
    let Expr::InList(list) = list else { return None };
    std::iter::successors(Some(&*list.expr), |value| {
        if let Expr::Cast(cast) = value { Some(&cast.expr) } else { None }
    })
    .last()
}

#[recursive::recursive]
fn lists(test: &mut Expr) -> Vec<&mut Expr> {
    match test {
        Expr::InList(_) => vec![test],
        Expr::Not(inner) => lists(inner),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }) => {
            let mut all = lists(left);
            all.extend(lists(right));
            all
        }
        _ => Vec::new(),
    }
}
