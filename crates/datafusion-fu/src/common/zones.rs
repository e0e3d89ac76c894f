//! The offsets of time zones.

use chrono::{NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::common::{Result, exec_datafusion_err};

pub(crate) const UTC: &str = "+00:00";

pub(crate) fn is_utc(zone: &str) -> bool {
    [UTC, "+00", "+0000", "UTC", "Z", "Etc/UTC", "GMT"].contains(&zone)
}

pub(crate) fn zone_named(name: &str) -> Result<Tz> {
    name.parse().map_err(|_| {
        exec_datafusion_err!(
            "there is no time zone '{name}'; write it as in 'Europe/Berlin' or '+01:00'"
        )
    })
}

/// In seconds. A time that a clock change skips has the offset from before it, and one that it
/// doubles has the later instant.
pub(crate) fn offset_of_local(zone: &Tz, local: NaiveDateTime) -> i64 {
    let offset = zone.offset_from_local_datetime(&local).latest();
    offset
        .unwrap_or_else(|| zone.offset_from_utc_datetime(&(local - TimeDelta::days(1))))
        .fix()
        .local_minus_utc()
        .into()
}

pub(crate) fn offset_of_instant(zone: &Tz, instant: NaiveDateTime) -> i64 {
    zone.offset_from_utc_datetime(&instant).fix().local_minus_utc().into()
}
