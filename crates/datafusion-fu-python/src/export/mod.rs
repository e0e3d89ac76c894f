//! Results as Arrow C streams, which other libraries read.

mod categories;
mod columns;
mod origin;
mod running;

use arrow::ffi::FFI_ArrowSchema;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use datafusion::arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{Error, Result};
pub use columns::Columns;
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
    pub async fn of(frame: DataFrame, columns: &Columns) -> Result<Self> {
        let (mut rows, mut batches) = (datafusion_fu_session::start(frame).await?, Vec::new());
        while let Some(batch) = rows.try_next().await? {
            batches.push(columns.convert(&batch)?);
        }
        if batches.is_empty() {
            // Only a batch can carry the categories.
            batches.push(columns.convert(&RecordBatch::new_empty(rows.schema()))?);
        }
        Ok(Self { schema: columns.schema().clone(), batches })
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
