//! Makes states smaller, at a cost that is small beside that of merging them.
//!
//! A packed batch has one row. A column of numbers or times becomes its bytes, and any other column
//! a list. Numbers are bit-packed: each run of them has its least, then each one's distance from
//! that in as few bits as the run needs.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, LargeBinaryArray, LargeListArray, RecordBatch, make_array,
};
use datafusion::arrow::buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, Field, FieldRef, SchemaRef};
use datafusion::common::Result;
use itertools::Itertools;

const RUN: usize = 128;
const POWERS_OF_TEN: [f64; 7] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6];
/// How many of a column's floats choose its power of ten.
const SAMPLE: usize = 32;

pub(super) fn packed(states: &RecordBatch) -> Result<RecordBatch> {
    let column = |column: &ArrayRef| -> (&str, ArrayRef) {
        if let Some(width) = column.data_type().primitive_width() {
            let bytes = pack_column(&column.to_data(), width);
            return ("", Arc::new(LargeBinaryArray::from_iter_values([bytes])));
        }
        let item = Field::new_list_field(column.data_type().clone(), true).into();
        let all = OffsetBuffer::from_lengths([column.len()]);
        ("", Arc::new(LargeListArray::new(item, all, Arc::clone(column), None)))
    };
    Ok(RecordBatch::try_from_iter(states.columns().iter().map(column))?)
}

/// `None` unless `packed` was made from a batch of `schema`.
pub(super) fn unpacked(packed: &RecordBatch, schema: &SchemaRef) -> Option<RecordBatch> {
    let column = |(column, field): (&ArrayRef, &FieldRef)| match field.data_type().primitive_width()
    {
        Some(width) => {
            unpack_column(column.as_binary_opt::<i64>()?.iter().next()??, field.data_type(), width)
        }
        None => column.as_list_opt::<i64>()?.iter().next()?,
    };
    let columns = packed.columns().iter().zip(schema.fields()).map(column);
    RecordBatch::try_new(Arc::clone(schema), columns.collect::<Option<_>>()?).ok()
}

/// The count of rows, which of them are NULL if any is, and the values.
fn pack_column(column: &ArrayData, width: usize) -> Vec<u8> {
    fn natives<T: ArrowNativeType>(column: &ArrayData, lanes: usize) -> ScalarBuffer<T> {
        let (start, count) = (column.offset() * lanes, column.len() * lanes);
        let values = ScalarBuffer::new(column.buffers()[0].clone(), start, count);
        let Some(nulls) = column.nulls() else { return values };
        // A NULL's place may hold an extreme value, which would widen its whole run.
        let (mut values, any) =
            (values.to_vec(), nulls.valid_indices().next().unwrap_or(0) * lanes);
        for row in (!nulls.inner()).set_indices() {
            values.copy_within(any..any + lanes, row * lanes);
        }
        values.into()
    }
    fn widened<T: ArrowNativeType + Into<i64>>(column: &ArrayData) -> Vec<i64> {
        natives::<T>(column, 1).iter().map(|value| (*value).into()).collect()
    }
    let mut bytes = Vec::with_capacity(column.len() * width / 2);
    bytes.extend((column.len() as u64).to_le_bytes());
    bytes.push(column.nulls().is_some().into());
    if let Some(nulls) = column.nulls() {
        bytes.extend(&nulls.inner().sliced()[..column.len().div_ceil(8)]);
    }
    match width {
        _ if *column.data_type() == DataType::Float64 => {
            pack_floats(&natives(column, 1), &mut bytes)
        }
        1 => pack(&widened::<i8>(column), &mut bytes),
        2 => pack(&widened::<i16>(column), &mut bytes),
        4 => pack(&widened::<i32>(column), &mut bytes),
        8 => pack(&natives(column, 1), &mut bytes),
        // The upper words of a wide decimal are mostly the same.
        _ => {
            let (lanes, words) = (width / 8, natives::<i64>(column, width / 8));
            for lane in 0..lanes {
                pack(&words.iter().copied().skip(lane).step_by(lanes).collect_vec(), &mut bytes);
            }
        }
    }
    bytes
}

fn unpack_column(mut bytes: &[u8], data_type: &DataType, width: usize) -> Option<ArrayRef> {
    let bytes = &mut bytes;
    let count = usize::try_from(u64::from_le_bytes(next(bytes)?)).ok()?;
    let nulls = match next(bytes)? {
        [0] => None,
        _ => Some(Buffer::from(bytes.split_off(..count.div_ceil(8))?)),
    };
    let values: Buffer = match width {
        _ if *data_type == DataType::Float64 => unpack_floats(bytes, count)?.into(),
        1 => unpack(bytes, count)?.into_iter().map(|word| word as i8).collect(),
        2 => unpack(bytes, count)?.into_iter().map(|word| word as i16).collect(),
        4 => unpack(bytes, count)?.into_iter().map(|word| word as i32).collect(),
        8 => unpack(bytes, count)?.into(),
        _ => {
            let lanes: Vec<_> =
                (0..width / 8).map(|_| unpack(bytes, count)).collect::<Option<_>>()?;
            (0..count).flat_map(|row| lanes.iter().map(move |lane| lane[row])).collect()
        }
    };
    let column = ArrayData::builder(data_type.clone()).len(count).null_bit_buffer(nulls);
    column.add_buffer(values).align_buffers(true).build().ok().map(make_array)
}

/// A float as a whole number of `1 / power`, and how far its bits are from those of that quotient.
/// The two give back any float exactly, and for sums of decimal amounts both are small.
fn split(value: f64, power: f64) -> (i64, i64) {
    let units = (value * power + 0.5_f64.copysign(value)) as i64;
    (units, value.to_bits().wrapping_sub((units as f64 / power).to_bits()).cast_signed())
}

fn pack_floats(values: &[f64], bytes: &mut Vec<u8>) {
    let sample = values.iter().step_by(values.len().div_ceil(SAMPLE).max(1));
    let bits = |power: &f64| {
        let (units, rests): (Vec<_>, Vec<_>) = sample.clone().map(|x| split(*x, *power)).unzip();
        frame_of(&units).1 + frame_of(&rests).1
    };
    match POWERS_OF_TEN.iter().map(bits).enumerate().min_by_key(|(_, bits)| *bits) {
        Some((digits, ..48)) => {
            let power = POWERS_OF_TEN[digits];
            let (units, rests): (Vec<_>, Vec<_>) = values.iter().map(|x| split(*x, power)).unzip();
            bytes.push(digits as u8);
            pack(&units, bytes);
            pack(&rests, bytes);
        }
        _ => {
            bytes.push(u8::MAX);
            pack(&values.iter().map(|value| value.to_bits().cast_signed()).collect_vec(), bytes);
        }
    }
}

/// The bits of each.
fn unpack_floats(bytes: &mut &[u8], count: usize) -> Option<Vec<i64>> {
    let ([digits], mut words) = (next(bytes)?, unpack(bytes, count)?);
    if let Some(power) = POWERS_OF_TEN.get(usize::from(digits)) {
        for (word, rest) in words.iter_mut().zip(unpack(bytes, count)?) {
            *word = (*word as f64 / power).to_bits().cast_signed().wrapping_add(rest);
        }
    }
    Some(words)
}

/// The least of `words`, and how many bits the distance from it can take.
fn frame_of(words: &[i64]) -> (i64, u32) {
    let wider = |(least, most): (i64, i64), word: &i64| (least.min(*word), most.max(*word));
    let (least, most) = words.iter().fold((i64::MAX, i64::MIN), wider);
    (least, u64::BITS - most.abs_diff(least).leading_zeros())
}

fn pack(words: &[i64], bytes: &mut Vec<u8>) {
    for run in words.chunks(RUN) {
        let (least, width) = frame_of(run);
        bytes.extend(least.to_le_bytes());
        bytes.push(width as u8);
        let (mut pending, mut bits) = (0_u128, 0);
        for word in run {
            pending |= u128::from(word.abs_diff(least)) << bits;
            bits += width;
            if bits >= u64::BITS {
                bytes.extend((pending as u64).to_le_bytes());
                (pending, bits) = (pending >> u64::BITS, bits - u64::BITS);
            }
        }
        if bits > 0 {
            bytes.extend((pending as u64).to_le_bytes());
        }
    }
}

fn unpack(bytes: &mut &[u8], count: usize) -> Option<Vec<i64>> {
    let mut words = Vec::with_capacity(count.min(bytes.len().saturating_mul(RUN)));
    while words.len() < count {
        let (least, [width]) = (i64::from_le_bytes(next(bytes)?), next(bytes)?);
        let width = u32::from(width);
        let mask = u64::MAX.unbounded_shr(u64::BITS.checked_sub(width)?);
        let (mut pending, mut bits) = (0_u128, 0);
        for _ in 0..RUN.min(count - words.len()) {
            if bits < width {
                pending |= u128::from(u64::from_le_bytes(next(bytes)?)) << bits;
                bits += u64::BITS;
            }
            words.push(least.wrapping_add_unsigned(pending as u64 & mask));
            (pending, bits) = (pending >> width, bits - width);
        }
    }
    Some(words)
}

fn next<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
