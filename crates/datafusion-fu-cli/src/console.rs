//! The terminal: messages, warnings and the progress line, which makes way for results.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use datafusion::physical_plan::ExecutionPlan;
use datafusion_fu_session::{Failure, Observer, Progress, Secrets};
use indicatif::ProgressBar;
use parking_lot::Mutex;

const QUIET_PERIOD: Duration = Duration::from_millis(500);

pub static SECRETS: LazyLock<Arc<Secrets>> = LazyLock::new(Arc::default);
static ACTIVITY: Mutex<Option<Activity>> = Mutex::new(None);
static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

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
