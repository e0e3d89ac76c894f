//! The pack's one notion of equality: 0.0 equals -0.0, every NaN equals every other and sorts above
//! infinity, and no encoding changes an answer. Equal values have one canonical form.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, GenericListArray, ListArray, MapArray,
    OffsetSizeTrait, StructArray, UInt32Array, UnionArray, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, cast, take};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Field, FieldRef, Fields, Float16Type, Float32Type, Float64Type,
    UnionFields,
};
use datafusion::common::Result;
use half::f16;

use super::kernels::{covered, ranges};
use super::types::contains;

/// Whether equal values of this type can still be told apart, as 0.0 and -0.0 can.
pub(crate) fn needs_normalizing(data_type: &DataType) -> bool {
    contains(data_type, &|t| t.is_floating() || matches!(t, DataType::Map(..)))
}

/// Whether [`canonical`] can differ from its input.
pub(crate) fn needs_rewriting(data_type: &DataType) -> bool {
    use DataType::{Dictionary, LargeListView, ListView, RunEndEncoded};
    let is_encoded = |t: &DataType| {
        matches!(t, Dictionary(..) | RunEndEncoded(..) | ListView(_) | LargeListView(_))
    };
    needs_normalizing(data_type) || contains(data_type, &is_encoded)
}

/// The type that [`canonical`] gives for `data_type`.
pub(crate) fn canonical_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        _ if !needs_rewriting(data_type) => data_type.clone(),
        Dictionary(_, values) => canonical_type(&unpacked(values)),
        RunEndEncoded(_, values) => canonical_type(values.data_type()),
        List(item) | ListView(item) | Map(item, _) => List(canonical_field(item)),
        LargeList(item) | LargeListView(item) => LargeList(canonical_field(item)),
        FixedSizeList(item, size) => FixedSizeList(canonical_field(item), *size),
        Struct(fields) => Struct(canonical_fields(fields)),
        Union(fields, mode) => Union(canonical_variants(fields), *mode),
        other => other.clone(),
    }
}

/// Views unpack a dictionary without copying its text once per row.
fn unpacked(dictionary_values: &DataType) -> DataType {
    match dictionary_values {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        other => other.clone(),
    }
}

fn canonical_field(field: &FieldRef) -> FieldRef {
    let data_type = canonical_type(field.data_type());
    // Unpacking can bring out NULLs that sat among a dictionary's values.
    let nullable = field.is_nullable() || &data_type != field.data_type();
    Arc::new(Field::clone(field).with_data_type(data_type).with_nullable(nullable))
}

fn canonical_fields(fields: &Fields) -> Fields {
    fields.iter().map(canonical_field).collect()
}

fn canonical_variants(fields: &UnionFields) -> UnionFields {
    fields.iter().map(|(id, field)| (id, canonical_field(field))).collect()
}

/// `array` in a form on which Arrow's hashing, sorting and row format follow the pack's equality.
///
/// At any depth: floats have one zero and one NaN, dictionaries and runs are unpacked, and a map
/// becomes the sorted list of its entries. An array with none of those is returned as it is.
pub(crate) fn canonical(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    macro_rules! floats {
        ($type:ty, $nan:expr, $zero:expr) => {{
            // Adding zero turns -0.0 into 0.0 and changes nothing else.
            let one_form = |x: <$type as ArrowPrimitiveType>::Native| {
                if x.is_nan() { $nan } else { x + $zero }
            };
            Arc::new(array.as_primitive::<$type>().unary::<_, $type>(one_form))
        }};
    }
    Ok(match array.data_type() {
        data_type if !needs_rewriting(data_type) => Arc::clone(array),
        Float16 => floats!(Float16Type, f16::NAN, f16::ZERO),
        Float32 => floats!(Float32Type, f32::NAN, 0.0),
        Float64 => floats!(Float64Type, f64::NAN, 0.0),
        Dictionary(_, values) => {
            let dictionary = array.as_any_dictionary();
            let values = canonical(&cast(dictionary.values(), &unpacked(values))?)?;
            take(&values, dictionary.keys(), None)?
        }
        RunEndEncoded(_, values) => canonical(&cast(array, values.data_type())?)?,
        ListView(item) => canonical(&cast(array, &List(Arc::clone(item)))?)?,
        LargeListView(item) => canonical(&cast(array, &LargeList(Arc::clone(item)))?)?,
        List(item) => list(array.as_list::<i32>(), item)?,
        LargeList(item) => list(array.as_list::<i64>(), item)?,
        FixedSizeList(item, size) => {
            let values = canonical(array.as_fixed_size_list().values())?;
            let (item, nulls) = (canonical_field(item), array.nulls().cloned());
            let length = array.len();
            Arc::new(FixedSizeListArray::try_new_with_length(item, *size, values, nulls, length)?)
        }
        Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(canonical);
            let (fields, nulls) = (canonical_fields(fields), array.nulls().cloned());
            Arc::new(StructArray::try_new(fields, columns.collect::<Result<_>>()?, nulls)?)
        }
        Map(entry, _) => sorted_entries(array.as_map(), entry)?,
        Union(..) => {
            let (fields, ids, offsets, children) = array.as_union().clone().into_parts();
            let children = children.iter().map(canonical).collect::<Result<_>>()?;
            Arc::new(UnionArray::try_new(canonical_variants(&fields), ids, offsets, children)?)
        }
        _ => Arc::clone(array),
    })
}

fn list<O: OffsetSizeTrait>(list: &GenericListArray<O>, item: &FieldRef) -> Result<ArrayRef> {
    let (offsets, values) = covered(list.offsets(), list.values());
    let (item, nulls) = (canonical_field(item), list.nulls().cloned());
    Ok(Arc::new(GenericListArray::try_new(item, offsets, canonical(&values)?, nulls)?))
}

fn sorted_entries(map: &MapArray, entry: &FieldRef) -> Result<ArrayRef> {
    let (offsets, entries) = covered(map.offsets(), map.entries());
    let entries = sorted_within(&offsets, &canonical(&entries)?)?;
    let (entry, nulls) = (canonical_field(entry), map.nulls().cloned());
    Ok(Arc::new(ListArray::try_new(entry, offsets, entries, nulls)?))
}

/// `values`, with each range between two `offsets` sorted.
pub(crate) fn sorted_within(offsets: &[i32], values: &dyn Array) -> Result<ArrayRef> {
    let order = order_within(offsets, &[(values, SortOptions::default())])?;
    Ok(take(values, &UInt32Array::from(order), None)?)
}

/// The rows of `keys`, with each range between two `offsets` in their order. Ties stay as they are.
pub(crate) fn order_within(
    offsets: &[i32],
    keys: &[(&dyn Array, SortOptions)],
) -> Result<Vec<u32>> {
    let by = keys.iter().map(|(key, options)| make_comparator(*key, *key, *options));
    let by = by.collect::<Result<Vec<_>, _>>()?;
    let compare = |a: &u32, b: &u32| {
        let mut orders = by.iter().map(|by| by(*a as usize, *b as usize));
        orders.find(|order| order.is_ne()).unwrap_or_else(|| a.cmp(b))
    };
    let mut order: Vec<u32> = (0..keys[0].0.len() as u32).collect();
    ranges(offsets).for_each(|rows| order[rows].sort_unstable_by(compare));
    Ok(order)
}
