//! The threads that run queries.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::OnceLock;
use std::thread::{self, ThreadId};
use std::time::Duration;

use datafusion_fu_session::Stacks;
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::runtime::{Handle, Runtime};

/// By process and number of workers, since a forked process has none of its parent's threads. It is
/// locked only under the GIL, and so never while Python forks.
static RUNTIMES: Mutex<BTreeMap<(u32, usize), Runtime>> = Mutex::new(BTreeMap::new());
/// The thread that shuts Python down, once it does.
static EXITING: OnceLock<ThreadId> = OnceLock::new();

pub fn handle(_: Python<'_>, threads: usize) -> PyResult<Handle> {
    Ok(match RUNTIMES.lock().entry((std::process::id(), threads)) {
        Entry::Occupied(runtime) => runtime.get().handle().clone(),
        Entry::Vacant(place) => {
            place.insert(Stacks::for_threads(threads).runtime(threads)?).handle().clone()
        }
    })
}

/// Stops what still runs, which may hold Python's objects and spill files, before Python exits.
#[pyfunction]
pub fn shut_down(py: Python<'_>) {
    EXITING.get_or_init(|| thread::current().id());
    let is_own = |(process, _): &(u32, usize), _: &mut Runtime| *process == std::process::id();
    let own: Vec<_> = RUNTIMES.lock().extract_if(.., is_own).collect();
    py.detach(|| {
        own.into_iter().for_each(|(_, runtime)| runtime.shutdown_timeout(Duration::from_secs(5)));
    });
}

/// Whether this is a daemon thread that Python is about to leave behind.
pub fn is_left_behind() -> bool {
    EXITING.get().is_some_and(|exiting| *exiting != thread::current().id())
}
