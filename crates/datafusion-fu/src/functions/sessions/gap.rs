//! Turns times of any type into integers, and says when two are more than the gap apart.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, FieldRef, i256};
use datafusion::common::{Result, ScalarValue, exec_err, plan_datafusion_err, plan_err};
use datafusion::physical_expr::PhysicalExpr;

use crate::common::canonical::canonical;
use crate::common::kernels::{native_values, normalized_keys};
use crate::common::types::decoded;
use crate::common::units;
use crate::common::units::nanos_per_tick;
use crate::udf::constant;

/// A time in its type's smallest unit. A float's tick is a number that sorts as the float does.
pub(super) type Tick = i128;

pub(super) const GAP_EXAMPLE: &str = "gap => INTERVAL '10 minutes'";

#[derive(Debug, Clone, Copy)]
enum Limit {
    Ticks(u128),
    Float(f64),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Gap {
    function: &'static str,
    limit: Limit,
}

/// The type that times of `data_type` are cut in, or an error if they are no times.
pub(super) fn time_type(function: &str, data_type: &DataType) -> Result<DataType> {
    use DataType::*;
    let data_type = decoded(data_type);
    match data_type {
        Timestamp(..) | Date32 | Date64 | Null => Ok(data_type.clone()),
        _ if data_type.is_numeric() => Ok(data_type.clone()),
        _ if data_type.is_string() => plan_err!(
            "{function}: time must be a timestamp, a date or a number, got text ({data_type}); \
             write CAST(ts AS TIMESTAMP), or to_timestamp(ts, format)"
        ),
        _ => plan_err!(
            "{function}: time must be a timestamp, a date or a number, got {data_type}; cast it to one"
        ),
    }
}

impl Gap {
    pub fn new(function: &'static str, time: &DataType, gap: &ScalarValue) -> Result<Self> {
        use DataType::*;
        let time = time_type(function, time)?;
        let nanos_per_tick = match time {
            Null if !gap.data_type().is_numeric() => Some(1),
            _ => nanos_per_tick(&time),
        };
        let got = constant::describe(gap);
        let limit = match (nanos_per_tick, &time) {
            (Some(unit), _) => {
                units::elapsed_nanos(gap).map(|n| Limit::Ticks((n / unit).unsigned_abs()))
            }
            _ if !gap.is_null() && !gap.data_type().is_numeric() => {
                return plan_err!(
                    "{function}: a time that is a number ({time}) needs a number as its gap, got \
                     {got}; give the gap in the time's own unit, or convert the time with \
                     to_timestamp_seconds(ts) or to_timestamp_millis(ts)"
                );
            }
            (_, Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s)) => {
                units::scaled(gap, *s).map(Limit::Ticks)
            }
            _ if time.is_floating() => units::float(gap).map(Limit::Float),
            _ => units::scaled(gap, 0).map(Limit::Ticks),
        };
        let valid = if nanos_per_tick.is_some() {
            "INTERVAL '10 minutes', '1h30m' or '30 days'"
        } else {
            "600"
        };
        let refuse = |problem| {
            plan_datafusion_err!(
                "{function}: gap must {problem}, got {got}; write a gap such as {valid}"
            )
        };
        Ok(Self { function, limit: limit.map_err(refuse)? })
    }

    /// From the arguments `(time, gap)` of a call.
    pub fn of_call(
        function: &'static str,
        fields: &[FieldRef],
        exprs: &[Arc<dyn PhysicalExpr>],
    ) -> Result<Self> {
        let example = format!("{function}(ts, INTERVAL '10 minutes')");
        let gap = constant::physical(function, "gap", &exprs[1], &example)?;
        Self::new(function, fields[0].data_type(), &gap)
    }

    /// A tick for each row. That of a NULL means nothing.
    pub fn ticks(&self, times: &ArrayRef) -> Result<Vec<Tick>> {
        fn widened<T: ArrowNativeType + Into<Tick>>(times: &dyn Array) -> Vec<Tick> {
            native_values::<T>(times).iter().map(|time| (*time).into()).collect()
        }
        let words = |times: &dyn Array| {
            normalized_keys(times, SortOptions::default()).into_iter().map(Tick::from).collect()
        };
        Ok(match times.data_type() {
            DataType::Decimal128(..) => widened::<i128>(times),
            DataType::Decimal256(..) => self.wide_decimals(times)?,
            float if float.is_floating() => words(&canonical(&cast(times, &DataType::Float64)?)?),
            other if other.primitive_width() == Some(8) && other != &DataType::UInt64 => {
                widened::<i64>(times)
            }
            // Words of integers are the integers plus a constant.
            _ => words(times),
        })
    }

    fn wide_decimals(&self, times: &dyn Array) -> Result<Vec<Tick>> {
        let narrow = |(row, time): (usize, &i256)| match time.to_i128() {
            None if times.is_valid(row) => exec_err!(
                "{}: a decimal time can have at most 38 digits, got {time} units of its scale; \
                 cast it to a smaller scale",
                self.function
            ),
            time => Ok(time.unwrap_or_default()),
        };
        native_values::<i256>(times).iter().enumerate().map(narrow).collect()
    }

    /// Whether an event at `next` starts a new session after one at `previous`.
    #[inline]
    pub fn splits(&self, previous: Tick, next: Tick) -> bool {
        next > previous
            && match self.limit {
                Limit::Ticks(gap) => next.abs_diff(previous) > gap,
                Limit::Float(gap) => {
                    let elapsed = float_of(next) - float_of(previous);
                    elapsed > gap || elapsed.is_nan()
                }
            }
    }
}

fn float_of(tick: Tick) -> f64 {
    let word = tick as u64;
    f64::from_bits(if word >> 63 == 1 { word ^ (1 << 63) } else { !word })
}
