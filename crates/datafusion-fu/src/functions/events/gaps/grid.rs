//! The times at which a series should have a row: an origin, plus a whole number of steps.

use chrono::{DateTime, Days, Months, NaiveTime};
use datafusion::arrow::compute::CastOptions;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use itertools::Itertools;

use super::NAME;
use crate::common::kernels::longs;
use crate::common::units::{self, Interval, nanos_per_tick};
use crate::functions::events::calendar::{Calendar, NANOS_PER_SECOND};
use crate::functions::events::job::Setup;
use crate::udf::constant;

#[derive(Debug, Clone, Copy)]
pub(super) struct Grid {
    /// A step's length in ticks, or its average if it follows the calendar.
    length: i64,
    by_calendar: Option<(Calendar, Interval)>,
    pub first: Option<i64>,
    pub last: Option<i64>,
}

impl Grid {
    pub fn new(setup: &Setup, time: &DataType) -> Result<Self> {
        let every = setup.required("every")?;
        let refuse = |rule: &str, example: &str| {
            let got = constant::describe(every);
            plan_datafusion_err!("{NAME}: every must {rule}, got {got}; write every => {example}")
        };
        let (length, by_calendar) = match Calendar::of(time)? {
            Some(calendar) => {
                let unit = if *time == DataType::Date64 {
                    86_400_000_000_000
                } else {
                    calendar.nanos_per_tick
                };
                let is_forward = |own: &Interval| {
                    own.months.min(own.days).min(own.nanos) >= 0 && own.length() > 0
                };
                if every
                    .try_as_str()
                    .flatten()
                    .is_some_and(|text| text.split(|c: char| !c.is_alphabetic()).contains(&"M"))
                {
                    return Err(refuse(
                        "not have the unit M, which may be minutes or months",
                        "'1 month'",
                    ));
                }
                let step = units::interval(every).ok().filter(is_forward).ok_or_else(|| {
                    let rule = "be an interval above zero, or text with a number and a unit from ns to years";
                    refuse(rule, "'15 minutes', '1 day' or '3 months'")
                })?;
                if step.nanos % unit != 0 {
                    return Err(refuse(
                        &format!("be a whole number of the units of {time}"),
                        "'1 day'",
                    ));
                }
                let is_fixed = step.months == 0 && (step.days == 0 || calendar.zone.is_none());
                (step.length() / calendar.nanos_per_tick, (!is_fixed).then_some((calendar, step)))
            }
            None if time.is_integer() => {
                let step = constant::at_least_one(NAME, "every", every);
                (
                    step.map_err(|_| {
                        refuse("be a whole number above zero, as the time is one", "1")
                    })?
                    .into(),
                    None,
                )
            }
            None => {
                return plan_err!(
                    "{NAME}: time must be a timestamp, a date or an integer, got {time}; scale it to \
                     whole units, and cast it to BIGINT"
                );
            }
        };
        let [first, last] = ["first", "last"]
            .map(|name| setup.constant(name).map(|value| end(name, value, time)).transpose());
        let length = length.try_into().map_err(|_| refuse(&format!("fit {time}"), "'1 day'"))?;
        Ok(Self { length, by_calendar, first: first?, last: last? })
    }

    /// The time `steps` steps after `origin`, unless it is out of range.
    #[inline]
    pub fn point(&self, origin: i64, steps: i64) -> Option<i64> {
        let Some((calendar, step)) = self.by_calendar.as_ref().filter(|_| steps > 0) else {
            return (i128::from(origin) + i128::from(steps) * i128::from(self.length))
                .try_into()
                .ok();
        };
        let times = |amount: i128| amount.checked_mul(steps.into());
        let mut local = calendar.local(origin)?;
        // A day whose midnight the clocks skip starts later, which the following days do not.
        let midnight = local.date().and_time(NaiveTime::MIN);
        if local != midnight && calendar.tick(midnight) == Some(origin) {
            local = midnight;
        }
        let local = local.checked_add_months(Months::new(times(step.months)?.try_into().ok()?))?;
        let local = local.checked_add_days(Days::new(times(step.days)?.try_into().ok()?))?;
        calendar
            .tick(local)?
            .checked_add(times(step.nanos / calendar.nanos_per_tick)?.try_into().ok()?)
    }

    /// SQL that puts a time `ts` on a grid of this step.
    pub fn binning(&self, time: &DataType) -> String {
        let length = self.length;
        match (self.by_calendar, nanos_per_tick(time)) {
            (Some((Calendar { zone: Some(_), .. }, step)), _) => {
                let units = [
                    (step.months % 12 == 0 && step.months > 0, "year"),
                    (step.months > 0, "month"),
                    (step.days % 7 == 0, "week"),
                ];
                let unit =
                    units.into_iter().find(|(fits, _)| *fits).map_or("day", |(_, unit)| unit);
                format!("date_trunc('{unit}', ts)")
            }
            (Some((_, step)), _) => format!("date_bin(INTERVAL '{} months', ts)", step.months),
            (None, Some(nanos)) => {
                let nanos = nanos * i128::from(length);
                let units = [(86_400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds")];
                let units = units.map(|(seconds, unit)| (seconds * NANOS_PER_SECOND, unit));
                let (size, unit) = units
                    .into_iter()
                    .find(|(size, _)| nanos % size == 0)
                    .unwrap_or((1, "nanoseconds"));
                format!("date_bin(INTERVAL '{} {unit}', ts)", nanos / size)
            }
            (None, None) => format!("ts / {length} * {length}"),
        }
    }

    /// Whether the clocks skip so much that this point is the next one too.
    pub fn is_skipped(&self, origin: i64, steps: i64) -> bool {
        self.by_calendar.is_some_and(|(calendar, _)| calendar.zone.is_some())
            && self.point(origin, steps) == self.point(origin, steps + 1)
    }

    /// The most steps from `origin` that do not pass `time`, which is no earlier.
    #[inline]
    pub fn steps_to(&self, origin: i64, time: i64) -> i64 {
        let mut steps =
            (time.abs_diff(origin) / self.length as u64).min(i64::MAX as u64 - 1) as i64;
        if self.by_calendar.is_some() && steps <= MAX_STEPS {
            let is_reached = |steps| self.point(origin, steps).is_some_and(|point| point <= time);
            while is_reached(steps + 1) {
                steps += 1;
            }
            while !is_reached(steps) {
                steps -= 1;
            }
        }
        steps
    }

    /// The step that `time` is on, given [`Self::steps_to`] it. A local time that occurs twice is
    /// on the grid both times.
    #[inline]
    pub fn step_at(&self, origin: i64, time: i64, steps: i64) -> Option<i64> {
        if self.point(origin, steps) == Some(time) {
            return Some(steps);
        }
        let (calendar, _) = self.by_calendar?;
        (calendar.local(time)? == calendar.local(self.point(origin, steps + 1)?)?)
            .then_some(steps + 1)
    }
}

/// Of one key's grid.
pub(super) const MAX_STEPS: i64 = 100_000_000;

/// `first` or `last`, in ticks.
fn end(name: &str, value: &ScalarValue, time: &DataType) -> Result<i64> {
    let strictly = |value: &ScalarValue, to: &DataType| {
        value.cast_to_with_options(to, &CastOptions { safe: false, ..CastOptions::default() }).ok()
    };
    let given = value.data_type();
    let is_alike = match time.is_integer() {
        true => given.is_integer(),
        false => given.is_string() || given.is_temporal(),
    };
    // A cast would drop the time of day, or a part of a second, and so move the grid.
    let is_exact = |own: &ScalarValue| {
        let zone = if let DataType::Timestamp(_, zone) = time { zone.clone() } else { None };
        let fine = DataType::Timestamp(TimeUnit::Microsecond, zone);
        time.is_integer() || name == "last" || strictly(own, &fine) == strictly(value, &fine)
    };
    // A cast refuses a local time that the clocks skip or repeat.
    let by_calendar = || {
        let local = strictly(value, &DataType::Timestamp(TimeUnit::Microsecond, None))
            .filter(|_| is_alike)?;
        let ScalarValue::TimestampMicrosecond(Some(micros), _) = local else { return None };
        let calendar = Calendar::of(time).ok()?.filter(|own| own.zone.is_some())?;
        calendar.tick(DateTime::from_timestamp_micros(micros)?.naive_utc())
    };
    let cast = strictly(value, time);
    if let Some(tick) = cast.is_none().then(by_calendar).flatten() {
        return Ok(tick);
    }
    match cast.filter(|own| is_alike && !own.is_null() && is_exact(own)) {
        Some(own) => Ok(longs(&own.to_array()?)?.value(0)),
        None => plan_err!(
            "{NAME}: {name} must be a value of the time's type, {time}, got {}; write {name} => {}",
            constant::describe(value),
            if time.is_integer() { "1" } else { "'2024-03-01'" }
        ),
    }
}
