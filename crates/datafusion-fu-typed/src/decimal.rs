//! Decimals of any width and scale, and integers, as whole units of their last place.

use datafusion::arrow::array::{Array, AsArray, Decimal256Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, i256};
use datafusion::common::Result;

pub fn scale(of: &DataType) -> i8 {
    use DataType::*;
    match of {
        Dictionary(_, values) => scale(values),
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            *scale
        }
        _ => 0,
    }
}

pub fn units(numbers: &dyn Array) -> Result<Decimal256Array> {
    let widest = DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale(numbers.data_type()));
    Ok(cast(numbers, &widest)?.as_primitive().clone())
}

/// Turns units of one scale into those of another, rounded down, and tells whether that is exact.
/// What overflows becomes a number beyond all that a column holds, so it still compares rightly.
pub fn rescale(from: i8, to: i8) -> impl Fn(i256) -> (i256, bool) {
    let factor = i256::from(10).checked_pow(from.abs_diff(to).into()).unwrap_or(i256::MAX);
    move |units| {
        if from == to {
            (units, true)
        } else if from < to {
            let beyond = if units.is_negative() { i256::MIN } else { i256::MAX };
            (units.checked_mul(factor).unwrap_or(beyond), true)
        } else {
            let (whole, rest) = (units / factor, units % factor);
            (if rest.is_negative() { whole - i256::ONE } else { whole }, rest == i256::ZERO)
        }
    }
}
