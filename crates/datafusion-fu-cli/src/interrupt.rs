//! Ctrl-C. It is watched from a thread of its own, which busy workers cannot starve.

use std::io::IsTerminal;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::console;
use crate::failure::{Failure, INTERRUPTED_STATUS};

const REDRAW: Duration = Duration::from_millis(100);
/// How long a script may take to clean up after Ctrl-C.
const GRACE: Duration = Duration::from_secs(2);

static IN_SHELL: AtomicBool = AtomicBool::new(false);
static STATE: Mutex<State> = Mutex::new(State::Idle);

enum State {
    Idle,
    Running(oneshot::Sender<()>),
    Cancelling,
}

/// Starts the thread that handles Ctrl-C and redraws the progress line.
pub fn watch() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut signals = {
        let _context = runtime.enter();
        #[cfg(unix)]
        let signals = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
        #[cfg(windows)]
        let signals = tokio::signal::windows::ctrl_c();
        signals?
    };
    if std::io::stderr().is_terminal() {
        runtime.spawn(async {
            loop {
                tokio::time::sleep(REDRAW).await;
                console::draw_progress();
            }
        });
    }
    let watcher = async move {
        while signals.recv().await.is_some() {
            on_interrupt();
        }
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(watcher)).map(drop)
}

/// From now on Ctrl-C ends only the running statement.
pub fn keep_process() {
    IN_SHELL.store(true, Relaxed);
}

fn on_interrupt() {
    let in_shell = IN_SHELL.load(Relaxed);
    let mut state = STATE.lock();
    match std::mem::replace(&mut *state, State::Cancelling) {
        State::Running(cancel) => {
            cancel.send(()).ok();
            if !in_shell {
                tokio::spawn(tokio::time::sleep(GRACE).map(|()| exit()));
            }
        }
        State::Idle if in_shell => *state = State::Idle,
        State::Idle | State::Cancelling => exit(),
    }
}

fn exit() {
    console::end_progress();
    std::process::exit(INTERRUPTED_STATUS.into());
}

/// Runs `work` with a progress line until it ends, panics or is cancelled. Calls do not nest.
pub async fn cancellable<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let (cancel, mut cancelled) = oneshot::channel();
    *STATE.lock() = State::Running(cancel);
    console::begin_progress();
    let outcome = tokio::select! {
        biased;
        _ = &mut cancelled => Err(Failure::Interrupted),
        outcome = AssertUnwindSafe(work).catch_unwind() => {
            outcome.unwrap_or_else(|panic| Err(Failure::from_panic(panic)))
        }
    };
    console::end_progress();
    match std::mem::replace(&mut *STATE.lock(), State::Idle) {
        State::Cancelling => Err(Failure::Interrupted),
        _ => outcome,
    }
}
