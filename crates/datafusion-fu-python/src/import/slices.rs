//! Slices of a foreign column that count as no more memory than their own rows take.
//!
//! Operators charge a batch for the whole of each buffer that it points into, so a sort would take
//! every slice of a 10 GB frame for 10 GB.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, GenericByteArray, GenericByteViewArray,
    GenericListArray, MapArray, OffsetSizeTrait, make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{
    ByteArrayType, ByteViewType, DataType, Decimal128Type, FieldRef,
};
use datafusion::arrow::error::ArrowError;
use datafusion_fu_files::with_nulls_shown;

type Result<T> = std::result::Result<T, ArrowError>;

/// The type of a column's values, whatever their encoding.
pub fn plain_type(given: &DataType) -> DataType {
    match given {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::RunEndEncoded(_, values) => plain_type(values.data_type()),
        DataType::ListView(item) => DataType::List(Arc::clone(item)),
        DataType::LargeListView(item) => DataType::LargeList(Arc::clone(item)),
        plain => plain.clone(),
    }
}

/// These `rows` of `column`, in its [`plain_type`].
pub fn plain_slice(column: &ArrayRef, rows: Range<usize>) -> Result<ArrayRef> {
    let mut slice = column.slice(rows.start, rows.len());
    // A cast would go through the whole dictionary for each slice.
    if let Some(coded) = slice.as_any_dictionary_opt() {
        slice = take(coded.values(), coded.keys(), None)?;
    }
    with_nulls_shown(&narrowed(&cast(&slice, &plain_type(column.data_type()))?)?)
}

fn narrowed(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    // DuckDB passes a HUGEINT as one, and a 39th digit would be cut when it is printed.
    if let Decimal128(digits @ 38, _) = array.data_type() {
        array.as_primitive::<Decimal128Type>().validate_decimal_precision(*digits)?;
    }
    let nulls = array.nulls().map(|nulls| NullBuffer::new(bits(nulls.inner())));
    Ok(match array.data_type() {
        Boolean => Arc::new(BooleanArray::new(bits(array.as_boolean().values()), nulls)),
        Utf8 => texts(array.as_string::<i32>(), nulls)?,
        LargeUtf8 => texts(array.as_string::<i64>(), nulls)?,
        Binary => texts(array.as_binary::<i32>(), nulls)?,
        LargeBinary => texts(array.as_binary::<i64>(), nulls)?,
        Utf8View => views(array.as_string_view()),
        BinaryView => views(array.as_binary_view()),
        List(item) => list(item, array.as_list::<i32>(), nulls)?,
        LargeList(item) => list(item, array.as_list::<i64>(), nulls)?,
        Map(entry, is_sorted) => {
            let (map, (offsets, used)) = (array.as_map(), rebased(array.as_map().offsets()));
            let entries: ArrayRef = Arc::new(map.entries().slice(used.start, used.len()));
            let entries = narrowed(&entries)?.as_struct().clone();
            Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, *is_sorted)?)
        }
        // Slicing has cut the buffers and children of these to their rows.
        own if own.is_primitive()
            || matches!(own, FixedSizeBinary(_) | FixedSizeList(..) | Struct(_)) =>
        {
            let data = array.to_data();
            let child = |child: &ArrayData| Ok(narrowed(&make_array(child.clone()))?.to_data());
            let children = data.child_data().iter().map(child).collect::<Result<_>>()?;
            let buffers = data.buffers().iter().cloned().map(apart).collect();
            let data = data.into_builder().nulls(nulls).buffers(buffers).child_data(children);
            make_array(data.build()?)
        }
        _ => Arc::clone(array),
    })
}

/// The same bytes, with no copy, as a buffer that knows of no others around them.
fn apart(buffer: Buffer) -> Buffer {
    struct Owner(Buffer);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    // An empty `Bytes` need not be aligned.
    if buffer.is_empty() { buffer } else { Bytes::from_owner(Owner(buffer)).into() }
}

fn bits(bits: &BooleanBuffer) -> BooleanBuffer {
    let bytes = bits
        .inner()
        .slice_with_length(bits.offset() / 8, (bits.offset() % 8 + bits.len()).div_ceil(8));
    BooleanBuffer::new(apart(bytes), bits.offset() % 8, bits.len())
}

/// `offsets` from zero, and the values that they cover.
fn rebased<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>) -> (OffsetBuffer<O>, Range<usize>) {
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);
    let own = OffsetBuffer::new(offsets.iter().map(|offset| *offset - first).collect());
    (own, first.as_usize()..last.as_usize())
}

fn texts<T: ByteArrayType>(
    array: &GenericByteArray<T>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (offsets, used) = rebased(array.offsets());
    let values = apart(array.values().slice_with_length(used.start, used.len()));
    Ok(Arc::new(GenericByteArray::<T>::try_new(offsets, values, nulls)?))
}

/// Views may point anywhere in their buffers, so the longer texts are copied.
fn views<T: ByteViewType>(array: &GenericByteViewArray<T>) -> ArrayRef {
    Arc::new(array.gc())
}

fn list<O: OffsetSizeTrait>(
    item: &FieldRef,
    array: &GenericListArray<O>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (offsets, used) = rebased(array.offsets());
    let items = narrowed(&array.values().slice(used.start, used.len()))?;
    Ok(Arc::new(GenericListArray::try_new(Arc::clone(item), offsets, items, nulls)?))
}
