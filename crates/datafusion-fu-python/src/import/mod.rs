//! Frames and readers of other libraries as tables, through the Arrow C stream.

mod reader;
mod scan;
mod slices;
mod table;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::resources_datafusion_err;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::memory_pool::MemoryConsumer;
use parking_lot::Mutex;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::Error;
use reader::Reader;
pub use slices::plain_type;
pub use table::ForeignTable;
use table::Rows;

#[pyclass(frozen, module = "datafusion_fu._native")]
#[derive(Debug)]
pub struct Table(Arc<ForeignTable>);

impl Table {
    pub fn provider(&self) -> Arc<dyn TableProvider> {
        self.0.clone()
    }

    /// Reads on the caller's thread, as a reader over a database's cursor may require.
    pub fn collect(
        engine: &Engine,
        name: String,
        stream: &Bound<'_, PyAny>,
        is_held: bool,
    ) -> PyResult<Self> {
        let (py, mut reader) = (stream.py(), Reader::open(name.clone(), stream)?);
        let pool = &engine.session.context().runtime_env().memory_pool;
        let reservation = MemoryConsumer::new(format!("the table {name}")).register(pool);
        let (mut batches, mut counter) = (Vec::new(), RecordBatchMemoryCounter::new());
        while let Some(batch) = py.detach(|| reader.next()) {
            py.check_signals()?;
            let batch = batch.map_err(|error| match error.to_string() {
                // The C stream carries an exception of a reader written in Python only as text.
                text if text.contains("KeyboardInterrupt") => PyKeyboardInterrupt::new_err(()),
                _ => Error::from(error).raised(&engine.secrets),
            })?;
            if !is_held {
                reservation.try_grow(counter.count_batch(&batch)).map_err(|error| {
                    let way_out = "to read it once without holding it, wrap it in stream()";
                    Error::from(resources_datafusion_err!("{}; {way_out}", error.message()))
                })?;
            }
            batches.push(batch);
        }
        // It tells an empty frame, whose categories are known, from a stream.
        batches.extend(batches.is_empty().then(|| RecordBatch::new_empty(reader.schema())));
        let rows = Rows::Held { batches, _reservation: reservation };
        Ok(Self(Arc::new(ForeignTable::new(name, reader.schema(), rows)?)))
    }
}

#[pymethods]
impl Table {
    /// A table that is read as a query runs, and only once.
    #[staticmethod]
    fn streamed(name: String, stream: &Bound<'_, PyAny>) -> PyResult<Self> {
        let reader = Reader::open(name.clone(), stream)?;
        let schema = reader.schema();
        Ok(Self(Arc::new(ForeignTable::new(name, schema, Rows::Once(Mutex::new(Some(reader))))?)))
    }
}
