//! Distances and buckets of time.

use std::sync::Arc;

use chrono::{Datelike, Months, NaiveDate, NaiveTime};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric::mul;
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano, TimeUnit,
};
use datafusion::common::{Result, ScalarValue, exec_datafusion_err};

use super::intervals::{INTERVAL, intervals, is_interval};
use super::spec;
use super::times::{DAY, MICROSECONDS, SECOND, Zone, datetime, expect_time, is_time, microseconds};
use crate::common::kernels::{longs, reinterpreted};
use crate::udf::{Call, Constant, Row, Scalar};

pub(super) static ALL: [&Scalar; 5] = [
    &Scalar::new(
        spec(
            "date_diff",
            "date_diff('day', start, stop)",
            &[Constant("part"), Row("start"), Row("stop")],
            3..=3,
        ),
        |call| {
            let is_clock =
                |own: &DataType| matches!(own, DataType::Time32(_) | DataType::Time64(_));
            if !call.types()[1..].iter().all(is_clock) {
                expect_time(call, 1).and(expect_time(call, 2))?;
            }
            Ok(DataType::Int64)
        },
        date_diff,
    ),
    &Scalar::new(
        spec("last_day", "last_day(x)", &[Row("x")], 1..=1),
        |_| Ok(DataType::Date32),
        |_, dates| {
            let last = |days: i32| {
                let date = NaiveDate::from_epoch_days(days).ok_or_else(out_of_range)?;
                Ok(days + i32::from(date.num_days_in_month()) - date.day() as i32)
            };
            let dates = cast(&dates[0], &DataType::Date32)?;
            let dates = dates.as_primitive::<Date32Type>();
            Ok(Arc::new(
                dates.try_unary::<_, Date32Type, datafusion::common::DataFusionError>(last)?,
            ))
        },
    ),
    &Scalar::new(
        spec("epoch", "epoch(ts)", &[Row("x")], 1..=1),
        |call| call.expect(0, "a time or an interval", has_epoch).map(|()| DataType::Float64),
        epoch,
    ),
    &Scalar::new(
        spec("epoch_ms", "epoch_ms(ts)", &[Row("x")], 1..=1),
        |call| {
            call.expect(0, "a time, an interval or an integer", |own| {
                own.is_integer() || has_epoch(own)
            })?;
            Ok(if call.types()[0].is_integer() { MICROSECONDS } else { DataType::Int64 })
        },
        epoch_ms,
    ),
    &Scalar::new(
        spec(
            "time_bucket",
            "time_bucket(INTERVAL '15 minutes', ts)",
            &[Constant("width"), Row("x"), Constant("origin")],
            2..=3,
        ),
        |call| expect_time(call, 1).map(|()| bucket_type(&call.types()[1])),
        time_bucket,
    ),
];

fn out_of_range() -> datafusion::common::DataFusionError {
    exec_datafusion_err!("a date must lie within 262,000 years of ours; filter such rows out")
}

#[derive(Clone, Copy)]
enum Part {
    Months(i64),
    Week,
    Day,
    /// So many microseconds.
    Clock(i64),
}

const PARTS: [(&str, Part); 13] = [
    ("day", Part::Day),
    ("week", Part::Week),
    ("month", Part::Months(1)),
    ("quarter", Part::Months(3)),
    ("year", Part::Months(12)),
    ("decade", Part::Months(120)),
    ("century", Part::Months(1200)),
    ("millennium", Part::Months(12_000)),
    ("hour", Part::Clock(3600 * SECOND)),
    ("minute", Part::Clock(60 * SECOND)),
    ("second", Part::Clock(SECOND)),
    ("millisecond", Part::Clock(1000)),
    ("microsecond", Part::Clock(1)),
];

fn part(call: &Call) -> Result<Part> {
    let written = call.text(0)?.unwrap_or_default().to_lowercase();
    let name = match written.as_str() {
        "d" => "day",
        "w" => "week",
        "mon" | "mons" => "month",
        "y" | "yr" | "yrs" => "year",
        "h" | "hr" | "hrs" => "hour",
        "m" | "min" | "mins" => "minute",
        "s" | "sec" | "secs" | "epoch" => "second",
        "ms" | "msec" => "millisecond",
        "us" | "usec" => "microsecond",
        other => other.strip_suffix('s').unwrap_or(other),
    };
    PARTS
        .iter()
        .find(|(own, _)| *own == name)
        .map_or_else(|| call.choice(0, &PARTS), |own| Ok(own.1))
}

/// Since January of the year 0.
fn months(local: i64) -> Result<i64> {
    let time = datetime(local)?;
    Ok(i64::from(time.year()) * 12 + i64::from(time.month0()))
}

fn date_diff(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (part, types) = (part(call)?, &call.types()[1..]);
    let zones = [Zone::of(&types[0])?, Zone::of(&types[1])?];
    // A local time is taken to be in the zone of an instant beside it, so only the clocks count.
    let are_instants = types.iter().all(|own| matches!(own, DataType::Timestamp(_, Some(_))));
    let count = |time: i64, zone: &Zone| -> Result<i128> {
        let offset = zone.offset(time)?;
        let local = time.saturating_add(offset);
        Ok(i128::from(match part {
            Part::Months(count) => months(local)?.div_euclid(count),
            Part::Week | Part::Day => local.div_euclid(DAY),
            Part::Clock(unit) => {
                local - local.rem_euclid(unit) - if are_instants { offset } else { 0 }
            }
        }))
    };
    let per_result = match part {
        Part::Week => 7,
        Part::Clock(unit) => unit,
        _ => 1,
    };
    let between = |start, stop| -> Result<i64> {
        let distance = i64::try_from(count(stop, &zones[1])? - count(start, &zones[0])?);
        Ok(distance.map_err(|_| out_of_range())? / per_result)
    };
    let (starts, stops) = (microseconds(&arguments[1])?, microseconds(&arguments[2])?);
    let rows =
        starts.iter().zip(&stops).map(|(a, b)| a.zip(b).map(|(a, b)| between(a, b)).transpose());
    Ok(Arc::new(rows.collect::<Result<Int64Array>>()?))
}

fn has_epoch(own: &DataType) -> bool {
    is_time(own) || own.is_temporal()
}

/// In microseconds, with months of 30 days, and whole years of `year` hours.
fn length(own: IntervalMonthDayNano, year: i128) -> i128 {
    let (years, days) = (own.months / 12, i128::from(own.months % 12) * 30 + i128::from(own.days));
    (i128::from(years) * year + days * 24) * 3600 * i128::from(SECOND)
        + i128::from(own.nanoseconds / 1000)
}

fn epoch(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let seconds = |microseconds: f64| microseconds / SECOND as f64;
    let all: Float64Array = match call.types()[0] {
        DataType::Interval(_) => {
            intervals(&arguments[0])?.unary(|own| seconds(length(own, 8766) as f64))
        }
        _ => microseconds(&arguments[0])?.unary::<_, Float64Type>(|own| seconds(own as f64)),
    };
    Ok(Arc::new(all))
}

fn epoch_ms(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let rounded = |microseconds: i128| ((microseconds + 500 * microseconds.signum()) / 1000) as i64;
    let all: Int64Array = match &call.types()[0] {
        own if own.is_integer() => {
            return reinterpreted(
                &mul(&longs(&arguments[0])?, &Int64Array::new_scalar(1000))?,
                &MICROSECONDS,
            );
        }
        DataType::Interval(_) => intervals(&arguments[0])?.unary(|own| rounded(length(own, 8640))),
        _ => microseconds(&arguments[0])?.unary(|own| rounded(own.into())),
    };
    Ok(Arc::new(all))
}

fn bucket_type(own: &DataType) -> DataType {
    match own {
        DataType::Date32 | DataType::Date64 => DataType::Date32,
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        _ => MICROSECONDS,
    }
}

/// An interval, or text with a unit. Arrow would read a bare number as months.
fn interval_in(value: &ScalarValue) -> Option<IntervalMonthDayNano> {
    let has_unit =
        value.try_as_str().flatten().is_some_and(|text| text.ends_with(char::is_alphabetic));
    match value.cast_to(&INTERVAL).ok().filter(|_| has_unit || is_interval(&value.data_type()))? {
        ScalarValue::IntervalMonthDayNano(own) => own,
        _ => None,
    }
}

fn moved(time: i64, by: IntervalMonthDayNano, sign: i32) -> Result<i64> {
    let clock = (i128::from(by.days) * i128::from(DAY) + i128::from(by.nanoseconds / 1000))
        * i128::from(sign);
    let count = Months::new(by.months.unsigned_abs());
    let time = match by.months.signum() * sign {
        0 => Some(time),
        1 => datetime(time)?.checked_add_months(count).map(|own| own.and_utc().timestamp_micros()),
        _ => datetime(time)?.checked_sub_months(count).map(|own| own.and_utc().timestamp_micros()),
    };
    time.and_then(|time| (i128::from(time) + clock).try_into().ok()).ok_or_else(out_of_range)
}

fn time_bucket(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let rule = "be a positive interval of months, or one of days and less";
    let width = call.constant(0, rule, |value| {
        let own = interval_in(value)?;
        let clock = i64::try_from(length(IntervalMonthDayNano { months: 0, ..own }, 0)).ok()?;
        let months = i64::from(own.months);
        (months.min(clock) == 0 && months.max(clock) > 0).then_some((months, clock))
    })?;
    let (month_count, clock) = width.unwrap_or((1, 0));
    let shift = call.value(2).and_then(interval_in);
    let rule = "be an interval or a time, and for local buckets, x must be (x AT TIME ZONE z)";
    let origin = call.constant(2, rule, |value| match shift {
        Some(_) => Some(None),
        None => microseconds(&value.to_array().ok().filter(|own| is_time(own.data_type()))?)
            .ok()?
            .iter()
            .next()?
            .map(Some),
    })?;
    // Monday 2000-01-03, which also lies in the month that months start from.
    let (origin, shift) = (origin.flatten().unwrap_or(10_959 * DAY), shift.unwrap_or_default());
    let first_month = months(origin)?;
    let start = |time: i64| -> Result<i64> {
        let time = moved(time, shift, -1)?;
        let start = if month_count == 0 {
            time.checked_sub(origin).and_then(|since| time.checked_sub(since.rem_euclid(clock)))
        } else {
            let month = months(time)?;
            let month = month - (month - first_month).rem_euclid(month_count);
            let date = NaiveDate::from_ymd_opt(
                month.div_euclid(12) as i32,
                month.rem_euclid(12) as u32 + 1,
                1,
            );
            date.map(|date| date.and_time(NaiveTime::MIN).and_utc().timestamp_micros())
        };
        moved(start.ok_or_else(out_of_range)?, shift, 1)
    };
    let starts = microseconds(&arguments[1])?.try_unary::<_, Int64Type, _>(start)?;
    let result = bucket_type(&call.types()[1]);
    let starts: ArrayRef = match result {
        DataType::Date32 => {
            Arc::new(starts.unary::<_, Int32Type>(|own| own.div_euclid(DAY) as i32))
        }
        _ => Arc::new(starts),
    };
    reinterpreted(&starts, &result)
}
