//! Between instants and local times.

use std::sync::Arc;

use chrono::{DateTime, Months, NaiveDateTime, TimeDelta};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, is_not_null, nullif};
use datafusion::arrow::datatypes::{
    DataType, Field, Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
};
use datafusion::common::{Result, exec_datafusion_err, internal_err, plan_err};
use datafusion::logical_expr::{ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF};

use crate::common::zones::{UTC, offset_of_instant, offset_of_local, zone_named};
use crate::udf::Internal;

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;

pub(in crate::corrections) fn udfs() -> [ScalarUDF; 4] {
    [at_time_zone_as_written(), at_time_zone(), to_instant(), add_interval()]
}

/// Moves each of `times` by the seconds that `shift` gives for its row and its whole second, and
/// by its nanoseconds. It gives NULL where `shift` does.
fn shifted(
    times: &ArrayRef,
    wanted: &DataType,
    mut shift: impl FnMut(usize, NaiveDateTime) -> Result<Option<(i64, i64)>>,
) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, _) = times.data_type() else {
        return internal_err!("no timestamps");
    };
    let per_second = 1000_i64.pow(*unit as u32);
    let too_far = || {
        exec_datafusion_err!(
            "a timestamp leaves the range of {wanted}; CAST it to TIMESTAMP(6) first"
        )
    };
    let counts = cast(times, &DataType::Int64)?;
    let moved = counts.as_primitive::<Int64Type>().iter().enumerate().map(|(row, count)| {
        let Some(count) = count else { return Ok(None) };
        let second =
            DateTime::from_timestamp(count.div_euclid(per_second), 0).ok_or_else(too_far)?;
        let Some((seconds, nanoseconds)) = shift(row, second.naive_utc())? else { return Ok(None) };
        let by = i128::from(seconds) * i128::from(per_second)
            + i128::from(nanoseconds / (NANOSECONDS_PER_SECOND / per_second));
        i64::try_from(i128::from(count) + by).map(Some).map_err(|_| too_far())
    });
    Ok(cast(&moved.collect::<Result<Int64Array>>()?, wanted)?)
}

fn strictly(values: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, wanted, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// `values` are local times in the zone of `wanted`, or text, which may name another offset.
fn instants(values: &ArrayRef, wanted: &DataType, is_lenient: bool) -> Result<ArrayRef> {
    let DataType::Timestamp(unit, Some(zone)) = wanted else { return internal_err!("no zone") };
    let (zone, naive) = (zone_named(zone)?, DataType::Timestamp(*unit, None));
    let parsed = values.data_type().is_string().then(|| cast(values, wanted)).transpose()?;
    let left = parsed
        .as_ref()
        .map_or(Ok(Arc::clone(values)), |parsed| nullif(values, &is_not_null(parsed)?))?;
    let local = if is_lenient { cast(&left, &naive)? } else { strictly(&left, &naive)? };
    let resolved =
        shifted(&local, wanted, |_, local| Ok(Some((-offset_of_local(&zone, local), 0))))?;
    parsed.map_or(Ok(Arc::clone(&resolved)), |parsed| {
        Ok(zip(&is_not_null(&parsed)?, &parsed, &resolved)?)
    })
}

/// `fu_to_instant(t, like, is_lenient)` is the cast of `t` to the type of `like`.
pub(super) fn to_instant() -> ScalarUDF {
    Internal::udf(
        "fu_to_instant",
        Some(3),
        // As nullable as the cast, since CREATE TABLE has taken its schema from that.
        |call| {
            let is_strict = call.scalar_arguments[2] == Some(&false.into());
            let is_nullable = call.arg_fields[0].is_nullable() || !is_strict;
            Ok(Field::new("", call.arg_fields[1].data_type().clone(), is_nullable))
        },
        |call| {
            let is_lenient = call.args[2].to_array(1)?.as_boolean().true_count() > 0;
            instants(&call.args[0].to_array(call.number_rows)?, call.return_type(), is_lenient)
        },
    )
}

/// `t AT TIME ZONE zone`: the local time of an instant, or the instant of a local time.
pub(super) fn at_time_zone() -> ScalarUDF {
    Internal::udf("fu_at_time_zone", Some(2), type_at_time_zone, run_at_time_zone)
}

fn at_time_zone_as_written() -> ScalarUDF {
    Internal::named_as_argument("fu_at_zone", Some(2), type_at_time_zone, run_at_time_zone)
}

fn type_at_time_zone(call: &ReturnFieldArgs) -> Result<Field> {
    let zone = call.scalar_arguments[1].and_then(|zone| zone.try_as_str().flatten());
    zone.map(zone_named).transpose()?;
    let zone = Some(zone.unwrap_or(UTC).into());
    let own = match (call.arg_fields[0].data_type(), call.arg_fields[1].data_type()) {
        (_, other) if !other.is_string() && !other.is_null() => {
            return plan_err!(
                "AT TIME ZONE: the zone must be text, got {other}; write it as in 'Europe/Berlin' or '+01:00'"
            );
        }
        (DataType::Timestamp(unit, Some(_)), _) => DataType::Timestamp(*unit, None),
        (DataType::Timestamp(unit, None), _) => DataType::Timestamp(*unit, zone),
        (DataType::Date32 | DataType::Date64, _) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone)
        }
        _ => DataType::Timestamp(TimeUnit::Nanosecond, zone),
    };
    Ok(Field::new("", own, true))
}

fn run_at_time_zone(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let (times, wanted) = (call.args[0].to_array(call.number_rows)?, call.return_type());
    let DataType::Timestamp(unit, zone) = wanted else { return internal_err!("no timestamps") };
    if times.data_type().is_string() && zone.as_deref() != Some(UTC) {
        return instants(&times, wanted, false);
    }
    let times =
        if zone.is_some() { strictly(&times, &DataType::Timestamp(*unit, None))? } else { times };
    let names = cast(&call.args[1].to_array(call.number_rows)?, &DataType::Utf8View)?;
    let (names, mut last) = (names.as_string_view(), None);
    shifted(&times, wanted, |row, time| {
        let Some(name) = names.is_valid(row).then(|| names.value(row)) else { return Ok(None) };
        let known = last
            .filter(|(other, _)| *other == name)
            .map_or_else(|| zone_named(name), |(_, zone)| Ok(zone))?;
        last = Some((name, known));
        Ok(Some((
            if zone.is_some() {
                -offset_of_local(&known, time)
            } else {
                offset_of_instant(&known, time)
            },
            0,
        )))
    })
}

/// `fu_add_interval(t, interval)` adds months and days to the local time, and the rest to the instant.
pub(super) fn add_interval() -> ScalarUDF {
    Internal::udf(
        "fu_add_interval",
        Some(2),
        |call| {
            let is_nullable = call.arg_fields.iter().any(|own| own.is_nullable());
            Ok(Field::new("", call.arg_fields[0].data_type().clone(), is_nullable))
        },
        |call| {
            let DataType::Timestamp(_, Some(zone)) = call.return_type() else {
                return internal_err!("no zone");
            };
            let intervals = strictly(
                &call.args[1].to_array(call.number_rows)?,
                &DataType::Interval(IntervalUnit::MonthDayNano),
            )?;
            let (intervals, zone) =
                (intervals.as_primitive::<IntervalMonthDayNanoType>(), zone_named(zone)?);
            shifted(
                &call.args[0].to_array(call.number_rows)?,
                call.return_type(),
                |row, instant| {
                    let Some(interval) = intervals.is_valid(row).then(|| intervals.value(row))
                    else {
                        return Ok(None);
                    };
                    if (interval.months, interval.days) == (0, 0) {
                        return Ok(Some((0, interval.nanoseconds)));
                    }
                    let (local, months) = (
                        instant + TimeDelta::seconds(offset_of_instant(&zone, instant)),
                        Months::new(interval.months.unsigned_abs()),
                    );
                    let later = if interval.months < 0 {
                        local.checked_sub_months(months)
                    } else {
                        local.checked_add_months(months)
                    };
                    let later = later.and_then(|later| {
                        later.checked_add_signed(TimeDelta::days(interval.days.into()))
                    });
                    let later = later.ok_or_else(|| {
                        exec_datafusion_err!("a timestamp plus an interval is out of range")
                    })?;
                    Ok(Some((
                        (later - instant).num_seconds() - offset_of_local(&zone, later),
                        interval.nanoseconds,
                    )))
                },
            )
        },
    )
}
