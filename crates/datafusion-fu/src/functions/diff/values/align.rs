//! Converts one side's values to the common form.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, LargeListArray, StructArray, new_null_array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Field, Int64Type};
use datafusion::common::{Result, internal_datafusion_err, internal_err};

use super::common::{Common, Leaf, member_fields};
use super::exact;
use crate::common::canonical::{canonical, sorted_within};
use crate::common::kernels::covered;
use crate::common::types::item_of;
use crate::common::units::nanos_per_tick;

impl Common {
    pub fn align(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match (self, array.data_type()) {
            (_, DataType::Null) => Ok(new_null_array(&self.data_type(), array.len())),
            (_, DataType::Dictionary(..) | DataType::RunEndEncoded(..)) => {
                self.align(&unpacked(array)?)
            }
            (Self::Leaf(Leaf::Cast(to), _), own) if own == to => canonical(array),
            (Self::Leaf(Leaf::Cast(to), _), _) => canonical(&cast(&canonical(array)?, to)?),
            (Self::Leaf(Leaf::Nanos, _), _) => nanos(array, self.data_type()),
            (Self::Leaf(Leaf::Exact(float), _), _) => exact::numbers(array, *float),
            (Self::Leaf(Leaf::Text(folding), _), _) => folding.apply(array),
            (Self::List(item) | Self::Map(item), _) => align_list(item, array),
            (Self::Struct(members), _) => {
                let fields = array.as_struct();
                align_struct(members, fields, |_, name| fields.column_by_name(name))
            }
        }
    }
}

fn unpacked(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match (array.as_any_dictionary_opt(), array.data_type()) {
        (Some(coded), _) if coded.values().data_type().is_nested() => {
            take(coded.values(), coded.keys(), None)?
        }
        (_, DataType::RunEndEncoded(_, values)) => cast(array, values.data_type())?,
        _ => canonical(array)?,
    })
}

fn align_struct<'a>(
    members: &[(String, Common)],
    array: &StructArray,
    column: impl Fn(usize, &str) -> Option<&'a ArrayRef>,
) -> Result<ArrayRef> {
    let columns =
        members.iter().enumerate().map(|(index, (name, common))| match column(index, name) {
            Some(column) => common.align(column),
            None => Ok(new_null_array(&common.data_type(), array.len())),
        });
    let (columns, nulls) = (columns.collect::<Result<_>>()?, array.nulls().cloned());
    Ok(Arc::new(StructArray::try_new_with_length(
        member_fields(members),
        columns,
        nulls,
        array.len(),
    )?))
}

fn align_list(item: &Common, array: &ArrayRef) -> Result<ArrayRef> {
    let field = |data_type| Arc::new(Field::new_list_field(data_type, true));
    let (offsets, values) = match (array.as_map_opt(), item, item_of(array.data_type())) {
        (Some(map), Common::Struct(parts), _) => {
            let (offsets, entries) = covered(map.offsets(), map.entries());
            let entries = entries.as_struct();
            let entries = align_struct(parts, entries, |index, _| entries.columns().get(index))?;
            let entries = sorted_within(&offsets, &entries)?;
            (OffsetBuffer::from_lengths(offsets.lengths()), entries)
        }
        (.., Some(own)) => {
            let list = cast(array, &DataType::LargeList(field(own.clone())))?;
            let list = list.as_list::<i64>();
            let (offsets, values) = covered(list.offsets(), list.values());
            (offsets, item.align(&values)?)
        }
        _ => return internal_err!("expected a list or a map, got {}", array.data_type()),
    };
    let nulls = array.nulls().cloned();
    Ok(Arc::new(LargeListArray::try_new(field(item.data_type()), offsets, values, nulls)?))
}

fn nanos(array: &ArrayRef, data_type: DataType) -> Result<ArrayRef> {
    let unit =
        nanos_per_tick(array.data_type()).ok_or_else(|| internal_datafusion_err!("not a time"))?;
    let ticks = cast(array, &DataType::Int64)?;
    let nanos =
        ticks.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(|n| i128::from(n) * unit);
    Ok(Arc::new(nanos.with_data_type(data_type)))
}
