//! Between the ticks of dates or timestamps and local times.

use chrono::{DateTime, NaiveDateTime, TimeDelta};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::common::units::nanos_per_tick;
use crate::common::zones::{is_utc, offset_of_instant, offset_of_local, zone_named};

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Debug, Clone, Copy)]
pub(super) struct Calendar {
    pub nanos_per_tick: i128,
    /// `None` where local time is the time itself.
    pub zone: Option<Tz>,
}

impl Calendar {
    /// `None` if `time` is a number.
    pub fn of(time: &DataType) -> Result<Option<Self>> {
        let zone = match time {
            DataType::Timestamp(_, Some(zone)) if !is_utc(zone) => Some(zone_named(zone)?),
            _ => None,
        };
        Ok(nanos_per_tick(time).map(|nanos_per_tick| Self { nanos_per_tick, zone }))
    }

    /// These give `None` for a time that is out of range.
    pub fn local(&self, tick: i64) -> Option<NaiveDateTime> {
        let nanos = i128::from(tick) * self.nanos_per_tick;
        let second = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
        let instant = DateTime::from_timestamp(second, nanos.rem_euclid(NANOS_PER_SECOND) as u32)?;
        instant.naive_utc().checked_add_signed(TimeDelta::seconds(self.offset_at(second)?))
    }

    /// A local time that occurs twice is the later instant, as it is in SQL.
    pub fn tick(&self, local: NaiveDateTime) -> Option<i64> {
        local.checked_sub_signed(TimeDelta::days(2))?;
        let offset = self.zone.map_or(0, |zone| offset_of_local(&zone, local));
        let time = local.and_utc();
        let nanos = i128::from(time.timestamp() - offset) * NANOS_PER_SECOND;
        (nanos + i128::from(time.timestamp_subsec_nanos()))
            .div_euclid(self.nanos_per_tick)
            .try_into()
            .ok()
    }

    /// In seconds, at an instant in seconds.
    pub fn offset_at(&self, second: i64) -> Option<i64> {
        let Some(zone) = &self.zone else { return Some(0) };
        Some(offset_of_instant(zone, DateTime::from_timestamp(second, 0)?.naive_utc()))
    }
}
