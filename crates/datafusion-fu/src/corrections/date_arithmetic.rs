//! An interval is cut to the unit of what it is added to, so `DATE + INTERVAL '6 hours'` is that date.
//! A minus before an interval reaches only its first field, and a frame of `RANGE 2 PRECEDING` over dates
//! is not one of days.

use datafusion::arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, WindowFrameBound, WindowFrameUnits, cast};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use super::walk::{Changed, Context, Syntax, replace, taken, type_as_written};

pub(super) const SYNTAX: Syntax = Syntax::Expr(|expr| {
    if let ast::Expr::UnaryOp { op: ast::UnaryOperator::Minus, expr: inner } = expr
        && matches!(**inner, ast::Expr::Interval(_))
    {
        **inner = ast::Expr::Nested(Box::new(taken(inner)));
    }
    Ok(())
});

pub(super) fn in_frames(mut expr: Expr, context: &Context) -> Changed {
    let Expr::WindowFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    let (order, frame) = (
        call.params.order_by.first().map(|key| context.type_of(&key.expr)),
        &mut call.params.window_frame,
    );
    let mut has_changed = false;
    for bound in [&mut frame.start_bound, &mut frame.end_bound]
        .into_iter()
        .filter(|_| frame.units == WindowFrameUnits::Range)
    {
        let (WindowFrameBound::Preceding(ScalarValue::Utf8(Some(size)))
        | WindowFrameBound::Following(ScalarValue::Utf8(Some(size)))) = bound
        else {
            continue;
        };
        match &order {
            _ if size.parse::<f64>().is_err() => {}
            Some(DataType::Date32 | DataType::Date64) => {
                (*size, has_changed) = (format!("{size} days"), true)
            }
            Some(DataType::Timestamp(..)) => {
                return plan_err!(
                    "RANGE over timestamps takes an interval, got {size}; write it as in INTERVAL '{size} hours'"
                );
            }
            _ => {}
        }
    }
    Ok(Transformed::new_transformed(expr, has_changed))
}

#[derive(Debug)]
pub(super) struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if matches!(expr.op, BinaryOperator::Plus | BinaryOperator::Minus) {
            widen(&mut expr.left, &expr.right, schema);
            widen(&mut expr.right, &expr.left, schema);
        }
        Ok(PlannerResult::Original(expr))
    }
}

/// Casts `time` to a type that can hold it once `interval` is added.
fn widen(time: &mut Expr, interval: &Expr, schema: &DFSchema) {
    if !matches!(
        type_as_written(interval, schema),
        Ok(DataType::Interval(IntervalUnit::DayTime | IntervalUnit::MonthDayNano))
    ) {
        return;
    }
    let nanoseconds = nanoseconds_in(interval);
    let (fits, zone) = match type_as_written(time, schema) {
        Ok(DataType::Date32 | DataType::Date64) => (nanoseconds == Some(0), None),
        Ok(DataType::Timestamp(unit, zone)) => {
            let step = 1000_i64.pow(TimeUnit::Nanosecond as u32 - unit as u32);
            (nanoseconds.map_or(step <= 1000, |own| own % step == 0), zone)
        }
        _ => return,
    };
    let unit = if nanoseconds.is_some_and(|own| own % 1000 != 0) {
        TimeUnit::Nanosecond
    } else {
        TimeUnit::Microsecond
    };
    if !fits {
        replace(time, |time| cast(time, DataType::Timestamp(unit, zone)));
    }
}

/// What a constant interval has besides months and days.
fn nanoseconds_in(interval: &Expr) -> Option<i64> {
    match interval {
        Expr::Negative(inner) => nanoseconds_in(inner),
        Expr::Cast(cast) => nanoseconds_in(&cast.expr),
        Expr::BinaryExpr(both) => nanoseconds_in(&both.left)?
            .checked_abs()?
            .checked_add(nanoseconds_in(&both.right)?.checked_abs()?),
        other => match other
            .as_literal()?
            .cast_to(&DataType::Interval(IntervalUnit::MonthDayNano))
            .ok()?
        {
            ScalarValue::IntervalMonthDayNano(value) => {
                Some(value.map_or(0, |value| value.nanoseconds))
            }
            _ => None,
        },
    }
}
