//! Arrow arrays as keys, and keys as arrays.

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, make_array};
use datafusion::arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, i256};
use datafusion::common::Result;
use half::f16;

use super::key::{Floats, Integers, Scale};
use crate::common::kernels::native_values;

/// A scale, and the Arrow types whose values it takes.
pub(crate) trait Column: Scale {
    /// A key for every row of a primitive array, NULL or not.
    fn keys(array: &dyn Array) -> ScalarBuffer<Self::Key>;
    /// The values for `keys`, which all lie between two keys that came from `data_type`.
    fn values(keys: Vec<Self::Key>, data_type: &DataType) -> Buffer;

    fn array(
        keys: Vec<Self::Key>,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let data = ArrayData::builder(data_type.clone()).len(keys.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(Self::values(keys, data_type)).build()?))
    }
}

fn widened<T: ArrowNativeType, K: ArrowNativeType + From<T>>(array: &dyn Array) -> ScalarBuffer<K> {
    native_values::<T>(array).iter().map(|value| K::from(*value)).collect()
}

fn converted<K: Copy, T: ArrowNativeType>(keys: &[K], convert: impl Fn(K) -> T) -> Buffer {
    Buffer::from_vec(keys.iter().map(|key| convert(*key)).collect())
}

impl Column for Floats {
    fn keys(array: &dyn Array) -> ScalarBuffer<i64> {
        fn keys<T: ArrowNativeType + Into<f64>>(array: &dyn Array) -> ScalarBuffer<i64> {
            native_values::<T>(array).iter().map(|value| Floats::key((*value).into())).collect()
        }
        match array.data_type() {
            DataType::Float16 => keys::<f16>(array),
            DataType::Float32 => keys::<f32>(array),
            _ => keys::<f64>(array),
        }
    }

    // Rounding keeps order, so a bound stays on its side of any value of the narrower type.
    fn values(keys: Vec<i64>, data_type: &DataType) -> Buffer {
        match data_type {
            DataType::Float16 => converted(&keys, |key| f16::from_f64(Self::value(key))),
            DataType::Float32 => converted(&keys, |key| Self::value(key) as f32),
            _ => converted(&keys, Self::value),
        }
    }
}

impl Column for Integers<i64> {
    fn keys(array: &dyn Array) -> ScalarBuffer<i64> {
        match (array.data_type().primitive_width(), array.data_type().is_unsigned_integer()) {
            (Some(1), false) => widened::<i8, _>(array),
            (Some(1), true) => widened::<u8, _>(array),
            (Some(2), false) => widened::<i16, _>(array),
            (Some(2), true) => widened::<u16, _>(array),
            (Some(4), false) => widened::<i32, _>(array),
            (Some(4), true) => widened::<u32, _>(array),
            _ => native_values(array),
        }
    }

    fn values(keys: Vec<i64>, data_type: &DataType) -> Buffer {
        match data_type.primitive_width() {
            Some(1) => converted(&keys, |key| key as i8),
            Some(2) => converted(&keys, |key| key as i16),
            Some(4) => converted(&keys, |key| key as i32),
            _ => Buffer::from_vec(keys),
        }
    }
}

impl Column for Integers<i128> {
    fn keys(array: &dyn Array) -> ScalarBuffer<i128> {
        match array.data_type() {
            DataType::UInt64 => widened::<u64, _>(array),
            _ => native_values(array),
        }
    }

    fn values(keys: Vec<i128>, data_type: &DataType) -> Buffer {
        match data_type {
            DataType::UInt64 => converted(&keys, |key| key as u64),
            _ => Buffer::from_vec(keys),
        }
    }
}

impl Column for Integers<i256> {
    fn keys(array: &dyn Array) -> ScalarBuffer<i256> {
        native_values(array)
    }

    fn values(keys: Vec<i256>, _: &DataType) -> Buffer {
        Buffer::from_vec(keys)
    }
}

/// Calls `$holder::boxed` for the narrowest key that holds `$value_type`.
macro_rules! for_value_type {
    ($holder:ident, $value_type:expr, $($argument:expr)?) => {
        match $value_type {
            float if float.is_floating() => $holder::<Floats>::boxed($($argument)?),
            DataType::Decimal256(..) => $holder::<Integers<i256>>::boxed($($argument)?),
            DataType::Decimal128(..) | DataType::UInt64 => {
                $holder::<Integers<i128>>::boxed($($argument)?)
            }
            _ => $holder::<Integers<i64>>::boxed($($argument)?),
        }
    };
}
pub(crate) use for_value_type;
