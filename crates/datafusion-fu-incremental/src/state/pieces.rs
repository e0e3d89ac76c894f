//! Cuts a batch into pieces that hold only their own bytes. An aggregation gives slices of one
//! large batch, and IPC would write all of its text and dictionaries for each.

use datafusion::arrow::array::{
    Array, ArrayData, BinaryViewArray, RecordBatch, StringViewArray, UInt32Array, make_array,
};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

const PIECE_BYTES: usize = 1 << 20;

pub(super) fn of(batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
    let whole = compacted(batch)?;
    let rows = whole.num_rows();
    let bytes = whole.columns().iter().map(|column| match column.data_type().primitive_width() {
        Some(width) => rows * width,
        None => column.get_array_memory_size(),
    });
    let pieces = bytes.sum::<usize>().div_ceil(PIECE_BYTES);
    if pieces <= 1 || rows <= 1 {
        return Ok(vec![whole]);
    }
    let step = rows.div_ceil(pieces);
    (0..rows).step_by(step).map(|at| compacted(&whole.slice(at, step.min(rows - at)))).collect()
}

fn compacted(batch: &RecordBatch) -> Result<RecordBatch> {
    let all = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
    let columns = batch.columns().iter().map(|column| match column.data_type().is_primitive() {
        // Packing copies these.
        true => Ok(column.clone()),
        false => Ok(make_array(own_bytes(take(column, &all, None)?.to_data())?)),
    });
    Ok(RecordBatch::try_new(batch.schema(), columns.collect::<Result<_>>()?)?)
}

fn own_bytes(data: ArrayData) -> Result<ArrayData> {
    Ok(match data.data_type().clone() {
        DataType::Utf8View => StringViewArray::from(data).gc().into_data(),
        DataType::BinaryView => BinaryViewArray::from(data).gc().into_data(),
        ref encoded @ DataType::Dictionary(_, ref values) if values.is_string() => {
            cast(&cast(&make_array(data), values)?, encoded)?.to_data()
        }
        _ if data.child_data().is_empty() => data,
        _ => {
            let children =
                data.child_data().iter().cloned().map(own_bytes).collect::<Result<_>>()?;
            data.into_builder().child_data(children).build()?
        }
    })
}
