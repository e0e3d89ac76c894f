//! Finds the rows at which two aligned arrays differ.

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, UInt64Array, make_comparator,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::common::{Common, child_path};
use crate::common::kernels::warm_text;

/// The rows at which one field differs.
#[derive(Debug)]
pub(crate) struct Difference {
    pub path: String,
    pub rows: BooleanBuffer,
}

/// The rows whose text is pulled into the cache at a time.
const TEXT_STEP: usize = 512;

fn valid_rows(array: &dyn Array) -> BooleanBuffer {
    array.logical_nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), |n| n.into_inner())
}

impl Common {
    /// Each field's differences, in order. Structs are entered where both are there, and reported
    /// whole where one is NULL; lists and maps are always reported whole.
    pub fn differences(&self, old: &ArrayRef, new: &ArrayRef) -> Result<Vec<Difference>> {
        let mut found = Vec::new();
        self.collect("", old, new, &BooleanBuffer::new_set(old.len()), &mut found)?;
        Ok(found)
    }

    /// The rows at which anything differs.
    pub fn differs(&self, old: &ArrayRef, new: &ArrayRef) -> Result<BooleanBuffer> {
        let none = BooleanBuffer::new_unset(old.len());
        Ok(self.differences(old, new)?.iter().fold(none, |any, field| &any | &field.rows))
    }

    fn collect(
        &self,
        path: &str,
        old: &ArrayRef,
        new: &ArrayRef,
        within: &BooleanBuffer,
        found: &mut Vec<Difference>,
    ) -> Result<()> {
        let (old_valid, new_valid) = (valid_rows(old), valid_rows(new));
        let (one_is_null, both_valid) =
            (&old_valid ^ &new_valid, &(&old_valid & &new_valid) & within);
        let values_differ = match self {
            Self::Leaf(leaf, tolerance) => {
                tolerance.exceeded(leaf, old, new, &leaves_differ(old, new)? & &both_valid)?
            }
            Self::List(item) | Self::Map(item) => lists_differ(item, old, new, &both_valid)?,
            Self::Struct(_) => BooleanBuffer::new_unset(old.len()),
        };
        let rows = &(&one_is_null & within) | &(&values_differ & &both_valid);
        found.push(Difference { path: path.to_owned(), rows });
        if let Self::Struct(members) = self {
            let columns = old.as_struct().columns().iter().zip(new.as_struct().columns());
            for ((name, member), (old, new)) in members.iter().zip(columns) {
                member.collect(&child_path(path, name), old, new, &both_valid, found)?;
            }
        }
        Ok(())
    }
}

fn leaves_differ(old: &ArrayRef, new: &ArrayRef) -> Result<BooleanBuffer> {
    if old.data_type() == &DataType::Utf8View {
        let mut differ = BooleanBufferBuilder::new(old.len());
        for start in (0..old.len()).step_by(TEXT_STEP) {
            let sides = [old, new].map(|side| side.slice(start, TEXT_STEP.min(side.len() - start)));
            sides.iter().for_each(|side| warm_text(side));
            differ.append_buffer(distinct(&sides[0], &sides[1])?.values());
        }
        return Ok(differ.finish());
    }
    if !old.data_type().is_nested() {
        return Ok(distinct(old, new)?.into_parts().0);
    }
    let compare = make_comparator(old, new, SortOptions::default())?;
    Ok(BooleanBuffer::collect_bool(old.len(), |row| compare(row, row).is_ne()))
}

fn lists_differ(
    item: &Common,
    old: &ArrayRef,
    new: &ArrayRef,
    rows: &BooleanBuffer,
) -> Result<BooleanBuffer> {
    let (old, new) = (old.as_list::<i64>(), new.as_list::<i64>());
    let is_same_length = |row: &usize| old.value_length(*row) == new.value_length(*row);
    let paired = || rows.set_indices().filter(is_same_length);
    let items = |offsets: &[i64], values: &ArrayRef| {
        let indices = paired().flat_map(|row| offsets[row] as u64..offsets[row + 1] as u64);
        take(values, &UInt64Array::from(indices.collect::<Vec<_>>()), None)
    };
    let items_differ =
        item.differs(&items(old.offsets(), old.values())?, &items(new.offsets(), new.values())?)?;

    let mut differ = BooleanBufferBuilder::new(old.len());
    differ.append_n(old.len(), true);
    let mut start = 0;
    for row in paired() {
        let end = start + old.value_length(row) as usize;
        differ.set_bit(row, (start..end).any(|index| items_differ.value(index)));
        start = end;
    }
    Ok(differ.finish())
}
