//! Reads constant amounts, such as a session's gap, exactly and in the unit of a column.

use datafusion::arrow::compute::kernels::cast_utils::parse_interval_month_day_nano;
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit, TimeUnit, i256};
use datafusion::common::ScalarValue;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// The length of the smallest unit of a date, time, timestamp or duration.
pub(crate) fn nanos_per_tick(data_type: &DataType) -> Option<i128> {
    use DataType::*;
    Some(match data_type {
        Date32 => NANOS_PER_DAY,
        Date64 => 1_000_000,
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        },
        _ => return None,
    })
}

/// What is wrong with an amount, worded to follow "it must".
pub(crate) type Problem = &'static str;

const NEEDS_UNIT: Problem = "be an interval, or text with a unit for each number";
const NEGATIVE: Problem = "not be negative";

/// An amount of time whose months and days follow a calendar.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Interval {
    pub months: i128,
    pub days: i128,
    pub nanos: i128,
}

impl Interval {
    fn add(&mut self, other: IntervalMonthDayNano) {
        self.months += i128::from(other.months);
        self.days += i128::from(other.days);
        self.nanos += i128::from(other.nanoseconds);
    }

    /// In nanoseconds, with days of 24 hours and months of average length.
    pub fn length(self) -> i128 {
        self.months * 2_629_746_000_000_000 + self.days * NANOS_PER_DAY + self.nanos
    }
}

/// An interval, a duration or text with units, in nanoseconds.
pub(crate) fn elapsed_nanos(amount: &ScalarValue) -> Result<i128, Problem> {
    match interval(amount)? {
        own if own.months != 0 => Err(NO_MONTHS),
        own if own.length() < 0 => Err(NEGATIVE),
        own => Ok(own.length()),
    }
}

/// An interval, a duration or text with units.
pub(crate) fn interval(amount: &ScalarValue) -> Result<Interval, Problem> {
    let mut whole = Interval::default();
    whole.nanos = match (amount, amount.try_as_str()) {
        (_, Some(Some(text))) => return parse_text(text),
        (ScalarValue::DurationSecond(Some(n)), _) => i128::from(*n) * 1_000_000_000,
        (ScalarValue::DurationMillisecond(Some(n)), _) => i128::from(*n) * 1_000_000,
        (ScalarValue::DurationMicrosecond(Some(n)), _) => i128::from(*n) * 1_000,
        (ScalarValue::DurationNanosecond(Some(n)), _) => i128::from(*n),
        _ if matches!(amount.data_type(), DataType::Interval(_)) => {
            match amount.cast_to(&DataType::Interval(IntervalUnit::MonthDayNano)) {
                Ok(ScalarValue::IntervalMonthDayNano(Some(interval))) => {
                    whole.add(interval);
                    return Ok(whole);
                }
                _ => return Err(NEEDS_UNIT),
            }
        }
        _ => return Err(NEEDS_UNIT),
    };
    Ok(whole)
}

const NO_MONTHS: Problem = "have a fixed length, which months and years do not";

/// Arrow parses each amount. It cannot be given the whole text, since it reads a bare number as
/// months and half a month as 15 days.
fn parse_text(text: &str) -> Result<Interval, Problem> {
    let mut rest = text.trim();
    if rest.starts_with('-') {
        return Err(NEGATIVE);
    }
    let mut whole = None::<Interval>;
    while !rest.is_empty() {
        let (amount, unit);
        (amount, rest) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        (unit, rest) = split_while(rest, char::is_alphabetic);
        let unit = match unit.to_lowercase().as_str() {
            "ns" | "nanosecond" | "nanoseconds" => "nanoseconds",
            "us" | "µs" | "microsecond" | "microseconds" => "microseconds",
            "ms" | "millisecond" | "milliseconds" => "milliseconds",
            "s" | "sec" | "secs" | "second" | "seconds" => "seconds",
            "m" | "min" | "mins" | "minute" | "minutes" => "minutes",
            "h" | "hr" | "hrs" | "hour" | "hours" => "hours",
            "d" | "day" | "days" => "days",
            "w" | "week" | "weeks" => "weeks",
            "mo" | "mon" | "mons" | "month" | "months" => "months",
            "y" | "yr" | "yrs" | "year" | "years" => "years",
            _ => return Err(NEEDS_UNIT),
        };
        if amount.is_empty() {
            return Err(NEEDS_UNIT);
        }
        if matches!(unit, "months" | "years") && amount.contains('.') {
            return Err(NO_MONTHS);
        }
        let part = parse_interval_month_day_nano(&format!("{amount} {unit}"))
            .map_err(|_| "have amounts that an interval can hold")?;
        whole.get_or_insert_default().add(part);
    }
    whole.ok_or(NEEDS_UNIT)
}

fn split_while(text: &str, test: impl Fn(char) -> bool) -> (&str, &str) {
    let (head, rest) = text.split_at(text.find(|c| !test(c)).unwrap_or(text.len()));
    (head, rest.trim_start())
}

const NOT_A_NUMBER: Problem = "be a finite number";

/// A number as a float.
pub(crate) fn float(amount: &ScalarValue) -> Result<f64, Problem> {
    match amount.cast_to(&DataType::Float64) {
        Ok(ScalarValue::Float64(Some(amount))) if amount < 0.0 => Err(NEGATIVE),
        Ok(ScalarValue::Float64(Some(amount))) if amount.is_finite() => Ok(amount + 0.0),
        _ => Err(NOT_A_NUMBER),
    }
}

/// A number in whole units of `10^-scale`, rounded down. A float counts as its shortest decimal
/// form, so that 0.3 is three whole tenths.
pub(crate) fn scaled(amount: &ScalarValue, scale: i8) -> Result<u128, Problem> {
    if float(amount)? == 0.0 {
        return Ok(0);
    }
    let digits = |unscaled: i256, scale: i8| (unscaled.to_string(), i32::from(scale));
    let (mut digits, own_scale) = match *amount {
        ScalarValue::Decimal32(Some(n), _, scale) => digits(n.into(), scale),
        ScalarValue::Decimal64(Some(n), _, scale) => digits(n.into(), scale),
        ScalarValue::Decimal128(Some(n), _, scale) => digits(i256::from_i128(n), scale),
        ScalarValue::Decimal256(Some(n), _, scale) => digits(n, scale),
        _ => {
            let text = amount.to_string();
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            (format!("{whole}{fraction}"), fraction.len() as i32)
        }
    };
    match i32::from(scale) - own_scale {
        more @ 0.. => digits.push_str(&"0".repeat(more as usize)),
        fewer => digits.truncate(digits.len().saturating_sub(fewer.unsigned_abs() as usize)),
    }
    // Only digits are left, so parsing fails only on more than any two values are apart.
    Ok(format!("0{digits}").parse().unwrap_or(u128::MAX))
}
