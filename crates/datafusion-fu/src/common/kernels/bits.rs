//! Floats as integers, for where DataFusion tells them apart by their bits and we must agree.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, make_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

/// The type that [`as_bits`] gives.
pub(crate) fn bits_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Float16 => DataType::UInt16,
        DataType::Float32 => DataType::UInt32,
        DataType::Float64 => DataType::UInt64,
        other => other.clone(),
    }
}

/// Anything but floats is returned as it is.
pub(crate) fn as_bits(array: &ArrayRef) -> Result<ArrayRef> {
    reinterpreted(array, &bits_type(array.data_type()))
}

/// The same bytes as another type of their width.
pub(crate) fn reinterpreted(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(Arc::clone(array));
    }
    Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?))
}
