//! The command line of `dfu`, for a program that offers it with subcommands of its own, as
//! `dfu-cluster` does. It prints, handles signals and may exit: a library uses
//! `datafusion-fu-session` instead.

#![warn(missing_docs)]

mod args;
mod commands;
mod console;
mod help;
mod interrupt;
mod options;
mod script;
mod shell;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use args::Arguments;
pub use args::{command, parse};
use datafusion_fu_session::output::Format;
use datafusion_fu_session::{Failure, Remote, Session, SessionOptions, Stacks};
#[cfg(unix)]
pub use interrupt::ignores_hangups;
use script::Source;
use tokio::runtime::Runtime;

const CLOSED_PIPE_STATUS: u8 = 141;

/// Does what the `matches` of [`command`] ask for, on `remote` or else in this process.
pub fn run(matches: &clap::ArgMatches, remote: Option<Remote>) -> ExitCode {
    // A panic is caught and reported as an error, with no backtrace.
    std::panic::set_hook(Box::new(|_| {}));
    let arguments = Arguments::new(matches, remote).unwrap_or_else(|error| error.exit());
    let error_status = arguments.command.as_ref().map_or(1, commands::Command::error_status);
    let stacks = Stacks::for_threads(arguments.options.threads());
    let thread = std::thread::Builder::new()
        .stack_size(stacks.planner)
        .spawn(move || start(arguments, stacks));
    let outcome = thread
        .map_err(Failure::from)
        .and_then(|thread| thread.join().unwrap_or_else(|panic| Err(Failure::from_panic(panic))));
    outcome.unwrap_or_else(|failure| {
        console::report(&failure);
        ExitCode::from(match failure {
            Failure::Error(_) => error_status,
            Failure::Interrupted => interrupt::status(),
            Failure::ClosedPipe => CLOSED_PIPE_STATUS,
        })
    })
}

fn start(arguments: Arguments, stacks: Stacks) -> Result<ExitCode, Failure> {
    let runtime = stacks.runtime(arguments.options.threads())?;
    interrupt::watch()?;
    let outcome = dispatch(&runtime, arguments);
    // Cancelled tasks get time to delete their spill files, which for gigabytes takes a while.
    runtime.shutdown_timeout(Duration::from_secs(5));
    interrupt::SPILLS.remove();
    outcome
}

fn dispatch(runtime: &Runtime, arguments: Arguments) -> Result<ExitCode, Failure> {
    let Arguments { options, sources, command } = arguments;
    if options.format() == Format::Arrow && std::io::stdout().is_terminal() {
        return Err(Failure::Error("--format arrow writes bytes that a terminal cannot show; send them to a file or a pipe".into()));
    }
    if let Some(command) = command {
        return runtime.block_on(interrupt::cancellable(command.run(&options)));
    }
    let reads_standard_input = !sources.is_empty()
        && !sources.iter().any(|source| matches!(source, Source::StandardInput));
    let session = Session::new(&SessionOptions { reads_standard_input, ..options.session() })?;
    let mut script = script::Script::new(runtime, &session, options.format());
    if !sources.is_empty() {
        sources.iter().try_for_each(|source| script.run_source(source))?;
    } else if std::io::stdin().is_terminal() {
        shell::run(script)?;
    } else {
        script.run_source(&Source::StandardInput)?;
    }
    Ok(ExitCode::SUCCESS)
}
