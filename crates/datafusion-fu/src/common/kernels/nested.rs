//! Takes lists apart into offsets and items, and builds lists, structs and maps.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, OffsetSizeTrait, StructArray, UInt32Array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, exec_datafusion_err};

use crate::common::types::{decoded, item_of};

/// Lists of any kind, in one layout: offsets from 0, and no items under a NULL.
#[derive(Debug)]
pub(crate) struct Lists {
    pub offsets: OffsetBuffer<i32>,
    pub items: ArrayRef,
    pub nulls: Option<NullBuffer>,
}

impl Lists {
    pub fn of(array: &ArrayRef) -> Result<Self> {
        let item = item_of(decoded(array.data_type())).cloned().unwrap_or(DataType::Null);
        let lists = cast(array, &list_type(item))?;
        let lists = lists.as_list::<i32>();
        Self::new(lists.offsets(), lists.values(), lists.nulls().cloned())
    }

    pub fn new(offsets: &[i32], items: &dyn Array, nulls: Option<NullBuffer>) -> Result<Self> {
        let (offsets, items) = covered(offsets, items);
        Self { offsets, items, nulls: None }.with_nulls(nulls.as_ref())
    }

    /// With the rows of `more` NULL too.
    pub fn with_nulls(self, more: Option<&NullBuffer>) -> Result<Self> {
        let all = Self { nulls: NullBuffer::union(self.nulls.as_ref(), more), ..self };
        let shown = || {
            all.ranges()
                .enumerate()
                .map(|(row, items)| if all.is_valid(row) { items } else { 0..0 })
        };
        if shown().map(|items| items.len()).sum::<usize>() == all.items.len() {
            return Ok(all);
        }
        let offsets = offsets_of(shown().map(|items| items.len()))?;
        let items = UInt32Array::from_iter_values(shown().flatten().map(|item| item as u32));
        Ok(Self { offsets, items: take(&all.items, &items, None)?, nulls: all.nulls })
    }

    pub fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        ranges(&self.offsets)
    }

    /// Each item's row.
    pub fn owners(&self) -> UInt32Array {
        owners(&self.offsets)
    }

    /// New lists with these lengths, NULL where the old ones are.
    pub fn like(
        &self,
        lengths: impl IntoIterator<Item = usize>,
        items: ArrayRef,
    ) -> Result<ArrayRef> {
        lists_with(lengths, items, self.nulls.clone())
    }
}

pub(crate) fn ranges(offsets: &[i32]) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    offsets.windows(2).map(|bounds| bounds[0] as usize..bounds[1] as usize)
}

pub(crate) fn owners(offsets: &[i32]) -> UInt32Array {
    let rows =
        ranges(offsets).zip(0..).flat_map(|(items, row)| std::iter::repeat_n(row, items.len()));
    UInt32Array::from_iter_values(rows)
}

pub(crate) fn offsets_of(lengths: impl IntoIterator<Item = usize>) -> Result<OffsetBuffer<i32>> {
    let lengths = lengths.into_iter();
    let (mut offsets, mut end) = (Vec::with_capacity(lengths.size_hint().0 + 1), 0);
    offsets.push(0);
    for length in lengths {
        end += length;
        offsets.push(i32::try_from(end).map_err(|_| {
            exec_datafusion_err!(
                "the lists of one batch hold at most {} items, got more; use more partitions or \
                 smaller batches",
                i32::MAX
            )
        })?);
    }
    Ok(OffsetBuffer::new(offsets.into()))
}

pub(crate) fn list_type(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

pub(crate) fn list_of(
    offsets: OffsetBuffer<i32>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let item = Field::new_list_field(items.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(item.into(), offsets, items, nulls)?))
}

pub(crate) fn lists_with(
    lengths: impl IntoIterator<Item = usize>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    list_of(offsets_of(lengths)?, items, nulls)
}

fn nullable_fields<N: Into<String>>(fields: impl IntoIterator<Item = (N, DataType)>) -> Fields {
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

pub(crate) fn record_type<N: Into<String>>(
    fields: impl IntoIterator<Item = (N, DataType)>,
) -> DataType {
    DataType::Struct(nullable_fields(fields))
}

pub(crate) fn record_of<N: Into<String>>(
    fields: impl IntoIterator<Item = (N, ArrayRef)>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let typed =
        fields.into_iter().map(|(name, values)| ((name, values.data_type().clone()), values));
    let (fields, columns): (Vec<_>, _) = typed.unzip();
    Ok(Arc::new(StructArray::try_new(nullable_fields(fields), columns, nulls)?))
}

fn entry_fields(key: &DataType, value: &DataType) -> (FieldRef, Fields) {
    let fields = [Field::new("key", key.clone(), false), Field::new("value", value.clone(), true)];
    let fields = Fields::from(fields.to_vec());
    (Field::new_struct("entries", fields.clone(), false).into(), fields)
}

pub(crate) fn map_type(key: &DataType, value: &DataType) -> DataType {
    DataType::Map(entry_fields(key, value).0, false)
}

pub(crate) fn maps_with(
    lengths: impl IntoIterator<Item = usize>,
    [keys, values]: [ArrayRef; 2],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (entry, fields) = entry_fields(keys.data_type(), values.data_type());
    let entries = StructArray::try_new(fields, vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(entry, offsets_of(lengths)?, entries, nulls, false)?))
}

/// The part of `values` that `offsets` covers, with offsets into it: a slice of a list keeps all
/// the values of its parent, and should not pay for them.
pub(crate) fn covered<O: OffsetSizeTrait>(
    offsets: &[O],
    values: &dyn Array,
) -> (OffsetBuffer<O>, ArrayRef) {
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let offsets = offsets.iter().map(|offset| *offset - first).collect();
    let values = values.slice(first.as_usize(), (last - first).as_usize());
    (OffsetBuffer::new(offsets), values)
}
