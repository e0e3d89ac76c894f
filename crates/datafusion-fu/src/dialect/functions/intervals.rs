//! A number times an interval, and an interval divided by a number.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, IntervalMonthDayNanoArray};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::lit;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, DateTimeField, Value};

use super::spec;
use crate::common::kernels::{doubles, strict_cast, unpacked};
use crate::common::types::decoded;
use crate::corrections::walk::type_as_written;
use crate::dialect::nodes::{binary, call, nested};
use crate::udf::{Call, Constant, Row, Scalar};

pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const NANOS_PER_DAY: f64 = 86_400e9;

pub(super) fn is_interval(own: &DataType) -> bool {
    matches!(own, DataType::Interval(_) | DataType::Duration(_))
}

pub(super) fn intervals(array: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    Ok(strict_cast(&unpacked(array)?, &INTERVAL)?.as_primitive().clone())
}

pub(super) static SCALE: Scalar = Scalar::new(
    spec(
        "scale_interval",
        "n * INTERVAL '1 day'",
        &[Row("interval"), Row("number"), Constant("divides")],
        3..=3,
    ),
    |_| Ok(INTERVAL),
    scale,
);

fn scale(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let divides = call.value(2) == Some(&true.into());
    let (spans, numbers) = (intervals(&arguments[0])?, doubles(&arguments[1])?);
    let row = |(span, number): (Option<_>, Option<f64>)| {
        let Some((span, number)) = span.zip(number) else { return Ok(None) };
        let rule = "leave an interval of at most 2 billion months and days, and 292 years in smaller units";
        if divides && number == 0.0 {
            return datafusion::common::exec_err!(
                "an interval is divided by zero; divide by nullif(n, 0) to get NULL"
            );
        }
        scaled(span, number, divides)
            .map(Some)
            .ok_or_else(|| call.bad_row(1, rule, number, "use a smaller number"))
    };
    Ok(Arc::new(
        spans.iter().zip(&numbers).map(row).collect::<Result<IntervalMonthDayNanoArray>>()?,
    ))
}

/// As in PostgreSQL, a part of a month becomes days at 30 each, and a part of a day becomes time.
fn scaled(span: IntervalMonthDayNano, number: f64, divides: bool) -> Option<IntervalMonthDayNano> {
    let narrow = |value: f64| (value.abs() < 2_f64.powi(31)).then_some(value as i32);
    if !divides && number.fract() == 0.0 && number.abs() < 2_f64.powi(63) {
        let times = |value: i64| value.checked_mul(number as i64);
        let (months, days) = (times(span.months.into())?, times(span.days.into())?);
        return Some(IntervalMonthDayNano::new(
            months.try_into().ok()?,
            days.try_into().ok()?,
            times(span.nanoseconds)?,
        ));
    }
    let times = |value: f64| if divides { value / number } else { value * number };
    // So that a third of a month is ten days, and not a nanosecond less.
    let settled =
        |value: f64| if (value - value.round()).abs() < 1e-11 { value.round() } else { value };
    let months = settled(times(span.months.into()));
    let days = settled(times(span.days.into()) + months.fract() * 30.0);
    let nanoseconds = times(span.nanoseconds as f64) + days.fract() * NANOS_PER_DAY;
    let step = if span.nanoseconds % 1000 == 0 { 1000 } else { 1 };
    let steps =
        Some((nanoseconds / step as f64).round()).filter(|own| own.abs() < 2_f64.powi(63))?;
    Some(IntervalMonthDayNano::new(
        narrow(months)?,
        narrow(days)?,
        (steps as i64).checked_mul(step)?,
    ))
}

/// `INTERVAL (n) DAY` as a product. As in DuckDB, only seconds and less keep a fraction.
pub(super) fn of_count(own: &ast::Interval) -> Option<ast::Expr> {
    use DateTimeField::*;
    let unit = own.leading_field.as_ref().filter(|_| own.last_field.is_none())?;
    let is_literal = |value: &ast::Expr| matches!(value, ast::Expr::Value(own) if !matches!(own.value, Value::Placeholder(_)));
    let count = match own.value.as_ref() {
        ast::Expr::UnaryOp { expr, .. } if is_literal(expr) => return None,
        value if is_literal(value) => return None,
        value if matches!(unit, Second | Seconds | Millisecond | Milliseconds) => value.clone(),
        value => call("trunc", [value.clone()]),
    };
    let value = Box::new(ast::Expr::value(Value::Number("1".into(), false)));
    let one = ast::Expr::Interval(ast::Interval { value, ..own.clone() });
    Some(nested(binary(count, BinaryOperator::Multiply, one)))
}

#[derive(Debug)]
pub(in crate::dialect) struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let divides = expr.op == BinaryOperator::Divide;
        if !divides && expr.op != BinaryOperator::Multiply {
            return Ok(PlannerResult::Original(expr));
        }
        let [left, right] = [&expr.left, &expr.right]
            .map(|own| type_as_written(own, schema).unwrap_or(DataType::Null));
        let is_number = |own: &DataType| own.is_null() || decoded(own).is_numeric();
        let (span, number) = match () {
            () if is_interval(&left) && is_number(&right) => (expr.left, expr.right),
            () if !divides && is_number(&left) && is_interval(&right) => (expr.right, expr.left),
            () => return Ok(PlannerResult::Original(expr)),
        };
        Ok(PlannerResult::Planned(SCALE.udf().call(vec![span, number, lit(divides)])))
    }
}
