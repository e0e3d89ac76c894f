//! `take` for indices of which many are NULL.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, UInt32Array, make_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{nullif, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;

use super::bitmaps::take_bits;
use super::native_values;
use super::prefetch::{gather, warm};

/// As `take`, where a NULL index is in bounds too. That spares a branch on each row.
pub(crate) fn take_or_null(
    values: &dyn Array,
    indices: &UInt32Array,
) -> Result<ArrayRef, ArrowError> {
    let rows = indices.values();
    let bits = |bits: &BooleanBuffer| {
        warm(bits.values(), rows.len());
        take_bits(bits, rows)
    };
    let taken = match values.data_type() {
        DataType::Boolean => {
            let nulls = values.nulls().map(|nulls| bits(nulls.inner()).into());
            Arc::new(BooleanArray::new(bits(values.as_boolean().values()), nulls))
        }
        wide if wide.primitive_width() == Some(8) && values.null_count() == 0 => {
            let taken = gather(&native_values::<u64>(values), rows);
            let data = ArrayData::builder(wide.clone()).len(rows.len()).add_buffer(taken.into());
            make_array(data.build()?)
        }
        fixed if fixed.is_primitive() || *fixed == DataType::Utf8View => {
            take(values, &UInt32Array::new(rows.clone(), None), None)?
        }
        _ => return take(values, indices, None),
    };
    match indices.nulls() {
        Some(nulls) => nullif(&taken, &BooleanArray::new(!nulls.inner(), None)),
        None => Ok(taken),
    }
}
