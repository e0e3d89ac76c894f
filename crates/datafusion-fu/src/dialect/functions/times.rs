//! Dates, times and timestamps of any unit as microseconds, which hold every year that a date can have.

use chrono::{DateTime, NaiveDateTime};
use datafusion::arrow::array::AsArray;
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::compute::kernels::numeric::mul;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Result, exec_datafusion_err};

use crate::common::kernels::{longs, reinterpreted, strict_cast, unpacked};
use crate::common::units::nanos_per_tick;
use crate::common::zones::{is_utc, offset_of_instant, zone_named};
use crate::udf::Call;

pub(super) const SECOND: i64 = 1_000_000;
pub(super) const DAY: i64 = 86_400 * SECOND;
pub(super) const MICROSECONDS: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(super) fn is_time(own: &DataType) -> bool {
    own.is_string() || matches!(own, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
}

pub(super) fn expect_time(call: &Call, index: usize) -> Result<()> {
    call.expect(index, "a date or a timestamp", is_time)
}

/// Since 1970, or since midnight for a time of day. Text is read as a timestamp.
pub(super) fn microseconds(array: &ArrayRef) -> Result<Int64Array> {
    let mut array = unpacked(array)?;
    if nanos_per_tick(array.data_type()).is_none() {
        array = strict_cast(&array, &MICROSECONDS)?;
    }
    let is_narrow = array.data_type().primitive_width() == Some(4);
    let ticks = longs(&reinterpreted(
        &array,
        if is_narrow { &DataType::Int32 } else { &DataType::Int64 },
    )?)?;
    Ok(match nanos_per_tick(array.data_type()).unwrap_or(1) / 1000 {
        0 => ticks.unary(|nanoseconds| nanoseconds.div_euclid(1000)),
        1 => ticks,
        factor => mul(&ticks, &Int64Array::new_scalar(factor as i64))?.as_primitive().clone(),
    })
}

pub(super) fn datetime(microseconds: i64) -> Result<NaiveDateTime> {
    let time = DateTime::from_timestamp_micros(microseconds).map(|time| time.naive_utc());
    time.ok_or_else(|| {
        exec_datafusion_err!("a time must lie within 262,000 years of ours; filter such rows out")
    })
}

/// The zone of instants, unless that is UTC.
pub(super) struct Zone(Option<Tz>);

impl Zone {
    pub fn of(own: &DataType) -> Result<Self> {
        match own {
            DataType::Timestamp(_, Some(zone)) if !is_utc(zone) => {
                Ok(Self(Some(zone_named(zone)?)))
            }
            _ => Ok(Self(None)),
        }
    }

    /// What a local clock is ahead by at `instant`, in microseconds.
    pub fn offset(&self, instant: i64) -> Result<i64> {
        self.0
            .as_ref()
            .map_or(Ok(0), |zone| Ok(offset_of_instant(zone, datetime(instant)?) * SECOND))
    }
}
