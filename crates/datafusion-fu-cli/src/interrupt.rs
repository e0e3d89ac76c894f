//! Ctrl-C, SIGTERM and SIGHUP. They are watched from a thread of their own, which busy workers
//! cannot starve.

use std::io::IsTerminal;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use datafusion_fu_files::PendingWrites;
use datafusion_fu_session::Failure;
use datafusion_fu_session::SpillFolder;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::console;

const REDRAW: Duration = Duration::from_millis(100);
/// How long a cancelled statement may take to stop.
const GRACE: Duration = Duration::from_secs(2);
/// How long its writes may then take to clean up, which in S3 takes requests.
const CLEANUP: Duration = Duration::from_secs(30);
/// A shell reports a signal's number plus 128.
const CTRL_C: u8 = 128 + 2;

/// What the process must clean up before it exits.
pub static WRITES: LazyLock<Arc<PendingWrites>> = LazyLock::new(Arc::default);
pub static SPILLS: LazyLock<Arc<SpillFolder>> = LazyLock::new(Arc::default);

static IN_SHELL: AtomicBool = AtomicBool::new(false);
static STATUS: AtomicU8 = AtomicU8::new(CTRL_C);
static STATE: Mutex<State> = Mutex::new(State::Idle);

enum State {
    Idle,
    Running(oneshot::Sender<()>),
    Cancelling,
}

/// Starts the thread that handles signals and redraws the progress line.
pub fn watch() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    {
        let _context = runtime.enter();
        listen()?;
    }
    if std::io::stderr().is_terminal() {
        runtime.spawn(async {
            loop {
                tokio::time::sleep(REDRAW).await;
                console::draw_progress();
            }
        });
    }
    std::thread::Builder::new()
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .map(drop)
}

#[cfg(unix)]
fn listen() -> std::io::Result<()> {
    use nix::libc::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    use tokio::signal::unix::{SignalKind, signal};
    // Handled, a file past `ulimit -f` is an error like a full disk, and does not end the process.
    drop(signal(SignalKind::from_raw(SIGXFSZ))?);
    for number in [SIGINT, SIGTERM, SIGHUP] {
        if number != SIGHUP || !ignores_hangups() {
            let mut signals = signal(SignalKind::from_raw(number))?;
            tokio::spawn(async move {
                while signals.recv().await.is_some() {
                    on_signal(128 + number as u8);
                }
            });
        }
    }
    Ok(())
}

#[cfg(windows)]
fn listen() -> std::io::Result<()> {
    let mut signals = tokio::signal::windows::ctrl_c()?;
    tokio::spawn(async move {
        while signals.recv().await.is_some() {
            on_signal(CTRL_C);
        }
    });
    Ok(())
}

/// Whether the process runs under `nohup`, which a handler for SIGHUP would undo.
#[cfg(unix)]
pub fn ignores_hangups() -> bool {
    use nix::libc;
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only fills it in.
    // No safe call reads a signal's action.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// From now on Ctrl-C ends only the running statement.
pub fn keep_process() {
    IN_SHELL.store(true, Relaxed);
}

/// Whether a cancelled statement leaves the shell running.
pub fn keeps_process() -> bool {
    IN_SHELL.load(Relaxed) && status() == CTRL_C
}

/// The exit status for the signal that came.
pub fn status() -> u8 {
    STATUS.load(Relaxed)
}

fn on_signal(status: u8) {
    if status != CTRL_C {
        STATUS.store(status, Relaxed);
    }
    let mut state = STATE.lock();
    match std::mem::replace(&mut *state, State::Cancelling) {
        State::Running(cancel) => _ = cancel.send(()),
        State::Idle if keeps_process() => *state = State::Idle,
        // A closing terminal and its shell each send SIGHUP, which is no sign of impatience.
        State::Cancelling if status != CTRL_C => {}
        State::Idle | State::Cancelling => exit(),
    }
    if !keeps_process() {
        tokio::spawn(async {
            tokio::time::sleep(GRACE).await;
            tokio::time::timeout(CLEANUP, WRITES.settled()).await.ok();
            exit();
        });
    }
}

fn exit() {
    console::end_progress();
    SPILLS.remove();
    std::process::exit(status().into());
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
    WRITES.settled().await;
    console::end_progress();
    match std::mem::replace(&mut *STATE.lock(), State::Idle) {
        State::Cancelling => Err(Failure::Interrupted),
        _ => outcome,
    }
}
