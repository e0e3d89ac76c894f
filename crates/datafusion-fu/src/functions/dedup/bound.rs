//! How large a row's number can be and still pass a test.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast};

#[derive(Clone, Copy)]
pub(super) struct UpperBound {
    pub n: u64,
    /// Whether every number up to `n` passes, so that the test has nothing left to do.
    pub is_whole_test: bool,
}

pub(super) fn upper_bound(test: &Expr, number: &Expr) -> Option<UpperBound> {
    let part = |test| upper_bound(test, number).map(|bound| bound.n);
    let n = match test {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            part(left).into_iter().chain(part(right)).min()?
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            part(left)?.max(part(right)?)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            return compared(left, *op, right, number)
                .or_else(|| compared(right, op.swap()?, left, number));
        }
        Expr::InList(test) if !test.negated => {
            let items = test
                .list
                .iter()
                .filter(|item| !item.as_literal().is_some_and(ScalarValue::is_null));
            let mut bounds = items.map(|item| compared(&test.expr, Operator::Eq, item, number));
            bounds.try_fold(0, |n, bound| Some(bound?.n.max(n)))?
        }
        _ => return None,
    };
    Some(UpperBound { n, is_whole_test: false })
}

fn compared(value: &Expr, op: Operator, limit: &Expr, number: &Expr) -> Option<UpperBound> {
    let limit = limit.as_literal().filter(|limit| limit.data_type().is_numeric())?;
    let Ok(ScalarValue::Float64(Some(limit))) = limit.cast_to(&DataType::Float64) else {
        return None;
    };
    // Only a test of the number itself has a whole limit, which no rounding has touched.
    let is_exact = value == number;
    let n = match op {
        _ if !is_number(value, number) || !limit.is_finite() => return None,
        Operator::Lt if is_exact => (limit as u64).saturating_sub(1),
        Operator::Lt | Operator::LtEq | Operator::Eq | Operator::IsNotDistinctFrom => limit as u64,
        _ => return None,
    };
    let is_range = matches!(op, Operator::Lt | Operator::LtEq) || n == 1;
    Some(UpperBound { n, is_whole_test: is_exact && is_range })
}

/// Whether `value` is `number`, or a cast that leaves small numbers as they are.
fn is_number(value: &Expr, number: &Expr) -> bool {
    use DataType::{Decimal128, Float32, Float64};
    match value {
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            let to = field.data_type();
            (to.is_integer() || matches!(to, Float32 | Float64 | Decimal128(_, 0..)))
                && is_number(expr, number)
        }
        _ => value == number,
    }
}
