//! From a file's nested values to those of its table.

use std::io;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, IntervalMonthDayNanoArray, MapArray, RecordBatch, StructArray,
    make_array, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options, is_null, nullif};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalMonthDayNano};
use datafusion::arrow::error::ArrowError;

pub type Batches = Box<dyn Iterator<Item = io::Result<RecordBatch>> + Send>;

pub fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    let (List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _)) = data_type else {
        return None;
    };
    Some(item)
}

/// A list's or a map's type with `change` applied to that of its items. Any other stays.
pub fn with_item_type(list: &DataType, change: impl Fn(&DataType) -> DataType) -> DataType {
    use DataType::*;
    let item = |old: &Field| Arc::new(old.clone().with_data_type(change(old.data_type())));
    match list {
        List(old) => List(item(old)),
        LargeList(old) => LargeList(item(old)),
        FixedSizeList(old, size) => FixedSizeList(item(old), *size),
        Map(old, is_sorted) => Map(item(old), *is_sorted),
        other => other.clone(),
    }
}

/// A list or map with `items` in place of its own.
pub fn with_items(list: &dyn Array, items: ArrayRef) -> Result<ArrayRef, ArrowError> {
    let data_type = with_item_type(list.data_type(), |_| items.data_type().clone());
    let data = list.to_data().into_builder().data_type(data_type).child_data(vec![items.to_data()]);
    data.build().map(make_array)
}

pub fn items_of(list: &dyn Array) -> ArrayRef {
    make_array(list.to_data().child_data()[0].clone())
}

/// Casts, with the fields of structs matched by name at any depth.
pub fn conform(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, ArrowError> {
    let cast = |array: &dyn Array| {
        cast_with_options(array, wanted, &CastOptions { safe: false, ..CastOptions::default() })
    };
    match (array.data_type(), wanted) {
        (own, _) if own == wanted => Ok(Arc::clone(array)),
        (DataType::FixedSizeBinary(12), DataType::Interval(_)) => cast(&parquet_intervals(array)),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let child = |field: &FieldRef| match array.as_struct().column_by_name(field.name()) {
                Some(child) => conform(child, field.data_type()),
                None => Ok(new_null_array(field.data_type(), array.len())),
            };
            let children = fields.iter().map(child).collect::<Result<_, _>>()?;
            let nulls = array.nulls().cloned();
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                nulls,
                array.len(),
            )?))
        }
        (DataType::Map(..), DataType::Map(entry, is_sorted)) => {
            let (map, DataType::Struct(parts)) = (array.as_map(), entry.data_type()) else {
                return cast(array);
            };
            let own = [map.keys(), map.values()].into_iter().zip(parts);
            let own = own
                .map(|(part, field)| conform(part, field.data_type()))
                .collect::<Result<_, _>>()?;
            let entries = StructArray::try_new(parts.clone(), own, None)?;
            let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
            Ok(Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, *is_sorted)?))
        }
        (own, _) => match item_of(own).and(item_of(wanted)) {
            Some(item) => cast(&with_items(array, conform(&items_of(array), item.data_type())?)?),
            None => cast(array),
        },
    }
}

/// Each is three little-endian numbers: months, days and unsigned milliseconds.
fn parquet_intervals(bytes: &ArrayRef) -> IntervalMonthDayNanoArray {
    IntervalMonthDayNanoArray::from_unary(bytes.as_fixed_size_binary(), |value| {
        let part = |start: usize| std::array::from_fn(|index| value[start + index]);
        let nanos = i64::from(u32::from_le_bytes(part(8))) * 1_000_000;
        IntervalMonthDayNano::new(i32::from_le_bytes(part(0)), i32::from_le_bytes(part(4)), nanos)
    })
}

/// Whether DataFusion's cast would fail, or pair fields by position as it does in a map.
pub fn needs_conforming(own: &DataType, wanted: &DataType) -> bool {
    use DataType::*;
    match (own, wanted) {
        _ if own == wanted => false,
        (FixedSizeBinary(12), Interval(_)) => true,
        (Struct(own), Struct(wanted)) => wanted.iter().any(|field| {
            own.find(field.name())
                .is_some_and(|(_, own)| needs_conforming(own.data_type(), field.data_type()))
        }),
        (List(own), List(wanted)) | (LargeList(own), LargeList(wanted)) => {
            needs_conforming(own.data_type(), wanted.data_type())
        }
        _ => item_of(own).and(item_of(wanted)).is_some(),
    }
}

/// Whether a NULL struct in it can have a field that is not NULL.
pub fn hides_nulls(field: &Field) -> bool {
    match field.data_type() {
        DataType::Struct(fields) => fields
            .iter()
            .any(|child| (field.is_nullable() && !child.is_nullable()) || hides_nulls(child)),
        other => item_of(other).is_some_and(|item| hides_nulls(item)),
    }
}

/// A field of `record`, which is NULL where that is.
pub fn field_of(record: &StructArray, position: usize) -> Result<ArrayRef, ArrowError> {
    match record.null_count() {
        0 => Ok(Arc::clone(record.column(position))),
        _ => nullif(record.column(position), &is_null(record)?),
    }
}

/// The same values, but every field of a NULL struct is NULL, since `get_field` looks no further.
pub fn with_nulls_shown(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Struct(fields) => {
            let child = |position| with_nulls_shown(&field_of(array.as_struct(), position)?);
            let children = (0..fields.len()).map(child).collect::<Result<_, _>>()?;
            let nulls = array.nulls().cloned();
            Ok(Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                children,
                nulls,
                array.len(),
            )?))
        }
        other if item_of(other).is_some_and(|item| hides_nulls(item)) => {
            with_items(array, with_nulls_shown(&items_of(array))?)
        }
        _ => Ok(Arc::clone(array)),
    }
}
