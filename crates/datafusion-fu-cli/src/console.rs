//! The terminal: messages, warnings and the progress line, which makes way for results.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use datafusion::physical_plan::ExecutionPlan;
use datafusion_fu_session::output::{Format, Printer, Terminal};
use datafusion_fu_session::{Failure, Observer, Progress, Secrets};
use indicatif::ProgressBar;
use parking_lot::Mutex;

const QUIET_PERIOD: Duration = Duration::from_millis(500);
/// For a terminal that does not tell its size.
const USUAL_WIDTH: usize = 80;

pub static SECRETS: LazyLock<Arc<Secrets>> = LazyLock::new(Arc::default);
static ACTIVITY: Mutex<Option<Activity>> = Mutex::new(None);
static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static HELD_WARNINGS: Mutex<Option<Vec<String>>> = Mutex::new(None);

struct Activity {
    started: Instant,
    progress: Progress,
    line: Option<ProgressBar>,
}

impl Drop for Activity {
    fn drop(&mut self) {
        if let Some(line) = &self.line {
            line.finish_and_clear();
        }
    }
}

pub fn say(message: &str) {
    let text = SECRETS.fit_to_show(message);
    // If standard error is closed, there is nowhere left to say so.
    let print = || drop(writeln!(std::io::stderr(), "{text}"));
    match ACTIVITY.lock().as_ref().and_then(|activity| activity.line.as_ref()) {
        Some(line) => line.suspend(print),
        None => print(),
    }
}

pub fn report(failure: &Failure) {
    if let Failure::Error(message) = failure {
        say(&format!("error: {message}"));
    }
}

/// Keeps warnings back until `edit` returns, since they would garble the line that is being edited.
pub fn holding_warnings<T>(edit: impl FnOnce() -> T) -> T {
    *HELD_WARNINGS.lock() = Some(Vec::new());
    let outcome = edit();
    let held = HELD_WARNINGS.lock().take();
    held.into_iter().flatten().for_each(|message| Console.warn(message));
    outcome
}

/// A printer for standard output. On a terminal its tables fit, and name `remedy` if that loses something.
pub fn printer(format: Format, remedy: &'static str) -> Printer {
    let width = || {
        let size = ::console::Term::stdout().size_checked();
        size.map_or(USUAL_WIDTH, |(_, columns)| columns.into())
    };
    let terminal = std::io::stdout().is_terminal().then_some(Terminal { width, remedy });
    Printer { terminal, ..Printer::new(format) }
}

/// Shows progress from shortly after now until [`end_progress`], if standard error is a terminal.
pub fn begin_progress() {
    if std::io::stderr().is_terminal() {
        *ACTIVITY.lock() =
            Some(Activity { started: Instant::now(), progress: Progress::default(), line: None });
    }
}

#[derive(Debug)]
pub struct Console;

impl Observer for Console {
    fn warn(&self, message: String) {
        if let Some(held) = HELD_WARNINGS.lock().as_mut() {
            return held.push(message);
        }
        if WARNED.lock().insert(message.clone()) {
            say(&format!("warning: {message}"));
        }
    }

    fn started(&self, plan: &Arc<dyn ExecutionPlan>) {
        ACTIVITY
            .lock()
            .iter_mut()
            .for_each(|activity| activity.progress.plan = Some(Arc::clone(plan)));
    }

    fn progress(&self, note: String) {
        ACTIVITY.lock().iter_mut().for_each(|activity| activity.progress.note = Some(note.clone()));
    }
}

/// Ends the progress line before rows reach the screen, directly or through a pager.
pub struct Stdout {
    is_file: bool,
}

impl Stdout {
    pub fn new() -> Self {
        Self { is_file: std::fs::metadata("/dev/stdout").is_ok_and(|out| out.is_file()) }
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if !self.is_file {
            end_progress();
        }
        std::io::stdout().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stdout().flush()
    }
}

pub fn end_progress() {
    *ACTIVITY.lock() = None;
}

pub fn draw_progress() {
    let mut activity = ACTIVITY.lock();
    let Some(activity) = activity.as_mut().filter(|a| a.started.elapsed() > QUIET_PERIOD) else {
        return;
    };
    let work = activity.progress.to_string();
    let seconds = activity.started.elapsed().as_secs_f64();
    let line = activity.line.get_or_insert_with(ProgressBar::new_spinner);
    line.set_message(format!("{seconds:.1} s, {work} (Ctrl-C cancels)"));
    line.tick();
}
