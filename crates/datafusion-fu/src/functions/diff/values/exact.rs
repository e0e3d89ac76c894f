//! One form for numbers that no Arrow type holds together, such as BIGINT and DOUBLE.
//!
//! A number is its nearest double, what a whole number has beyond that, and its digits if it is not
//! exactly that double. Two numbers are equal when all three parts are.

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

pub(super) fn fields() -> Fields {
    let parts =
        [("near", DataType::Float64), ("rest", DataType::Float64), ("digits", DataType::Utf8)];
    parts.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(super) fn numbers(array: &ArrayRef) -> Result<ArrayRef> {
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
            push(parts_of(unscaled.unwrap_or_default(), scale)?);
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

fn parts_of(unscaled: i256, scale: i8) -> Result<(f64, f64, String)> {
    if let (0, Some(small)) = (scale, unscaled.to_i128().filter(|n| n.unsigned_abs() <= 1 << 53)) {
        return Ok((small as f64, 0.0, String::new()));
    }
    let written = Decimal256Type::format_decimal(unscaled, DECIMAL256_MAX_PRECISION, scale);
    let written = shortest(&written);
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
