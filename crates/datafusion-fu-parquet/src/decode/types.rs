//! Which columns we decode, and how their stored values become Arrow's.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayData, ArrayRef, BinaryViewArray, ByteView, MAX_INLINE_VIEW_LEN, StringViewArray,
    make_array,
};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use datafusion::arrow::datatypes::DataType::{self, *};
use datafusion::parquet::basic::Type;
use datafusion::parquet::errors::{ParquetError, Result};

use super::plain::Values;

pub(super) fn is_stored_as(data_type: &DataType, physical: Type) -> bool {
    match physical {
        Type::INT32 => matches!(
            data_type,
            Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 | Date32 | Time32(_) | Decimal128(..)
        ),
        Type::INT64 => matches!(
            data_type,
            Int64 | UInt64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal128(..)
        ),
        Type::FLOAT => *data_type == Float32,
        Type::DOUBLE => *data_type == Float64,
        Type::BYTE_ARRAY => matches!(data_type, Utf8View | BinaryView | Utf8 | Binary),
        _ => false,
    }
}

/// Whether we decode a column of this type in at least one of its stored forms.
pub(crate) fn is_decodable(data_type: &DataType) -> bool {
    let stored = [Type::INT32, Type::INT64, Type::FLOAT, Type::DOUBLE, Type::BYTE_ARRAY];
    stored.into_iter().any(|physical| is_stored_as(data_type, physical))
}

pub(super) trait IntoArray {
    /// How many bytes of text an array of this type would hold a copy of.
    fn copied_bytes(&self, _data_type: &DataType) -> usize {
        0
    }

    fn into_array(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef>;
}

macro_rules! numbers {
    ($native:ty) => {
        impl IntoArray for Values<$native> {
            fn into_array(self, to: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
                let (length, stored) = (self.items.len(), self.items.iter());
                let values = match to.primitive_width() {
                    Some(1) => Buffer::from_vec(stored.map(|value| *value as i8).collect()),
                    Some(2) => Buffer::from_vec(stored.map(|value| *value as i16).collect()),
                    Some(16) => Buffer::from_vec(stored.map(|value| i128::from(*value)).collect()),
                    _ => Buffer::from_vec(self.items),
                };
                let data = ArrayData::builder(to.clone()).len(length).add_buffer(values);
                Ok(make_array(data.nulls(nulls).build()?))
            }
        }
    };
}
numbers!(i32);
numbers!(i64);

impl IntoArray for Values<u128> {
    fn copied_bytes(&self, to: &DataType) -> usize {
        let lengths = self.items.iter().map(|view| *view as u32 as usize);
        if matches!(to, Utf8 | Binary) { lengths.sum() } else { 0 }
    }

    fn into_array(self, to: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let copied = self.copied_bytes(to);
        if copied > i32::MAX as usize {
            return Err(ParquetError::General(format!(
                "a batch of {to} holds 2 GiB at most; lower datafusion.execution.batch_size"
            )));
        }
        if matches!(to, Utf8 | Binary) {
            let data = ArrayData::builder(to.clone()).len(self.items.len()).nulls(nulls);
            return Ok(make_array(data.buffers(self.end_to_end(copied).into()).build()?));
        }
        let (views, buffers) = (self.items.into(), self.buffers);
        // SAFETY: each view is empty or comes from `Strings::read`, which names bytes of the buffer
        // that it adds. `Strings::new` checked those as UTF-8 if the type is text. The checked
        // constructors would read the text of every row, and not only of every dictionary entry.
        Ok(unsafe {
            match to.is_string() {
                true => Arc::new(StringViewArray::new_unchecked(views, buffers, nulls)),
                false => Arc::new(BinaryViewArray::new_unchecked(views, buffers, nulls)),
            }
        })
    }
}

impl Values<u128> {
    /// The offsets and the bytes of the texts, which take this `total`. Unlike Arrow's cast, it
    /// copies a short text with what follows it, and so with no call.
    fn end_to_end(&self, total: usize) -> [Buffer; 2] {
        const SHORT: usize = 32;
        let (mut bytes, mut end) = (vec![0; total + SHORT], 0);
        let mut offsets = Vec::with_capacity(self.items.len() + 1);
        offsets.push(0);
        offsets.extend(self.items.iter().map(|view| {
            let ByteView { length, buffer_index, offset, .. } = (*view).into();
            let (target, length) = (&mut bytes[end..], length as usize);
            if length <= MAX_INLINE_VIEW_LEN as usize {
                target[..12].copy_from_slice(&view.to_le_bytes()[4..]);
            } else {
                let text = &self.buffers[buffer_index as usize][offset as usize..];
                match text.first_chunk::<SHORT>().filter(|_| length <= SHORT) {
                    Some(short) => target[..SHORT].copy_from_slice(short),
                    None => target[..length].copy_from_slice(&text[..length]),
                }
            }
            end += length;
            end as i32
        }));
        bytes.truncate(total);
        [offsets.into(), bytes.into()]
    }
}
