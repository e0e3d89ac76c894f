//! `a IS DISTINCT FROM b AND c` is parsed as `a IS DISTINCT FROM (b AND c)`.
//! <https://github.com/apache/datafusion/issues/23692>
//!
//! Parentheses are nodes of their own, so an operator that lies directly below a tighter one was
//! swallowed, and is rotated back up.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};

use super::walk::{Syntax, taken};

pub(super) const SYNTAX: Syntax = Syntax::Expr(|expr| {
    rotate(expr);
    Ok(())
});

/// How tightly the operator binds, if it is one of those that can be mixed up.
fn precedence(expr: &Expr) -> Option<u8> {
    match expr {
        Expr::BinaryOp { op: BinaryOperator::Or, .. } => Some(0),
        Expr::BinaryOp { op: BinaryOperator::And, .. } => Some(1),
        Expr::UnaryOp { op: UnaryOperator::Not, .. } => Some(2),
        Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => Some(3),
        _ => None,
    }
}

fn last_operand(expr: &mut Expr) -> Option<&mut Expr> {
    match expr {
        Expr::BinaryOp { right: last, .. }
        | Expr::UnaryOp { expr: last, .. }
        | Expr::IsDistinctFrom(_, last)
        | Expr::IsNotDistinctFrom(_, last) => Some(last),
        _ => None,
    }
}

#[recursive::recursive]
fn rotate(expr: &mut Expr) {
    let Some((own, last)) = precedence(expr).zip(last_operand(expr)) else { return };
    if !matches!(last, Expr::BinaryOp { .. }) || precedence(last).is_none_or(|other| other >= own) {
        return;
    }
    let mut looser = taken(last);
    if let Expr::BinaryOp { left, .. } = &mut looser {
        *last = taken(left);
        rotate(expr);
        **left = taken(expr);
    }
    *expr = looser;
}
