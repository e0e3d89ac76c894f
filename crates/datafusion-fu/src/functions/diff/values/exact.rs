//! One form for numbers that no Arrow type holds together, such as BIGINT and DOUBLE.
//!
//! A number is its nearest double, what a whole number has beyond that, and its digits unless it
//! stands for a float. It does so if it is the float's exact value or its shortest decimal form, as
//! 0.1 is. Two numbers are equal when all three parts are.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Float64Builder, StringBuilder, StructArray,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{
    DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, DecimalType, Field, Fields, Float64Type,
    i256,
};
use datafusion::common::{Result, internal_datafusion_err};

use super::common::digits;
use crate::common::canonical::canonical;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Float {
    Single,
    Double,
}

impl Float {
    pub(super) fn of(data_type: &DataType) -> Option<Self> {
        let kind = if data_type == &DataType::Float64 { Self::Double } else { Self::Single };
        data_type.is_floating().then_some(kind)
    }

    /// The nearest float, for a decimal so short that it must be that float's shortest form. Both
    /// operands of the division are exact, so it rounds as parsing would.
    fn of_short(self, unscaled: i256, scale: i8) -> Option<f64> {
        let unscaled = i64::try_from(unscaled.to_i128()?).ok()?;
        let power = 10_u64.checked_pow(scale.try_into().ok()?)?;
        match (self, unscaled.unsigned_abs()) {
            (Self::Single, ..1_000_000) if scale <= 10 => {
                Some((unscaled as f32 / power as f32).into())
            }
            (Self::Double, ..1_000_000_000_000_000) => Some(unscaled as f64 / power as f64),
            _ => None,
        }
    }

    /// The float whose shortest form is `written`.
    fn written_as(self, written: &str) -> Option<f64> {
        match self {
            Self::Single => {
                written.parse::<f32>().ok().filter(|x| x.to_string() == written).map(f64::from)
            }
            Self::Double => written.parse::<f64>().ok().filter(|x| x.to_string() == written),
        }
    }
}

pub(super) fn fields() -> Fields {
    let parts =
        [("near", DataType::Float64), ("rest", DataType::Float64), ("digits", DataType::Utf8)];
    parts.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(super) fn numbers(array: &ArrayRef, float: Option<Float>) -> Result<ArrayRef> {
    let (mut near, mut rest, mut text) =
        (Float64Builder::new(), Float64Builder::new(), StringBuilder::new());
    let mut push = |(nearest, beyond, digits): (f64, f64, String)| {
        near.append_value(nearest);
        rest.append_value(beyond);
        text.append_value(digits);
    };
    if let Some((_, scale)) = digits(array.data_type()) {
        let wide = cast(array, &DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale))?;
        for unscaled in wide.as_primitive::<Decimal256Type>() {
            push(parts_of(unscaled.unwrap_or_default(), scale, float)?);
        }
    } else {
        let floats = canonical(&cast(array, &DataType::Float64)?)?;
        floats
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .for_each(|x| push((*x, 0.0, String::new())));
    }
    let columns: Vec<ArrayRef> =
        vec![Arc::new(near.finish()), Arc::new(rest.finish()), Arc::new(text.finish())];
    Ok(Arc::new(StructArray::try_new(fields(), columns, array.nulls().cloned())?))
}

fn parts_of(unscaled: i256, scale: i8, float: Option<Float>) -> Result<(f64, f64, String)> {
    if let Some(float) = float.and_then(|float| float.of_short(unscaled, scale)) {
        return Ok((float, 0.0, String::new()));
    }
    let written = Decimal256Type::format_decimal(unscaled, DECIMAL256_MAX_PRECISION, scale);
    let written = shortest(&written);
    if let Some(float) = float.and_then(|float| float.written_as(written)) {
        return Ok((float, 0.0, String::new()));
    }
    let near: f64 =
        written.parse().map_err(|_| internal_datafusion_err!("bad decimal {written}"))?;
    // A double that a decimal can equal has no more places than the decimal; with 1,100, Rust
    // prints every digit of any double.
    let places = usize::from(scale.max(0).unsigned_abs());
    let is_near = |places: usize| shortest(&format!("{near:.places$}")) == written;
    if near == 0.0 || (is_near(places) && is_near(1100)) {
        return Ok((near + 0.0, 0.0, String::new()));
    }
    let rest = written.parse::<i128>().map_or(0, |whole| whole - near as i128);
    Ok((near, rest as f64, written.to_owned()))
}

fn shortest(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
