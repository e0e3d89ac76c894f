//! Standard error: messages, warnings and the progress line.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::physical_plan::ExecutionPlan;
use indicatif::{HumanCount, ProgressBar};
use parking_lot::Mutex;

const QUIET_PERIOD: Duration = Duration::from_millis(500);
/// Errors may quote a whole statement or value.
const MAX_MESSAGE_CHARS: usize = 8000;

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

/// `text` with control characters and changes of direction spelled out, as in `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if acts(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown.into()
}

/// As [`printable`], but line breaks stay.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

pub fn say(message: &str) {
    let mut text = printable_lines(&crate::secrets::hidden(message));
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

/// Says each distinct warning once.
pub fn warn(message: String) {
    if WARNED.lock().insert(message.clone()) {
        say(&format!("warning: {message}"));
    }
}

/// Shows progress from shortly after now until [`end_progress`], if standard error is a terminal.
pub fn begin_progress() {
    if std::io::stderr().is_terminal() {
        *ACTIVITY.lock() =
            Some(Activity { started: Instant::now(), plan: None, note: None, line: None });
    }
}

/// Counts the rows that `plan` reads in the progress line.
pub fn follow(plan: &Arc<dyn ExecutionPlan>) {
    if let Some(activity) = ACTIVITY.lock().as_mut() {
        activity.plan = Some(Arc::clone(plan));
    }
}

pub fn note_progress(note: String) {
    if let Some(activity) = ACTIVITY.lock().as_mut() {
        activity.note = Some(note);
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
