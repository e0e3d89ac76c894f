//! A stream that runs its query as it is read.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::prelude::DataFrame;
use datafusion_fu_session::Failure;
use futures::TryStreamExt;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tokio::runtime::Handle;

use super::{Columns, stream_capsule};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::runtime;
use crate::task::{Context, Task};

struct Running {
    engine: Arc<Engine>,
    columns: Arc<Columns>,
    process: u32,
    state: State,
}

enum State {
    /// DuckDB asks for several streams, and reads only one.
    Planned(Arc<DataFrame>, Handle),
    Started(Task<RecordBatch>),
    /// It must not pass for a stream that has ended.
    Failed(String),
}

pub fn running<'py>(
    py: Python<'py>,
    engine: &Arc<Engine>,
    frame: Arc<DataFrame>,
    columns: Arc<Columns>,
) -> PyResult<Bound<'py, PyCapsule>> {
    let state = State::Planned(frame, runtime::handle(py, engine.threads)?);
    let (engine, process) = (Arc::clone(engine), std::process::id());
    stream_capsule(py, Running { engine, columns, process, state })
}

impl Running {
    fn read(&mut self) -> Result<Option<RecordBatch>> {
        if self.process != std::process::id() {
            return Err(Error::execution(
                "this stream was opened before the process forked; open another from the result",
            ));
        }
        match &mut self.state {
            State::Planned(frame, runtime) => {
                let (frame, columns) = (Arc::clone(frame), Arc::clone(&self.columns));
                let work = async move |context: &Context<RecordBatch>| {
                    let mut rows = datafusion_fu_session::start(DataFrame::clone(&frame)).await?;
                    while let Some(batch) = rows.try_next().await? {
                        context.send(columns.convert(&batch)?).await;
                    }
                    Ok(())
                };
                let task = Task::spawn(&self.engine, runtime.clone(), work)?;
                self.change_to(State::Started(task));
                self.read()
            }
            State::Started(task) => next_of(task).transpose(),
            State::Failed(message) => Err(Error::execution(message.clone())),
        }
    }

    fn change_to(&mut self, state: State) {
        self.engine.discard(std::mem::replace(&mut self.state, state));
    }
}

/// The reader's thread may hold the GIL, which the query may need. But if it is not Python's, it
/// must not ask for the GIL, whose holder may be waiting for it.
fn next_of(task: &mut Task<RecordBatch>) -> Option<Result<RecordBatch>> {
    // SAFETY: it only reads a thread-local value, and may be called without the GIL.
    let is_pythons = !unsafe { pyo3::ffi::PyGILState_GetThisThreadState() }.is_null();
    let wait = |py: Python<'_>| {
        task.next(py).unwrap_or_else(|exception| {
            let error = Error::execution(exception.to_string());
            if exception.is_instance_of::<PyKeyboardInterrupt>(py) {
                // The C stream carries only text, so Python is made to raise it again.
                // SAFETY: it only sets a flag, and may be called from any thread.
                unsafe { pyo3::ffi::PyErr_SetInterrupt() };
            }
            Some(Err(error))
        })
    };
    is_pythons.then(|| Python::try_attach(wait)).flatten().unwrap_or_else(|| task.next_blocking())
}

impl Iterator for Running {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // A panic that reached the C callback would abort the interpreter.
        let batch = catch_unwind(AssertUnwindSafe(|| self.read()));
        let batch = batch.unwrap_or_else(|panic| Err(Failure::from_panic(panic).into()));
        let fail = |error: Error| {
            let message = error.message(&self.engine.secrets);
            self.change_to(State::Failed(message.clone()));
            ArrowError::ExternalError(message.into())
        };
        batch.map_err(fail).transpose()
    }
}

impl RecordBatchReader for Running {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.columns.schema())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.change_to(State::Failed(String::new()));
    }
}
