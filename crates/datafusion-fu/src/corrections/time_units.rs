//! A constant is cut to the unit of the column that it is compared with, and a time after 2262
//! overflows the nanoseconds in which literals and comparisons are counted.

use datafusion::arrow::array::{AsArray, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, ScalarUDF, lit};
use datafusion::sql::sqlparser::ast::{self, TypedString};

use super::walk::{Changed, Context, Syntax, binary, compared, is_call, is_constant};
use crate::common::zones::is_utc;
use crate::udf::Internal;

/// A literal that nanoseconds cannot hold is in microseconds.
pub(super) const SYNTAX: Syntax = Syntax::Expr(|expr| {
    let (data_type, value) = match expr {
        ast::Expr::TypedString(TypedString { data_type, value, .. }) => (data_type, &*value),
        ast::Expr::Cast { data_type, expr: inner, .. } => match &**inner {
            ast::Expr::Value(value) => (data_type, value),
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    if let ast::DataType::Timestamp(precision @ None, _) = data_type
        && value.clone().into_string().is_some_and(|text| is_distant(&text))
    {
        *precision = Some(6);
    }
    Ok(())
});

fn is_distant(text: &str) -> bool {
    let fits = |unit| ScalarValue::from(text).cast_to(&DataType::Timestamp(unit, None)).is_ok();
    !fits(TimeUnit::Nanosecond) && fits(TimeUnit::Microsecond)
}

/// How many nanoseconds one step of the type is.
fn step(data_type: &DataType) -> Option<i128> {
    match data_type {
        DataType::Date32 => Some(86_400_000_000_000),
        DataType::Timestamp(unit, _) => {
            Some(1000_i128.pow(TimeUnit::Nanosecond as u32 - *unit as u32))
        }
        _ => None,
    }
}

fn unhidden(expr: &Expr) -> &Expr {
    match expr {
        Expr::ScalarFunction(call) if is_call(expr, "fu_opaque") => &call.args[0],
        other => other,
    }
}

/// `time` without a cast that only makes its unit finer, and its type.
fn as_stored(time: &Expr, context: &Context) -> (Expr, DataType) {
    let own = context.type_of(time);
    let (Expr::Cast(cast), DataType::Timestamp(_, zone)) = (unhidden(time), &own) else {
        return (time.clone(), own);
    };
    if cast.expr.as_literal().and_then(|text| text.try_as_str().flatten()).is_some_and(is_distant) {
        let coarser = DataType::Timestamp(TimeUnit::Microsecond, zone.clone());
        return (datafusion::logical_expr::cast(*cast.expr.clone(), coarser.clone()), coarser);
    }
    let inner = context.type_of(&cast.expr);
    let is_same_count =
        matches!(inner, DataType::Timestamp(_, Some(_))) || zone.as_deref().is_none_or(is_utc);
    match is_same_count && step(&inner) >= step(&own) {
        true => as_stored(&cast.expr, context),
        false => (time.clone(), own),
    }
}

/// Rounds one side to the other's unit, in the direction that keeps the answer.
pub(super) fn exact(mut expr: Expr, context: &Context) -> Changed {
    let is_time = |side: &Expr| matches!(unhidden(side), Expr::Cast(cast) if matches!(cast.field.data_type(), DataType::Timestamp(..)));
    if !compared(&mut expr).iter().any(|side| is_time(side)) || expr.is_volatile() {
        return Ok(Transformed::no(expr));
    }
    let rounded = match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => rounded(left, *op, right, context),
        Expr::Between(between) => {
            let side = |op, bound: &Expr| {
                rounded(&between.expr, op, bound, context)
                    .unwrap_or_else(|| binary(*between.expr.clone(), op, bound.clone()))
            };
            let both = side(Operator::GtEq, &between.low).and(side(Operator::LtEq, &between.high));
            Some(if between.negated { !both } else { both })
        }
        _ => None,
    };
    Ok(rounded.map_or(Transformed::no(expr), Transformed::yes))
}

fn rounded(left: &Expr, operator: Operator, right: &Expr, context: &Context) -> Option<Expr> {
    let (left, right) = (as_stored(left, context), as_stored(right, context));
    let (left_step, right_step) = (step(&left.1)?, step(&right.1)?);
    let keeps_left = if is_constant(&left.0) == is_constant(&right.0) {
        left_step >= right_step
    } else {
        is_constant(&right.0)
    };
    let ((kept, unit), operator, (other, other_type)) =
        if keeps_left { (left, operator, right) } else { (right, operator.swap()?, left) };
    let (like, has_constant) = (lit(ScalarValue::try_from(&unit).ok()?), is_constant(&other));
    let bound = |is_up: bool| udf().call(vec![other.clone(), like.clone(), lit(is_up)]);
    let test = |operator, is_up| binary(kept.clone(), operator, bound(is_up));
    match operator {
        _ if unit == other_type => Some(binary(kept, operator, other)),
        Operator::Lt | Operator::GtEq => Some(test(operator, true)),
        Operator::LtEq | Operator::Gt => Some(test(operator, false)),
        // A join needs its `=`.
        Operator::Eq if has_constant => {
            Some(test(Operator::GtEq, true).and(test(Operator::LtEq, false)))
        }
        Operator::NotEq if has_constant => {
            Some(test(Operator::Lt, true).or(test(Operator::Gt, false)))
        }
        _ => None,
    }
}

/// `fu_round_time(t, like, is_up)` is the nearest value of the type of `like`, below `t` or above it.
pub(super) fn udf() -> ScalarUDF {
    Internal::udf(
        "fu_round_time",
        Some(3),
        |call| {
            Ok(Field::new(
                "",
                call.arg_fields[1].data_type().clone(),
                call.arg_fields[0].is_nullable(),
            ))
        },
        |call| {
            let (times, wanted) = (call.args[0].to_array(call.number_rows)?, call.return_type());
            let is_up = call.args[2].to_array(1)?.as_boolean().true_count() > 0;
            let (own, step) = step(times.data_type())
                .zip(step(wanted))
                .ok_or_else(|| internal_datafusion_err!("no times"))?;
            let most =
                if *wanted == DataType::Date32 { i32::MAX.into() } else { i128::from(i64::MAX) };
            let round = |count: i64| {
                (i128::from(count) * own + if is_up { step - 1 } else { 0 })
                    .div_euclid(step)
                    .clamp(-most, most) as i64
            };
            let counts: Int64Array =
                cast(&times, &DataType::Int64)?.as_primitive::<Int64Type>().unary(round);
            Ok(cast(&counts, wanted)?)
        },
    )
}
