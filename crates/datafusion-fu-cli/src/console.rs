//! The terminal: messages, warnings and the progress line, which makes way for results.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use datafusion::physical_plan::ExecutionPlan;
use datafusion_fu_session::output::printable_lines;
use datafusion_fu_session::{Failure, Observer, Secrets};
use indicatif::{HumanCount, ProgressBar};
use parking_lot::Mutex;

const QUIET_PERIOD: Duration = Duration::from_millis(500);
/// Errors may quote a whole statement or value.
const MAX_MESSAGE_CHARS: usize = 8000;

pub static SECRETS: LazyLock<Arc<Secrets>> = LazyLock::new(Arc::default);
static ACTIVITY: Mutex<Option<Activity>> = Mutex::new(None);
static WARNED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

struct Activity {
    started: Instant,
    plan: Option<Arc<dyn ExecutionPlan>>,
    /// Shown in place of the rows read.
    note: Option<String>,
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
    let mut text = printable_lines(&SECRETS.hidden(message));
    if let Some((end, _)) = text.char_indices().nth(MAX_MESSAGE_CHARS) {
        text.replace_range(end.., "...");
    }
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
            Some(Activity { started: Instant::now(), plan: None, note: None, line: None });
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
        ACTIVITY.lock().iter_mut().for_each(|activity| activity.plan = Some(Arc::clone(plan)));
    }

    fn progress(&self, note: String) {
        ACTIVITY.lock().iter_mut().for_each(|activity| activity.note = Some(note.clone()));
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
    let work = match (&activity.note, &activity.plan) {
        (Some(note), _) => note.clone(),
        (_, Some(plan)) => format!("{} rows read", HumanCount(rows_read(plan.as_ref()))),
        _ => "opening files and planning".to_owned(),
    };
    let seconds = activity.started.elapsed().as_secs_f64();
    let line = activity.line.get_or_insert_with(ProgressBar::new_spinner);
    line.set_message(format!("{seconds:.1} s, {work} (Ctrl-C cancels)"));
    line.tick();
}

fn rows_read(plan: &dyn ExecutionPlan) -> u64 {
    let (mut rows, mut unvisited) = (0, vec![plan]);
    while let Some(node) = unvisited.pop() {
        let children = node.children();
        if children.is_empty() {
            rows += node.metrics().and_then(|metrics| metrics.output_rows()).unwrap_or(0) as u64;
        }
        unvisited.extend(children.into_iter().map(Arc::as_ref));
    }
    rows
}
