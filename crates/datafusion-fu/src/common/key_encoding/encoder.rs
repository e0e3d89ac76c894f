//! Reads the rows of any Arrow array into the key encoding.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::*;
use datafusion::common::Result;

use super::encoding;
use super::encoding::{Counted, NULL, Nanos};
use crate::common::units::nanos_per_tick;

/// Appends the encoding of a row.
pub(crate) type Encoder = Box<dyn Fn(usize, &mut Vec<u8>)>;

pub(crate) fn encoder(array: &ArrayRef) -> Result<Encoder> {
    let encode = non_null_encoder(array)?;
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned() else {
        return Ok(encode);
    };
    Ok(Box::new(move |row, out| if nulls.is_null(row) { out.push(NULL) } else { encode(row, out) }))
}

fn non_null_encoder(array: &ArrayRef) -> Result<Encoder> {
    use DataType::*;
    macro_rules! bytes {
        ($kind:expr, $array:expr) => {{
            let array = $array.clone();
            Box::new(move |row, out| encoding::bytes($kind, array.value(row).as_ref(), out))
        }};
    }
    Ok(match array.data_type() {
        Null => Box::new(|_, out| out.push(NULL)),
        Boolean => {
            let values = array.as_boolean().values().clone();
            Box::new(move |row, out| encoding::boolean(values.value(row), out))
        }
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => {
            each::<Int64Type>(&cast(array, &Int64)?, |n, out| {
                encoding::whole(n < 0, n.unsigned_abs(), out);
            })
        }
        UInt64 => each::<UInt64Type>(array, |n, out| encoding::whole(false, n, out)),
        Float16 | Float32 | Float64 => {
            each::<Float64Type>(&cast(array, &Float64)?, encoding::float)
        }
        Decimal32(_, scale) => decimals::<Decimal32Type>(array, *scale, i256::from),
        Decimal64(_, scale) => decimals::<Decimal64Type>(array, *scale, i256::from),
        Decimal128(_, scale) => decimals::<Decimal128Type>(array, *scale, i256::from_i128),
        Decimal256(_, scale) => decimals::<Decimal256Type>(array, *scale, |n| n),
        Timestamp(..) | Date32 | Date64 => times(array, Nanos::Instant)?,
        Time32(_) | Time64(_) => times(array, Nanos::TimeOfDay)?,
        Duration(_) => times(array, Nanos::Duration)?,
        Interval(_) => {
            let intervals = cast(array, &Interval(IntervalUnit::MonthDayNano))?;
            each::<IntervalMonthDayNanoType>(&intervals, |interval, out| {
                encoding::interval(interval.months, interval.days, interval.nanoseconds, out);
            })
        }
        Utf8 => bytes!(Counted::Text, array.as_string::<i32>()),
        LargeUtf8 => bytes!(Counted::Text, array.as_string::<i64>()),
        Utf8View => bytes!(Counted::Text, array.as_string_view()),
        Binary => bytes!(Counted::Binary, array.as_binary::<i32>()),
        LargeBinary => bytes!(Counted::Binary, array.as_binary::<i64>()),
        BinaryView => bytes!(Counted::Binary, array.as_binary_view()),
        FixedSizeBinary(_) => bytes!(Counted::Binary, array.as_fixed_size_binary()),
        List(_) => offset_lists::<i32>(array)?,
        LargeList(_) => offset_lists::<i64>(array)?,
        ListView(item) => non_null_encoder(&cast(array, &List(item.clone()))?)?,
        LargeListView(item) => non_null_encoder(&cast(array, &LargeList(item.clone()))?)?,
        FixedSizeList(_, size) => {
            let size = size.as_usize();
            lists(array.as_fixed_size_list().values(), move |row| row * size..(row + 1) * size)?
        }
        Struct(_) => {
            let fields = encoders(array.as_struct().columns())?;
            Box::new(move |row, out| {
                encoding::header(Counted::Tuple, fields.len(), out);
                fields.iter().for_each(|field| field(row, out));
            })
        }
        Map(..) => maps(array)?,
        Union(variants, _) => {
            let union = array.as_union().clone();
            let variants = variants.iter().map(|(id, _)| Ok((id, encoder(union.child(id))?)));
            let variants: Vec<_> = variants.collect::<Result<_>>()?;
            Box::new(move |row, out| {
                for (_, variant) in variants.iter().filter(|(id, _)| *id == union.type_id(row)) {
                    variant(union.value_offset(row), out);
                }
            })
        }
        Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let values = encoder(dictionary.values())?;
            let keys = cast(dictionary.keys(), &UInt64)?;
            each::<UInt64Type>(&keys, move |key, out| values(key as usize, out))
        }
        RunEndEncoded(_, values) => encoder(&cast(array, values.data_type())?)?,
    })
}

fn encoders(arrays: &[ArrayRef]) -> Result<Vec<Encoder>> {
    arrays.iter().map(encoder).collect()
}

fn each<T: ArrowPrimitiveType>(
    array: &ArrayRef,
    encode: impl Fn(T::Native, &mut Vec<u8>) + 'static,
) -> Encoder {
    let values = array.as_primitive::<T>().values().clone();
    Box::new(move |row, out| encode(values[row], out))
}

fn decimals<T: DecimalType>(array: &ArrayRef, scale: i8, widen: fn(T::Native) -> i256) -> Encoder {
    each::<T>(array, move |unscaled, out| encoding::decimal(widen(unscaled), scale, out))
}

fn times(array: &ArrayRef, kind: Nanos) -> Result<Encoder> {
    let (ticks, tick) =
        (cast(array, &DataType::Int64)?, nanos_per_tick(array.data_type()).unwrap_or(1));
    Ok(each::<Int64Type>(&ticks, move |n, out| encoding::nanos(kind, i128::from(n) * tick, out)))
}

fn offset_lists<O: OffsetSizeTrait>(array: &ArrayRef) -> Result<Encoder> {
    let list = array.as_list::<O>();
    let offsets = list.offsets().clone();
    lists(list.values(), move |row| offsets[row].as_usize()..offsets[row + 1].as_usize())
}

fn lists(items: &ArrayRef, range: impl Fn(usize) -> Range<usize> + 'static) -> Result<Encoder> {
    let item = encoder(items)?;
    Ok(Box::new(move |row, out| {
        encoding::header(Counted::List, range(row).len(), out);
        range(row).for_each(|index| item(index, out));
    }))
}

fn maps(array: &ArrayRef) -> Result<Encoder> {
    let offsets = array.as_map().offsets().clone();
    let key_and_value = encoders(array.as_map().entries().columns())?;
    Ok(Box::new(move |row, out| {
        let entry = |index: i32| {
            let mut entry = Vec::new();
            key_and_value.iter().for_each(|part| part(index.as_usize(), &mut entry));
            entry
        };
        let mut entries: Vec<_> = (offsets[row]..offsets[row + 1]).map(entry).collect();
        entries.sort_unstable();
        encoding::header(Counted::Map, entries.len(), out);
        entries.iter().for_each(|entry| out.extend_from_slice(entry));
    }))
}
