//! Numbers the calendar's periods, so that neighbours differ by one.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};

use super::NAME;
use crate::functions::events::calendar::{Calendar, NANOS_PER_SECOND, SECONDS_PER_DAY};
use crate::functions::events::job::Setup;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Period {
    Hour,
    Day,
    Week,
    Months(i64),
}

const PERIODS: [(&str, Period); 6] = [
    ("week", Period::Week),
    ("hour", Period::Hour),
    ("day", Period::Day),
    ("month", Period::Months(1)),
    ("quarter", Period::Months(3)),
    ("year", Period::Months(12)),
];
const SECONDS_PER_HOUR: i64 = 3600;
/// Day 0 was a Thursday.
const DAYS_SINCE_MONDAY: i64 = 3;
const REMEMBERED_DAYS: usize = 1024;

#[derive(Debug, Clone)]
pub(super) struct Periods {
    period: Period,
    calendar: Calendar,
    /// Some days of UTC, each with the zone's offset if that holds all day.
    offsets: Vec<(i64, Option<i64>)>,
}

fn out_of_range() -> DataFusionError {
    exec_datafusion_err!(
        "{NAME}: a time and the start of its period must fit the calendar and the time's type, got \
         one that does not; filter it out, or cast the time to TIMESTAMP(6)"
    )
}

impl Periods {
    /// For times of this type, in its zone.
    pub fn new(setup: &Setup, time: &DataType) -> Result<Self> {
        let period = setup.choice("period", &PERIODS)?;
        let Some(calendar) = Calendar::of(time)? else {
            return plan_err!(
                "{NAME}: time must be a timestamp or a date, got {time}; convert it with \
                 to_timestamp_seconds(ts) or to_timestamp_millis(ts)"
            );
        };
        if period == Period::Hour && !matches!(time, DataType::Timestamp(..)) {
            return plan_err!(
                "{NAME}: period 'hour' needs a timestamp, got {time}; write period => 'day'"
            );
        }
        let remembered = if calendar.zone.is_some() { REMEMBERED_DAYS } else { 0 };
        Ok(Self { period, calendar, offsets: vec![(i64::MIN, None); remembered] })
    }

    /// The period of each of `times`.
    pub fn numbers(&mut self, times: &[i64]) -> Result<Vec<i64>> {
        let mut all = times.to_vec();
        // Each divisor is a constant, which spares a division for each row.
        fn divide<const BY: i64>(all: &mut [i64], after: i64) {
            for own in all {
                // Rounds down, in fewer steps than `div_euclid`.
                let sign = (*own + after) >> 63;
                *own = (((*own + after) ^ sign) as u64 / BY as u64) as i64 ^ sign;
            }
        }
        match self.calendar.nanos_per_tick {
            1 => divide::<1_000_000_000>(&mut all, 0),
            1_000 => divide::<1_000_000>(&mut all, 0),
            1_000_000 => divide::<1_000>(&mut all, 0),
            nanos => all.iter_mut().for_each(|own| *own *= (nanos / NANOS_PER_SECOND) as i64),
        }
        if self.calendar.zone.is_some() {
            for second in &mut all {
                let offset = self.offset_at(*second).ok_or_else(out_of_range)?;
                // An hour that the clocks repeat is two periods.
                *second +=
                    if self.period == Period::Hour { offset % SECONDS_PER_HOUR } else { offset };
            }
        }
        if self.period == Period::Hour {
            divide::<SECONDS_PER_HOUR>(&mut all, 0);
            return Ok(all);
        }
        divide::<SECONDS_PER_DAY>(&mut all, 0);
        match self.period {
            Period::Week => divide::<7>(&mut all, DAYS_SINCE_MONDAY),
            Period::Months(months) => {
                for own in &mut all {
                    let day = i32::try_from(*own).ok().and_then(NaiveDate::from_epoch_days);
                    let day = day.ok_or_else(out_of_range)?;
                    *own =
                        (i64::from(day.year()) * 12 + i64::from(day.month0())).div_euclid(months);
                }
            }
            _ => {}
        }
        Ok(all)
    }

    fn offset_at(&mut self, second: i64) -> Option<i64> {
        let (day, calendar) = (second.div_euclid(SECONDS_PER_DAY), &self.calendar);
        let known = &mut self.offsets[day as usize % REMEMBERED_DAYS];
        if known.0 != day {
            let midnight = day.checked_mul(SECONDS_PER_DAY)?;
            let first = calendar.offset_at(midnight)?;
            let last = calendar.offset_at(midnight + SECONDS_PER_DAY - 1)?;
            *known = (day, (first == last).then_some(first));
        }
        known.1.or_else(|| calendar.offset_at(second))
    }

    /// The tick at which period `number` starts.
    pub fn start(&self, number: i64) -> Result<i64> {
        let second = self.first_second(number).ok_or_else(out_of_range)?;
        let tick = (i128::from(second) * NANOS_PER_SECOND).div_euclid(self.calendar.nanos_per_tick);
        tick.try_into().map_err(|_| out_of_range())
    }

    fn first_second(&self, number: i64) -> Option<i64> {
        let day = match self.period {
            Period::Hour => {
                let hour = number.checked_mul(SECONDS_PER_HOUR)?;
                return Some(hour - self.calendar.offset_at(hour)? % SECONDS_PER_HOUR);
            }
            Period::Day => number,
            Period::Week => 7 * number - DAYS_SINCE_MONDAY,
            Period::Months(months) => {
                let (year, month) =
                    ((number * months).div_euclid(12), (number * months).rem_euclid(12));
                let first = NaiveDate::from_ymd_opt(year.try_into().ok()?, month as u32 + 1, 1)?;
                first.and_time(NaiveTime::MIN).and_utc().timestamp() / SECONDS_PER_DAY
            }
        };
        let midnight = day.checked_mul(SECONDS_PER_DAY)?;
        let in_seconds = Calendar { nanos_per_tick: NANOS_PER_SECOND, ..self.calendar };
        let later = in_seconds.tick(DateTime::from_timestamp(midnight, 0)?.naive_utc())?;
        // Where the clocks repeat midnight, the day starts at the first.
        let earlier = midnight - self.calendar.offset_at(later - SECONDS_PER_DAY)?;
        Some(if earlier + self.calendar.offset_at(earlier)? == midnight { earlier } else { later })
    }
}
