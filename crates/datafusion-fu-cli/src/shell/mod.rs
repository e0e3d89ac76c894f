//! The interactive shell.

mod complete;

use std::path::PathBuf;

use datafusion_fu_session::Splitter;
use datafusion_fu_session::{Failure, Observer};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};

use crate::script::Script;
use crate::{console, interrupt};

const HISTORY_ENTRIES: usize = 5000;

pub fn run(script: Script) -> Result<(), Failure> {
    let mut script = script.interactive();
    let config = Config::builder().completion_type(CompletionType::List);
    let config = config.max_history_size(HISTORY_ENTRIES).map_err(unreadable)?.build();
    let mut editor: Editor<_, FileHistory> = Editor::with_config(config).map_err(unreadable)?;
    editor.set_helper(Some(complete::Words::new(
        script.session.context().clone(),
        script.runtime.handle().clone(),
    )));
    let history = history_file();
    if let Some(history) = &history {
        // There is none on the first run.
        editor.load_history(history).ok();
    }
    interrupt::keep_process();
    let version = env!("CARGO_PKG_VERSION");
    console::say(&format!("dfu {version}. End statements with ; and type \\? for help."));

    let (mut splitter, mut entry) = (Splitter::default(), String::new());
    loop {
        let line = match editor.readline(if entry.is_empty() { "dfu> " } else { "...> " }) {
            Ok(line) => line + "\n",
            Err(ReadlineError::Interrupted) => {
                (splitter, entry) = Default::default();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(unreadable(error)),
        };
        if entry.is_empty() && matches!(line.trim().trim_end_matches(';'), "exit" | "quit") {
            return Ok(());
        }
        entry.push_str(&line);
        splitter.push(&line);
        let pieces: Vec<_> = std::iter::from_fn(|| splitter.next_piece(false)).collect();
        if !splitter.is_midway() {
            let entry = std::mem::take(&mut entry);
            if !datafusion_fu_session::Secrets::are_in(&entry) {
                editor.add_history_entry(entry.trim()).map_err(unreadable)?;
            }
            splitter = Splitter::default();
            if let Some(Err(error)) = history.as_ref().map(|file| editor.append_history(file)) {
                console::Console.warn(format!("the history cannot be saved: {error}"));
            }
        }
        for piece in pieces {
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
            (splitter, entry) = Default::default();
            break;
        }
    }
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
