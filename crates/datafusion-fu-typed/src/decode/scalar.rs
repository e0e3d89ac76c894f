//! Plain columns in the types that serde_arrow reads, with errors for the values that do not fit.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use chrono::{DateTime, NaiveDate};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, LargeStringBuilder};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, i256};
use datafusion::common::{Result, exec_err};
use rust_decimal::Decimal;

use crate::decimal;
use crate::shape::{Scalar, Variant};

pub(super) fn conform(
    array: &ArrayRef,
    name: &str,
    scalar: Scalar,
    path: &str,
    live: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let array = match (scalar, scalar.data_type(), array.data_type()) {
        (Scalar::Decimal, ..) => return decimals(array, path, live),
        (Scalar::Enum(variants), ..) => return names(array, name, variants, path, live),
        (_, Some(wanted), _) => cast(array, &wanted)?,
        (_, None, DataType::Timestamp(unit, Some(_))) => {
            cast(array, &DataType::Timestamp(*unit, Some("UTC".into())))?
        }
        (_, None, _) => Arc::clone(array),
    };
    // serde_arrow panics on these.
    if let Some(days) = array.as_primitive_opt::<Date32Type>() {
        let epoch = DateTime::UNIX_EPOCH.date_naive();
        let known = (NaiveDate::MIN - epoch).num_days()..=(NaiveDate::MAX - epoch).num_days();
        let is_beyond = |(row, day): &(usize, &i32)| {
            !known.contains(&i64::from(**day)) && live.is_none_or(|live| live.is_valid(*row))
        };
        if let Some((_, day)) = days.values().iter().enumerate().find(is_beyond) {
            return exec_err!(
                "typed: {path} is {day} days from 1970 in a row, which NaiveDate cannot hold; \
                 leave such rows out with a filter"
            );
        }
    }
    Ok(array)
}

/// A text column with the NULLs of `array`, in which `write` writes each live row.
fn as_text(
    array: &dyn Array,
    live: Option<&NullBuffer>,
    write: impl Fn(usize, &mut LargeStringBuilder) -> Result<()>,
) -> Result<ArrayRef> {
    let mut texts = LargeStringBuilder::with_capacity(array.len(), 0);
    for row in 0..array.len() {
        if live.is_none_or(|live| live.is_valid(row)) {
            write(row, &mut texts)?;
        }
        texts.append_option(array.is_valid(row).then_some(""));
    }
    Ok(Arc::new(texts.finish()))
}

/// `Decimal` deserializes from text, and would round what has too many digits.
fn decimals(array: &ArrayRef, path: &str, live: Option<&NullBuffer>) -> Result<ArrayRef> {
    let units = decimal::units(array)?;
    let most_places = units.scale().clamp(0, Decimal::MAX_SCALE as i8);
    // Zeros at the end are dropped only where the value would not fit with them.
    let scales: Vec<_> =
        (0..=most_places).rev().map(|to| (to, decimal::rescale(units.scale(), to))).collect();
    let fit = |stored: i256| {
        scales.iter().find_map(|(scale, rescale)| {
            let (units, true) = rescale(stored) else { return None };
            Decimal::try_from_i128_with_scale(units.to_i128()?, *scale as u32).ok()
        })
    };
    as_text(&units, live, |row, text| match fit(units.value(row)) {
        Some(value) => Ok(write!(text, "{value}")?),
        None => exec_err!(
            "typed: {path} is {} in a row, which Decimal cannot hold exactly, since it has at most \
             28 places and 28 or 29 digits; round the column in SQL, or CAST it to text",
            units.value_as_string(row)
        ),
    })
}

/// Each variant under its first name, so that equal values are equal text.
fn names(
    array: &ArrayRef,
    name: &str,
    variants: &[Variant],
    path: &str,
    live: Option<&NullBuffer>,
) -> Result<ArrayRef> {
    let known: HashMap<_, _> =
        variants.iter().flat_map(|v| v.names().map(move |name| (name.as_bytes(), v))).collect();
    let other = variants.iter().find(|variant| variant.is_other);
    let stored = cast(array, &DataType::LargeBinary)?;
    let stored = stored.as_binary::<i64>();
    as_text(stored, live, |row, text| match known.get(stored.value(row)).copied().or(other) {
        Some(variant) => Ok(text.write_str(variant.name)?),
        None => exec_err!(
            "typed: {path} is {:?} in a row, but the variants of {name} are {:?}; add one for it, \
             or one with #[serde(other)]",
            String::from_utf8_lossy(stored.value(row)),
            Vec::from_iter(variants.iter().map(|variant| variant.name))
        ),
    })
}
