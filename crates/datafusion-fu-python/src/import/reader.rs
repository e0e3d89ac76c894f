//! Another library's Arrow C stream. Arrow's own reader refuses a column of NULLs from Polars, and
//! panics on a failure that comes with no message.

use std::ffi::{CStr, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion::arrow::array::{Array, ArrayData, RecordBatch, RecordBatchOptions, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, exec_datafusion_err};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::Error;

type Cause = Box<dyn std::error::Error>;

#[derive(Debug)]
pub struct Reader {
    name: String,
    stream: FFI_ArrowArrayStream,
    schema: SchemaRef,
}

impl Reader {
    /// `capsule` is what `__arrow_c_stream__` gave.
    pub fn open(name: String, capsule: &Bound<'_, PyAny>) -> Result<Self, Error> {
        let open = || -> Result<_, Cause> {
            let capsule = capsule.cast::<PyCapsule>().map_err(PyErr::from)?;
            let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
            // SAFETY: by Arrow's protocol, a capsule of this name points to a stream. It is moved
            // out and left marked as released, as the capsule's destructor expects.
            let mut stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
            let get_schema = stream.release.and(stream.get_schema).ok_or("it was read before")?;
            let mut schema = FFI_ArrowSchema::empty();
            // SAFETY: the stream is not released, and `schema` is ours to fill.
            let status = unsafe { get_schema(&raw mut stream, &raw mut schema) };
            check(status, &mut stream)?;
            if schema.format() != "+s" {
                return Err("it is one column, and no frame".into());
            }
            if let Some(own) = schema.children().find(|own| Field::try_from(*own).is_err()) {
                let name = own.name().unwrap_or_default();
                return Err(format!("its column {name:?} has a library's own type").into());
            }
            Ok((stream, Arc::new(Schema::try_from(&schema)?)))
        };
        let (stream, schema) = open().map_err(|cause| {
            Error::query(format!(
                "{name} cannot be read as a table: {cause}; pass a frame, and cast or drop any column that Arrow has no type for"
            ))
        })?;
        Ok(Self { name, stream, schema })
    }

    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn read(&mut self) -> Result<Option<RecordBatch>, Cause> {
        let get_next = self.stream.get_next.ok_or("it has no batches")?;
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: the stream is not released, and `array` is ours to fill.
        let status = unsafe { get_next(&raw mut self.stream, &raw mut array) };
        check(status, &mut self.stream)?;
        if array.is_released() {
            return Ok(None);
        }
        let row_type = DataType::Struct(self.schema.fields().clone());
        // SAFETY: by Arrow's protocol, each array of a stream has the type of the stream's schema.
        let rows = unsafe {
            drop_buffers_of_nulls(&mut array, &row_type);
            from_ffi_and_data_type(array, row_type)?
        };
        let rows = StructArray::from(without_struct_offsets(&rows, 0, rows.len())?);
        if rows.null_count() > 0 {
            return Err("a whole row is NULL; pass a frame, and not a column of structs".into());
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(Some(RecordBatch::try_new_with_options(self.schema(), rows.into_parts().1, &options)?))
    }
}

/// `status` is what a callback of `stream` has just returned.
fn check(status: c_int, stream: &mut FFI_ArrowArrayStream) -> Result<(), Cause> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: after a failure this gives NULL, or a C string that lasts until the next call.
    let message = stream.get_last_error.and_then(|get| unsafe {
        let start = get(stream);
        (!start.is_null()).then(|| CStr::from_ptr(start).to_string_lossy().into_owned())
    });
    Err(message.unwrap_or_else(|| std::io::Error::from_raw_os_error(status).to_string()).into())
}

/// Polars gives an array of the NULL type a buffer, which it frees without this count.
///
/// # Safety
/// `array` must be a valid array of `data_type`.
unsafe fn drop_buffers_of_nulls(array: &mut FFI_ArrowArray, data_type: &DataType) {
    use DataType::*;
    let children = match data_type {
        Null => return array.n_buffers = 0,
        Struct(fields) => &fields[..],
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => {
            std::slice::from_ref(item)
        }
        _ => &[],
    };
    for (index, field) in children.iter().take(array.num_children()).enumerate() {
        // SAFETY: a valid array points to this many children, each valid for its field.
        unsafe { drop_buffers_of_nulls(&mut **array.children.add(index), field.data_type()) };
    }
}

/// These rows of `data`, with the offset of each struct moved to its fields. Arrow would apply it
/// twice to a struct within a struct.
fn without_struct_offsets(
    data: &ArrayData,
    start: usize,
    count: usize,
) -> Result<ArrayData, ArrowError> {
    let children = data.child_data().iter();
    if let DataType::Struct(_) = data.data_type() {
        let children =
            children.map(|own| without_struct_offsets(own, data.offset() + start, count));
        let builder = ArrayData::builder(data.data_type().clone()).len(count);
        let nulls = data.nulls().map(|nulls| nulls.slice(start, count));
        return builder.nulls(nulls).child_data(children.collect::<Result<_, _>>()?).build();
    }
    let slice = data.slice(start, count);
    if !children.clone().any(|own| own.data_type().is_nested()) {
        return Ok(slice);
    }
    let children = children.map(|own| without_struct_offsets(own, 0, own.len()));
    slice.into_builder().child_data(children.collect::<Result<_, _>>()?).build()
}

impl Iterator for Reader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = catch_unwind(AssertUnwindSafe(|| self.read()));
        let batch = batch.unwrap_or_else(|_| Err("it gave a malformed batch".into()));
        let name = &self.name;
        batch
            .map_err(|cause| exec_datafusion_err!("{name} failed while it was read: {cause}"))
            .transpose()
    }
}
