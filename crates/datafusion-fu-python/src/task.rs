//! Runs work on a thread with room for deep plans, while Python's thread waits without the GIL and
//! looks out for Ctrl-C.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use datafusion_fu_files::PendingWrites;
use datafusion_fu_session::Failure;
use futures::FutureExt;
use parking_lot::Mutex;
use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::runtime;

const POLL: Duration = Duration::from_millis(100);
/// How long cancelled work may take to stop. Planning cannot be stopped, and is left to end alone.
const GRACE: Duration = Duration::from_secs(2);
/// How long its writes may then take to clean up, which in S3 takes requests.
const CLEANUP: Duration = Duration::from_secs(30);
/// How many items the work may be ahead of its reader.
const AHEAD: usize = 2;
const CONSOLE: &str = "datafusion_fu._console";

/// What the work of a [`Task`] is given.
pub struct Context<T> {
    items: mpsc::Sender<Result<T>>,
    room: Arc<Semaphore>,
    /// For the session's config, if the work may write files.
    pub writes: Arc<PendingWrites>,
}

impl<T> Context<T> {
    pub async fn send(&self, item: T) {
        if let Ok(permit) = self.room.acquire().await {
            permit.forget();
            self.items.send(Ok(item)).ok();
        }
    }
}

/// Work that gives items. Dropping it cancels the work.
pub struct Task<T> {
    engine: Arc<Engine>,
    /// The lock only lets a waiting thread borrow it.
    items: Mutex<mpsc::Receiver<Result<T>>>,
    room: Arc<Semaphore>,
    cancel: Option<oneshot::Sender<()>>,
    is_cleaning: Arc<AtomicBool>,
}

impl<T: Send + 'static> Task<T> {
    pub fn spawn(
        engine: &Arc<Engine>,
        runtime: Handle,
        work: impl AsyncFnOnce(&Context<T>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let ((sender, items), (cancel, cancelled)) = (mpsc::channel(), oneshot::channel());
        let (room, is_cleaning) = (Arc::new(Semaphore::new(AHEAD)), Arc::<AtomicBool>::default());
        let context = Context { items: sender, room: Arc::clone(&room), writes: Arc::default() };
        let (news, has_stopped) = (Arc::clone(&engine.news), Arc::clone(&is_cleaning));
        let run = async move || {
            let outcome = tokio::select! {
                biased;
                _ = cancelled => Ok(Ok(())),
                outcome = AssertUnwindSafe(work(&context)).catch_unwind() => outcome,
            };
            has_stopped.store(true, Relaxed);
            let _plan = std::mem::take(&mut *news.progress.lock());
            context.writes.settled().await;
            if let Err(error) =
                outcome.unwrap_or_else(|panic| Err(Failure::from_panic(panic).into()))
            {
                context.items.send(Err(error)).ok();
            }
        };
        let thread = std::thread::Builder::new().stack_size(engine.stacks.planner);
        thread.spawn(move || runtime.block_on(run())).map_err(Failure::from)?;
        let (engine, items) = (Arc::clone(engine), Mutex::new(items));
        Ok(Self { engine, items, room, cancel: Some(cancel), is_cleaning })
    }

    /// The next item, or `None` once the work has ended. For a thread that is not Python's.
    pub fn next_blocking(&mut self) -> Option<Result<T>> {
        self.room.add_permits(1);
        self.items.get_mut().recv().ok()
    }

    /// The same for Python's threads. An exception from a signal's handler cancels the work.
    pub fn next(&mut self, py: Python<'_>) -> PyResult<Option<Result<T>>> {
        self.room.add_permits(1);
        let mut line = None;
        let mut item = self.wait_for_item(py, &mut line);
        if item.is_err() {
            item = self.stop(py).and(item);
        }
        if let Some(line) = line {
            line.call_method0("close")?;
        }
        let item = item?;
        self.give_warnings(py).map(|()| item)
    }

    fn wait_for_item<'py>(
        &self,
        py: Python<'py>,
        line: &mut Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Result<T>>> {
        loop {
            match py.detach(|| self.items.lock().recv_timeout(POLL)) {
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                item => return Ok(item.ok()),
            }
            let line = match line {
                Some(line) => line,
                None => line.insert(py.import(CONSOLE)?.call_method0("ProgressLine")?),
            };
            let progress = self.engine.news.progress.lock().to_string();
            line.call_method1("update", (progress,))?;
        }
    }

    /// A second Ctrl-C ends the wait.
    fn stop(&mut self, py: Python<'_>) -> PyResult<()> {
        self.cancel = None;
        let started = Instant::now();
        while started.elapsed() < if self.is_cleaning.load(Relaxed) { CLEANUP } else { GRACE } {
            let item = py.detach(|| self.items.lock().recv_timeout(POLL).map(drop));
            if item == Err(RecvTimeoutError::Disconnected) {
                break;
            }
            py.check_signals()?;
        }
        Ok(())
    }

    fn give_warnings(&self, py: Python<'_>) -> PyResult<()> {
        let warnings = std::mem::take(&mut *self.engine.news.warnings.lock());
        for message in warnings {
            let message = self.engine.secrets.fit_to_show(&message);
            py.import(CONSOLE)?.call_method1("warn", (message,))?;
        }
        Ok(())
    }
}

/// Runs `work` to its end. It is given what counts its writes.
pub fn wait<T: Send + 'static>(
    py: Python<'_>,
    engine: &Arc<Engine>,
    work: impl AsyncFnOnce(Arc<PendingWrites>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let work = async move |context: &Context<T>| {
        context.send(work(Arc::clone(&context.writes)).await?).await;
        Ok(())
    };
    let outcome = Task::spawn(engine, runtime::handle(py, engine.threads)?, work)?.next(py)?;
    let outcome = outcome.unwrap_or_else(|| Err(Error::execution("Python is exiting")));
    if outcome.is_err() && runtime::is_left_behind() {
        // A thread ends on this one without printing a traceback.
        return Err(PySystemExit::new_err(()));
    }
    outcome.map_err(|error| error.raised(&engine.secrets))
}
