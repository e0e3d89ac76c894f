//! Turns times of any type into integers, and says when two are more than a limit apart.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Decimal128Array, Float64Array, Int64Array};
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, TimeUnit, i256};
use datafusion::common::{
    Result, ScalarValue, exec_datafusion_err, exec_err, plan_datafusion_err, plan_err,
};
use itertools::Itertools;

use crate::common::canonical::canonical;
use crate::common::kernels::{native_values, normalized_keys};
use crate::common::types::decoded;
use crate::common::units;
use crate::common::units::nanos_per_tick;
use crate::udf::constant;

/// A time in its type's smallest unit. A float's tick is a number that sorts as the float does.
pub(super) type Tick = i128;

/// An amount of elapsed time, such as a session's gap.
#[derive(Debug, Clone, Copy)]
pub(super) enum Limit {
    Ticks(u128),
    Float(f64),
}

/// The type that times of `data_type` are compared in, or an error if they are no times.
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

impl Limit {
    /// `amount` is the value of `argument`.
    pub fn new(
        function: &str,
        argument: &str,
        time: &DataType,
        amount: &ScalarValue,
    ) -> Result<Self> {
        use DataType::*;
        let time = time_type(function, time)?;
        let nanos_per_tick = match time {
            Null if !amount.data_type().is_numeric() => Some(1),
            _ => nanos_per_tick(&time),
        };
        let got = constant::describe(amount);
        let limit = match (nanos_per_tick, &time) {
            (Some(unit), _) => {
                units::elapsed_nanos(amount).map(|n| Self::Ticks((n / unit).unsigned_abs()))
            }
            _ if !amount.is_null() && !amount.data_type().is_numeric() => {
                return plan_err!(
                    "{function}: a time that is a number ({time}) needs a number as its {argument}, got \
                     {got}; give the {argument} in the time's own unit, or convert the time with \
                     to_timestamp_seconds(ts) or to_timestamp_millis(ts)"
                );
            }
            (_, Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s)) => {
                units::scaled(amount, *s).map(Self::Ticks)
            }
            _ if time.is_floating() => units::float(amount).map(Self::Float),
            _ => units::scaled(amount, 0).map(Self::Ticks),
        };
        let valid = if nanos_per_tick.is_some() {
            "INTERVAL '10 minutes', '1h30m' or '30 days'"
        } else {
            "600"
        };
        let refuse = |problem| {
            plan_datafusion_err!(
                "{function}: {argument} must {problem}, got {got}; write one such as {valid}"
            )
        };
        limit.map_err(refuse)
    }

    /// The time from `earlier` to `later`.
    pub fn between(is_float: bool, earlier: Tick, later: Tick) -> Self {
        match is_float {
            true if earlier == later => Self::Float(0.0),
            true => Self::Float(float_of(later) - float_of(earlier)),
            false => Self::Ticks(later.abs_diff(earlier)),
        }
    }

    /// Whether `later` is more than this after `earlier`.
    #[inline]
    pub fn is_exceeded(self, earlier: Tick, later: Tick) -> bool {
        (later > earlier)
            & match self {
                Self::Ticks(limit) => later.wrapping_sub(earlier).cast_unsigned() > limit,
                Self::Float(limit) => {
                    let elapsed = float_of(later) - float_of(earlier);
                    elapsed > limit || elapsed.is_nan()
                }
            }
    }
}

/// A tick for each row. That of a NULL means nothing.
pub(super) fn ticks(function: &str, times: &ArrayRef) -> Result<Vec<Tick>> {
    fn widened<T: ArrowNativeType + Into<Tick>>(times: &dyn Array) -> Vec<Tick> {
        native_values::<T>(times).iter().map(|time| (*time).into()).collect()
    }
    let words = |times: &dyn Array| {
        normalized_keys(times, SortOptions::default()).into_iter().map(Tick::from).collect()
    };
    Ok(match times.data_type() {
        DataType::Decimal128(..) => widened::<i128>(times),
        DataType::Decimal256(..) => wide_decimals(function, times)?,
        float if float.is_floating() => words(&canonical(&cast(times, &DataType::Float64)?)?),
        other if other.primitive_width() == Some(8) && other != &DataType::UInt64 => {
            widened::<i64>(times)
        }
        // Words of integers are the integers plus a constant.
        _ => words(times),
    })
}

fn wide_decimals(function: &str, times: &dyn Array) -> Result<Vec<Tick>> {
    let narrow = |(row, time): (usize, &i256)| match time.to_i128() {
        None if times.is_valid(row) => exec_err!(
            "{function}: a decimal time can have at most 38 digits, got {time} units of its scale; \
             cast it to a smaller scale"
        ),
        time => Ok(time.unwrap_or_default()),
    };
    native_values::<i256>(times).iter().enumerate().map(narrow).collect()
}

/// The type of the time between two times.
pub(super) fn elapsed_type(time: &DataType) -> DataType {
    use DataType::*;
    match time {
        Timestamp(unit, _) => Duration(*unit),
        Date32 => Duration(TimeUnit::Second),
        Date64 => Duration(TimeUnit::Millisecond),
        Decimal32(_, s) | Decimal64(_, s) | Decimal128(_, s) | Decimal256(_, s) => {
            Decimal128(38, *s)
        }
        _ if time.is_floating() => Float64,
        _ => Int64,
    }
}

/// The time from the first of each pair to the second, in the [`elapsed_type`] of `time`.
pub(super) fn elapsed(
    function: &str,
    time: &DataType,
    pairs: &[Option<[Tick; 2]>],
) -> Result<ArrayRef> {
    let amounts =
        pairs.iter().map(|pair| pair.map(|[a, b]| Limit::between(time.is_floating(), a, b)));
    let (wanted, unit) = (elapsed_type(time), if *time == DataType::Date32 { 86_400 } else { 1 });
    let too_long = || {
        exec_datafusion_err!(
            "{function}: the time between two steps must fit {wanted}, got more; cast the time to a \
             coarser unit, or give within"
        )
    };
    let whole = |amount: Limit| match amount {
        Limit::Ticks(ticks) => i128::try_from(ticks * unit).map_err(|_| too_long()),
        Limit::Float(_) => Err(too_long()),
    };
    Ok(match wanted {
        DataType::Float64 => {
            let float =
                |amount| if let Some(Limit::Float(own)) = amount { Some(own) } else { None };
            Arc::new(amounts.map(float).collect::<Float64Array>())
        }
        DataType::Decimal128(..) => {
            let amounts: Decimal128Array =
                amounts.map(|own| own.map(whole).transpose()).try_collect()?;
            Arc::new(amounts.with_data_type(wanted))
        }
        _ => {
            let long = |amount| i64::try_from(whole(amount)?).map_err(|_| too_long());
            let amounts: Int64Array = amounts.map(|own| own.map(long).transpose()).try_collect()?;
            cast(&amounts, &wanted)?
        }
    })
}

fn float_of(tick: Tick) -> f64 {
    let word = tick as u64;
    f64::from_bits(if word >> 63 == 1 { word ^ (1 << 63) } else { !word })
}
