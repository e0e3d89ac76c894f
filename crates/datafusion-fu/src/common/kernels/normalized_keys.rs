//! Maps values of any type to 64-bit words that sort as the values do.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, i256};

/// One word per row, such that a row that sorts before another never has a greater word.
///
/// Equal words do not imply equal values: text gives its first 8 bytes, wide decimals their first
/// 53 bits and nested types nothing, and NULL shares the word of an extreme value. Floats follow
/// Arrow's total order.
pub(crate) fn normalized_keys(array: &dyn Array, options: SortOptions) -> Vec<u64> {
    let mut words = flipped_words(array, if options.descending { u64::MAX } else { 0 });
    if let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        let word = if options.nulls_first { 0 } else { u64::MAX };
        (!nulls.inner()).set_indices().for_each(|row| words[row] = word);
    }
    words
}

/// Whether values of this type with equal words are equal, NULL aside.
pub(crate) fn words_are_exact(data_type: &DataType) -> bool {
    match data_type {
        DataType::Decimal128(digits, _) | DataType::Decimal256(digits, _) => *digits <= 18,
        DataType::Interval(_) => false,
        _ => data_type.is_primitive(),
    }
}

/// The words for an ascending order, with the bits of `flip` inverted.
fn flipped_words(array: &dyn Array, flip: u64) -> Vec<u64> {
    use DataType::*;
    let prefix = |bytes: Option<&[u8]>| prefix(bytes) ^ flip;
    let text = |bytes: Option<&str>| prefix(bytes.map(str::as_bytes));
    match array.data_type() {
        Int8 => natives(array, flip, |x: i8| signed(x.into())),
        Int16 => natives(array, flip, |x: i16| signed(x.into())),
        Int32 | Date32 | Time32(_) | Decimal32(..) => {
            natives(array, flip, |x: i32| signed(x.into()))
        }
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal64(..) => {
            natives(array, flip, signed)
        }
        UInt8 => natives(array, flip, |x: u8| x.into()),
        UInt16 => natives(array, flip, |x: u16| x.into()),
        UInt32 => natives(array, flip, |x: u32| x.into()),
        UInt64 => natives(array, flip, |x: u64| x),
        Float16 => natives(array, flip, |bits: u16| float(u64::from(bits) << 48)),
        Float32 => natives(array, flip, |bits: u32| float(u64::from(bits) << 32)),
        Float64 => natives(array, flip, float),
        Decimal128(..=18, _) => natives(array, flip, |x: i128| signed(x as i64)),
        Decimal256(..=18, _) => natives(array, flip, |x: i256| signed(x.as_i128() as i64)),
        Decimal128(..) => natives(array, flip, |x: i128| float((x as f64).to_bits())),
        Decimal256(..) => natives(array, flip, |x: i256| float(rounded(x).to_bits())),
        Boolean => array.as_boolean().values().iter().map(|bit| u64::from(bit) ^ flip).collect(),
        Utf8 => array.as_string::<i32>().iter().map(text).collect(),
        LargeUtf8 => array.as_string::<i64>().iter().map(text).collect(),
        Utf8View => array.as_string_view().iter().map(text).collect(),
        Binary => array.as_binary::<i32>().iter().map(prefix).collect(),
        LargeBinary => array.as_binary::<i64>().iter().map(prefix).collect(),
        BinaryView => array.as_binary_view().iter().map(prefix).collect(),
        FixedSizeBinary(_) => array.as_fixed_size_binary().iter().map(prefix).collect(),
        _ => vec![flip; array.len()],
    }
}

fn natives<T: ArrowNativeType>(array: &dyn Array, flip: u64, word: impl Fn(T) -> u64) -> Vec<u64> {
    native_values::<T>(array).iter().map(|value| word(*value) ^ flip).collect()
}

/// The values of a primitive array, as any native type of their width.
pub(crate) fn native_values<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Whether [`key_words`] takes this type: integers, dates, times and small decimals.
pub(crate) fn is_word(data_type: &DataType) -> bool {
    let is_plain = !data_type.is_floating() && !matches!(data_type, DataType::Interval(_));
    is_plain && data_type.primitive_width().is_some_and(|width| width <= 8)
}

/// Words that are equal where the values are, in no useful order.
pub(crate) fn key_words(keys: &dyn Array) -> ScalarBuffer<u64> {
    match keys.data_type().primitive_width() {
        Some(1) => natives(keys, 0, |key: u8| key.into()).into(),
        Some(2) => natives(keys, 0, |key: u16| key.into()).into(),
        Some(4) => natives(keys, 0, |key: u32| key.into()).into(),
        _ => native_values(keys),
    }
}

/// Never less for a greater value of up to 76 digits.
fn rounded(wide: i256) -> f64 {
    wide.to_i128().map_or_else(|| (wide >> 126_u8).as_i128() as f64 * 2_f64.powi(126), |x| x as f64)
}

fn signed(value: i64) -> u64 {
    value.cast_unsigned() ^ (1 << 63)
}

fn float(bits: u64) -> u64 {
    if bits >> 63 == 1 { !bits } else { bits | (1 << 63) }
}

fn prefix(bytes: Option<&[u8]>) -> u64 {
    let bytes = bytes.unwrap_or_default();
    u64::from_be_bytes(bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    }))
}
