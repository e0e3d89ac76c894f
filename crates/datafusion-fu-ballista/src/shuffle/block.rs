//! A batch as one string of bytes, which is read with the help of its schema.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, OffsetSizeTrait, RecordBatch, RecordBatchOptions,
    make_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{Result, exec_datafusion_err, internal_err};

use super::encodings::{
    read_bytes, read_count, read_integers, read_texts, write_bytes, write_count, write_integers,
    write_texts,
};

pub fn can_hold(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            can_hold(item.data_type())
        }
        Struct(fields) => fields.iter().all(|field| can_hold(field.data_type())),
        Null | Boolean => true,
        other => other.is_primitive() || other.is_string() || other.is_binary(),
    }
}

/// Views travel as the type that has offsets.
fn with_offsets(data_type: &DataType) -> Option<DataType> {
    match data_type {
        DataType::Utf8View => Some(DataType::LargeUtf8),
        DataType::BinaryView => Some(DataType::LargeBinary),
        _ => None,
    }
}

/// The width of values that are read as integers, whatever they stand for.
fn integer_width(data_type: &DataType) -> Option<usize> {
    let width = data_type.primitive_width().filter(|width| matches!(width, 4 | 8));
    // This one is only as aligned as its two halves.
    width.filter(|_| !matches!(data_type, DataType::Interval(_)))
}

fn fixed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::FixedSizeBinary(width) => usize::try_from(*width).ok(),
        other => other.primitive_width(),
    }
}

pub fn encode(rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut block = Vec::new();
    write_count(rows.num_rows(), &mut block);
    rows.columns().iter().try_for_each(|column| write(column, &mut block))?;
    Ok(block)
}

pub fn decode(mut block: &[u8], schema: &SchemaRef) -> Result<RecordBatch> {
    let damaged = || exec_datafusion_err!("a shuffle file is damaged; run the query again");
    let count = read_count(&mut block).ok_or_else(damaged)?;
    let columns = schema.fields().iter().map(|field| read(&mut block, field.data_type(), count));
    let columns = columns.map(|column| column.map(make_array)).collect::<Option<_>>();
    let columns = columns.filter(|_| block.is_empty()).ok_or_else(damaged)?;
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

fn write(array: &ArrayRef, block: &mut Vec<u8>) -> Result<()> {
    use DataType::*;
    if let Some(stored) = with_offsets(array.data_type()) {
        return write(&cast(array, &stored)?, block);
    }
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let bits = |bits: &BooleanBuffer| bits.sliced().slice_with_length(0, bits.len().div_ceil(8));
    write_bytes(&nulls.map(|nulls| bits(nulls.inner())).unwrap_or_default(), block);
    let (data, count) = (array.to_data(), array.len());
    match array.data_type() {
        Null => {}
        Boolean => write_bytes(&bits(array.as_boolean().values()), block),
        Utf8 | Binary | List(_) | Map(..) => write_varying::<i32>(&data, block)?,
        LargeUtf8 | LargeBinary | LargeList(_) => write_varying::<i64>(&data, block)?,
        FixedSizeList(..) => write(array.as_fixed_size_list().values(), block)?,
        Struct(_) => array.as_struct().columns().iter().try_for_each(|own| write(own, block))?,
        flat => match (integer_width(flat), fixed_width(flat)) {
            (Some(4), _) => write_integers(&data.buffer::<i32>(0)[..count], block),
            (Some(_), _) => write_integers(&data.buffer::<i64>(0)[..count], block),
            (_, Some(width)) => {
                write_bytes(&data.buffers()[0][data.offset() * width..][..count * width], block);
            }
            _ => return internal_err!("a block cannot hold a column of type {flat}"),
        },
    }
    Ok(())
}

/// Texts or lists.
fn write_varying<O: OffsetSizeTrait + Into<i64>>(
    data: &ArrayData,
    block: &mut Vec<u8>,
) -> Result<()> {
    let offsets = &data.buffer::<O>(0)[..=data.len()];
    write_integers(&offsets.windows(2).map(|own| own[1] - own[0]).collect::<Vec<_>>(), block);
    let Some(items) = data.child_data().first() else {
        write_texts(offsets, &data.buffers()[1], block);
        return Ok(());
    };
    let (start, end) = (offsets[0].as_usize(), offsets[data.len()].as_usize());
    write(&make_array(items.clone()).slice(start, end - start), block)
}

/// `None` if `block` is damaged.
fn read(block: &mut &[u8], data_type: &DataType, count: usize) -> Option<ArrayData> {
    use DataType::*;
    if let Some(stored) = with_offsets(data_type) {
        return Some(cast(&make_array(read(block, &stored, count)?), data_type).ok()?.to_data());
    }
    let valid = Some(read_bytes(block)?).filter(|valid| !valid.is_empty());
    if valid.as_ref().is_some_and(|valid| valid.len() != count.div_ceil(8)) {
        return None;
    }
    let nulls = valid.map(|valid| BooleanBuffer::new(valid.as_ref().into(), 0, count));
    let (buffers, children) = match data_type {
        Null => (vec![], vec![]),
        Utf8 | Binary => read_varying::<i32>(block, None, count)?,
        LargeUtf8 | LargeBinary => read_varying::<i64>(block, None, count)?,
        List(item) | Map(item, _) => read_varying::<i32>(block, Some(item.data_type()), count)?,
        LargeList(item) => read_varying::<i64>(block, Some(item.data_type()), count)?,
        FixedSizeList(item, size) => {
            let items = count.checked_mul(usize::try_from(*size).ok()?)?;
            (vec![], vec![read(block, item.data_type(), items)?])
        }
        Struct(fields) => {
            let columns = fields.iter().map(|field| read(block, field.data_type(), count));
            (vec![], columns.collect::<Option<_>>()?)
        }
        flat => {
            let values = match integer_width(flat) {
                Some(4) => read_integers(block, count, |integer| integer as i32)?.into(),
                Some(_) => read_integers(block, count, |integer| integer)?.into(),
                None => Buffer::from(read_bytes(block)?.as_ref()),
            };
            (vec![values], vec![])
        }
    };
    let data = ArrayData::builder(data_type.clone()).len(count).nulls(nulls.map(NullBuffer::new));
    data.buffers(buffers).child_data(children).build().ok()
}

/// The buffers and children of lists of `item`, or else of texts.
fn read_varying<O: OffsetSizeTrait + Into<i64>>(
    block: &mut &[u8],
    item: Option<&DataType>,
    count: usize,
) -> Option<(Vec<Buffer>, Vec<ArrayData>)> {
    let mut total = 0_usize;
    let mut offsets = read_integers(block, count, |length| {
        let start = total;
        total = total.saturating_add(length as usize);
        O::usize_as(start)
    })?;
    offsets.push(O::from_usize(total)?);
    Some(match item {
        Some(item) => (vec![offsets.into()], vec![read(block, item, total)?]),
        None => {
            let bytes = read_texts(block, &offsets)?;
            (vec![offsets.into(), bytes.into()], vec![])
        }
    })
}
