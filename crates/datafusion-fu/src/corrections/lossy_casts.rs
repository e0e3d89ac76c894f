//! A cast in a comparison is moved to the constant even where it changes values, so
//! `CAST(price AS INT) = 1` misses 1.20, a time is cut to the column's unit, and the NULLs of a `TRY_CAST`
//! are lost. A cast to a time of day is also taken to keep the order of timestamps.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Cast, Expr, TryCast};

use super::walk::{Changed, Context, is_constant, opaque};

pub(super) fn hidden(expr: Expr, context: &Context) -> Changed {
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) =
        &expr
    else {
        return Ok(Transformed::no(expr));
    };
    let (from, to, may_fail) =
        (context.type_of(value), field.data_type(), matches!(expr, Expr::TryCast(_)));
    let is_exact = |own: &DataType| own.is_integer() || own.is_decimal();
    let is_unsound = match (&from, to) {
        _ if from == *to => false,
        _ if may_fail => true,
        _ if is_exact(&from) && is_exact(to) => scale(to) < scale(&from),
        (DataType::Timestamp(own, _), DataType::Timestamp(other, _)) => own != other,
        (DataType::Timestamp(..), DataType::Time32(_) | DataType::Time64(_))
        | (DataType::Date32 | DataType::Date64, DataType::Timestamp(..)) => true,
        _ => from.is_temporal() != to.is_temporal() && (is_exact(&from) || is_exact(to)),
    };
    Ok(if is_unsound && !is_constant(value) {
        Transformed::yes(opaque().call(vec![expr]))
    } else {
        Transformed::no(expr)
    })
}

fn scale(number: &DataType) -> i8 {
    use DataType::*;
    match number {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            *scale
        }
        _ => 0,
    }
}
