//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};
use datafusion_fu_session::Remote;

use crate::commands::Command;
use crate::console;
use crate::options::Options;
use crate::script::Source;

/// SQL on Parquet, CSV and JSON files, with the datafusion-fu function pack.
///
/// Without -c or -f, dfu runs the statements on standard input, or opens a shell on a terminal.
#[derive(Parser)]
#[command(name = "dfu", version)]
struct CommandLine {
    /// Run these statements (may be repeated)
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    sql: Vec<String>,
    /// Run the statements in this file; - is standard input (may be repeated)
    #[arg(short, long)]
    file: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
}

pub struct Arguments {
    pub options: Options,
    /// Each `-c` and `-f`, in the order given.
    pub sources: Vec<Source>,
    pub command: Option<Command>,
}

/// The flags and subcommands of `dfu`.
pub fn command() -> clap::Command {
    // With clap's global flags, a --table after the subcommand would drop those before it.
    CommandLine::command().mut_subcommands(with_options)
}

/// `words` start with the program's name. Exits with status 2 on a mistake in usage.
pub fn parse(command: clap::Command, words: impl IntoIterator<Item = OsString>) -> ArgMatches {
    command.try_get_matches_from(words).unwrap_or_else(|error| {
        if !datafusion_fu_session::Secrets::are_in(&error.to_string()) {
            error.exit();
        }
        console::say(error.to_string().trim_end());
        std::process::exit(error.exit_code())
    })
}

impl Arguments {
    pub fn new(matches: &ArgMatches, remote: Option<Remote>) -> Result<Self, clap::Error> {
        let CommandLine { sql, file, mut options, command } =
            CommandLine::from_arg_matches(matches)?;
        options.remote = remote;
        let mut level = matches;
        while let Some((_, inner)) = level.subcommand() {
            options.extend(Options::from_arg_matches(inner)?);
            level = inner;
        }

        let places = |id| matches.indices_of(id).into_iter().flatten();
        let files = file.into_iter().map(|path| match path.to_str() {
            Some("-") => Source::StandardInput,
            _ => Source::File(path),
        });
        let texts = sql.into_iter().map(Source::Text);
        let mut sources: Vec<_> =
            places("sql").zip(texts).chain(places("file").zip(files)).collect();
        sources.sort_by_key(|(place, _)| *place);
        if command.is_some() && !sources.is_empty() {
            let message = "-c and -f cannot be used with a subcommand";
            return Err(self::command().error(ErrorKind::ArgumentConflict, message));
        }
        let sources = sources.into_iter().map(|(_, source)| source).collect();
        Ok(Self { options, sources, command })
    }
}

fn with_options(command: clap::Command) -> clap::Command {
    Options::augment_args(command).mut_subcommands(with_options)
}
