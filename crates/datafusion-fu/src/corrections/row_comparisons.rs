//! `(a, b) < (1, 9)` and `x = ANY([1, NULL])` compare a struct and search a list, in which NULL is a
//! value like any other. So they are written out.

use datafusion::sql::sqlparser::ast::BinaryOperator::{
    self, And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or,
};
use datafusion::sql::sqlparser::ast::{Expr, UnaryOperator};

use super::walk::{Syntax, taken};

/// A longer list of rows would nest too deeply, and keeps the comparison of structs.
const MAX_ROWS: usize = 100;

pub(super) const SYNTAX: Syntax = Syntax::Expr(|expr| {
    let written_out = match expr {
        Expr::BinaryOp { left, op, right } => rows(left, op, right),
        Expr::InList { expr: row, list, negated } if list.len() <= MAX_ROWS => {
            let any = list
                .iter()
                .map(|other| rows(row, &Eq, other))
                .reduce(|a, b| Some(both(a?, Or, b?)))
                .flatten();
            any.map(|any| {
                if *negated {
                    Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(any) }
                } else {
                    any
                }
            })
        }
        Expr::AnyOp { left, compare_op: Eq, right, .. } => match right.as_mut() {
            Expr::Array(list) if !list.elem.is_empty() => Some(Expr::InList {
                expr: Box::new(taken(left)),
                list: std::mem::take(&mut list.elem),
                negated: false,
            }),
            _ => None,
        },
        _ => None,
    };
    if let Some(written_out) = written_out {
        *expr = Expr::Nested(Box::new(written_out));
    }
    Ok(())
});

fn both(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    let nested = |side| Box::new(Expr::Nested(Box::new(side)));
    Expr::Nested(Box::new(Expr::BinaryOp { left: nested(left), op, right: nested(right) }))
}

fn rows(left: &Expr, op: &BinaryOperator, right: &Expr) -> Option<Expr> {
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return None };
    let mut pairs =
        left.iter().zip(right).rev().filter(|_| {
            left.len() == right.len() && matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq)
        });
    let test = |(a, b): (&Expr, &Expr), op: &BinaryOperator| both(a.clone(), op.clone(), b.clone());
    let last = test(pairs.next()?, op);
    Some(pairs.fold(last, |rest, pair| match op {
        Eq => both(test(pair, op), And, rest),
        NotEq => both(test(pair, op), Or, rest),
        _ => both(
            test(pair, if matches!(op, Lt | LtEq) { &Lt } else { &Gt }),
            Or,
            both(test(pair, &Eq), And, rest),
        ),
    }))
}
