//! Results as Arrow C streams, which other libraries read.

mod categories;
mod columns;
mod libraries;
mod origin;
mod running;

use std::sync::Arc;

use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion::arrow::array::{
    RecordBatch, RecordBatchIterator, RecordBatchOptions, RecordBatchReader,
};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{Error, Result};
pub use columns::Columns;
pub use libraries::Library;
pub use running::running;

pub fn schema_capsule<'py>(py: Python<'py>, schema: &SchemaRef) -> PyResult<Bound<'py, PyCapsule>> {
    let schema = FFI_ArrowSchema::try_from(schema.as_ref()).map_err(Error::from)?;
    PyCapsule::new_with_value(py, schema, c"arrow_schema")
}

fn stream_capsule(
    py: Python<'_>,
    reader: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    // The stream's own callback would abort on a name that holds a NUL.
    FFI_ArrowSchema::try_from(reader.schema().as_ref()).map_err(Error::from)?;
    PyCapsule::new_with_value(
        py,
        FFI_ArrowArrayStream::new(Box::new(reader)),
        c"arrow_array_stream",
    )
}

/// A whole result. It is the caller's, and so outside the memory limit.
#[pyclass(frozen, module = "datafusion_fu._native")]
#[derive(Debug)]
pub struct Batches {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl Batches {
    pub async fn of(frame: DataFrame, columns: &Columns, library: Library) -> Result<Self> {
        let (mut rows, mut batches) = (datafusion_fu_session::start(frame).await?, Vec::new());
        while let Some(batch) = rows.try_next().await? {
            batches.push(columns.convert(&batch)?);
        }
        if batches.is_empty() {
            // Only a batch can carry the categories.
            batches.push(columns.convert(&RecordBatch::new_empty(rows.schema()))?);
        }
        let (mut fields, mut adapted) = (Vec::new(), Vec::new());
        for (position, field) in columns.schema().fields().iter().enumerate() {
            let chunks = batches.iter().map(|batch| Arc::clone(batch.column(position))).collect();
            let chunks = library.adapt(field.name(), chunks)?;
            fields.push(Field::clone(field).with_data_type(chunks[0].data_type().clone()));
            adapted.push(chunks);
        }
        let schema = Arc::new(Schema::new(fields));
        for (number, batch) in batches.iter_mut().enumerate() {
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            let columns = adapted.iter().map(|chunks| Arc::clone(&chunks[number])).collect();
            *batch = RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?;
        }
        Ok(Self { schema, batches })
    }
}

#[pymethods]
impl Batches {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer ignore it.
        drop(requested_schema);
        let batches = self.batches.clone().into_iter().map(Ok);
        stream_capsule(py, RecordBatchIterator::new(batches, self.schema.clone()))
    }
}
