//! Brings arrays of many types to the one that a function works on.

use datafusion::arrow::array::{
    ArrayRef, AsArray, Float64Array, Int64Array, StringViewArray, UInt32Array, new_empty_array,
};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, concat, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::common::types::decoded;

/// The values that a dictionary or runs stand for.
pub(crate) fn unpacked(array: &ArrayRef) -> Result<ArrayRef> {
    match decoded(array.data_type()) {
        plain if plain == array.data_type() => Ok(array.clone()),
        plain => Ok(cast(array, plain)?),
    }
}

/// A cast that fails where Arrow's plain one would give NULL.
pub(crate) fn strict_cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

pub(crate) fn doubles(numbers: &ArrayRef) -> Result<Float64Array> {
    Ok(cast(numbers, &DataType::Float64)?.as_primitive().clone())
}

pub(crate) fn longs(integers: &ArrayRef) -> Result<Int64Array> {
    Ok(strict_cast(integers, &DataType::Int64)?.as_primitive().clone())
}

pub(crate) fn texts(text: &ArrayRef) -> Result<StringViewArray> {
    Ok(cast(text, &DataType::Utf8View)?.as_string_view().clone())
}

pub(crate) fn picked(values: &ArrayRef, rows: impl Into<UInt32Array>) -> Result<ArrayRef> {
    Ok(take(values, &rows.into(), None)?)
}

/// `pieces` end to end. There may be none.
pub(crate) fn joined(pieces: &[ArrayRef], data_type: &DataType) -> Result<ArrayRef> {
    match pieces {
        [] => Ok(new_empty_array(data_type)),
        _ => Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
    }
}
