//! The interactive shell.

mod complete;

use std::path::PathBuf;

use datafusion_fu_session::{Failure, Observer, Piece, Splitter};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{
    Cmd, Completer, CompletionType, Config, Editor, Helper, Highlighter, Hinter, KeyCode, KeyEvent,
    Modifiers,
};

use crate::script::Script;
use crate::{console, interrupt};

const HISTORY_ENTRIES: usize = 5000;

#[derive(Completer, Helper, Highlighter, Hinter)]
struct Editing {
    #[rustyline(Completer)]
    completion: complete::Completion,
}

/// Enter adds a line to the buffer until the last statement in it has ended.
impl Validator for Editing {
    fn validate(&self, buffer: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match is_farewell(buffer.input()) || pieces(buffer.input()).is_some() {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

pub fn run(script: Script) -> Result<(), Failure> {
    let mut script = script.interactive();
    let config = Config::builder().completion_type(CompletionType::List);
    let config = config.max_history_size(HISTORY_ENTRIES).map_err(unreadable)?.build();
    let mut editor: Editor<_, FileHistory> = Editor::with_config(config).map_err(unreadable)?;
    let completion =
        complete::Completion::new(script.session.clone(), script.runtime.handle().clone());
    editor.set_helper(Some(Editing { completion }));
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    let history = history_file();
    if let Some(history) = &history {
        // There is none on the first run.
        editor.load_history(history).ok();
    }
    interrupt::keep_process();
    let version = env!("CARGO_PKG_VERSION");
    console::say(&format!("dfu {version}. End statements with ; and type \\? for help."));

    loop {
        let entry = match console::holding_warnings(|| editor.readline("dfu> ")) {
            Ok(entry) if is_farewell(&entry) => return Ok(()),
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(unreadable(error)),
        };
        if !datafusion_fu_session::Secrets::are_in(&entry) {
            editor.add_history_entry(entry.trim()).map_err(unreadable)?;
        }
        if let Some(Err(error)) = history.as_ref().map(|file| editor.append_history(file)) {
            console::Console.warn(format!("the history cannot be saved: {error}"));
        }
        for piece in pieces(&entry).unwrap_or_default() {
            match script.run(&piece) {
                Ok(flow) if flow.is_break() => return Ok(()),
                Ok(_) => continue,
                Err(Failure::ClosedPipe) => return Err(Failure::ClosedPipe),
                Err(Failure::Interrupted) if interrupt::keeps_process() => {
                    console::say("\ncancelled")
                }
                Err(Failure::Interrupted) => return Err(Failure::Interrupted),
                Err(failure) => console::report(&failure),
            }
            // What was pasted after a failed statement may depend on it.
            break;
        }
    }
}

fn is_farewell(entry: &str) -> bool {
    matches!(entry.trim().trim_end_matches(';'), "exit" | "quit")
}

/// The statements and commands of an entry, or `None` if the last has not ended.
fn pieces(entry: &str) -> Option<Vec<Piece>> {
    let mut splitter = Splitter::default();
    splitter.push(&format!("{entry}\n"));
    let pieces = std::iter::from_fn(|| splitter.next_piece(false)).collect();
    (!splitter.is_midway()).then_some(pieces)
}

fn history_file() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|p| p.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    let folder = state.join("dfu");
    // A failure shows when the history is first saved.
    std::fs::create_dir_all(&folder).ok();
    Some(folder.join("history"))
}

fn unreadable(error: ReadlineError) -> Failure {
    Failure::Error(format!("the terminal cannot be read: {error}"))
}
