//! Types that a library cannot hold, as the nearest that it can.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, DurationNanosecondArray};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Field, FieldRef, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::arrow::error::ArrowError;

use crate::error::{Error, Result};

const DAY_NANOS: i64 = 86_400_000_000_000;

/// Who reads a whole result.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Library {
    PyArrow,
    /// pandas, and Python's own values.
    Python,
    Polars,
}

impl Library {
    /// The `chunks` of the column `name`, of which there is at least one.
    pub fn adapt(self, name: &str, mut chunks: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        if self != Self::PyArrow && matches!(chunks[0].data_type(), DataType::Interval(_)) {
            chunks = chunks.iter().map(as_durations).collect::<Result<_, _>>().unwrap_or(chunks);
        }
        let own = chunks[0].data_type();
        let refuse = |cause: &dyn std::fmt::Display| {
            Error::execution(format!(
                "the column {name:?} of type {own} does not fit this library ({cause}); CAST it to \
                 VARCHAR or DOUBLE, or leave it out"
            ))
        };
        let Some(wanted) = self.nearest(own) else {
            return Err(refuse(&"Polars has no months and no unions"));
        };
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let convert = |chunk: &ArrayRef| cast_with_options(chunk, &wanted, &exact);
        chunks.iter().map(convert).collect::<Result<_, _>>().map_err(|error| refuse(&error))
    }

    fn nearest(self, own: &DataType) -> Option<DataType> {
        use DataType::*;
        let inner = |field: &FieldRef| {
            Some(Arc::new(Field::clone(field).with_data_type(self.nearest(field.data_type())?)))
        };
        Some(match (self, own) {
            (_, Struct(fields)) => Struct(fields.iter().map(inner).collect::<Option<_>>()?),
            (_, List(item)) => List(inner(item)?),
            (_, LargeList(item)) => LargeList(inner(item)?),
            (_, FixedSizeList(item, size)) => FixedSizeList(inner(item)?, *size),
            (_, Map(entry, is_sorted)) => Map(inner(entry)?, *is_sorted),
            (_, Dictionary(keys, values)) => Dictionary(keys.clone(), self.nearest(values)?.into()),
            (Self::Polars, Interval(_) | Union(..)) => return None,
            (Self::Polars, Decimal256(_, scale @ 0..=38)) => Decimal128(38, *scale),
            (Self::Polars, Decimal256(..)) => Utf8View,
            // Its zones have names, which an offset such as +05:30 lacks.
            (Self::Polars, Timestamp(unit, Some(zone)))
                if zone.starts_with(['+', '-']) && !zone.ends_with("00") =>
            {
                Timestamp(*unit, Some("UTC".into()))
            }
            // PyArrow cannot yet sort, filter or take views.
            (Self::PyArrow | Self::Python, Utf8View) => Utf8,
            (Self::PyArrow | Self::Python, BinaryView) => Binary,
            _ => own.clone(),
        })
    }
}

/// Fails on a month, which has no one length.
fn as_durations(intervals: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let intervals = cast(intervals, &DataType::Interval(IntervalUnit::MonthDayNano))?;
    let nanos = |own: IntervalMonthDayNano| {
        let days = i64::from(own.days).checked_mul(DAY_NANOS).filter(|_| own.months == 0);
        days.and_then(|days| days.checked_add(own.nanoseconds))
            .ok_or(ArrowError::CastError(String::new()))
    };
    let durations: DurationNanosecondArray =
        intervals.as_primitive::<IntervalMonthDayNanoType>().try_unary(nanos)?;
    Ok(Arc::new(durations))
}
