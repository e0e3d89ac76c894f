//! The command line.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::output::Format;
use crate::session::Engine;
use crate::{console, secrets};

const MAX_THREADS: i64 = 1024;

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

// The flags that every subcommand shares. A doc comment here would replace their descriptions.
#[derive(Args)]
pub struct Options {
    /// Name a file, glob or folder as a table (may be repeated)
    #[arg(short, long = "table", value_name = "NAME=PATH", value_parser = named_path)]
    pub tables: Vec<(String, String)>,
    /// How results are printed [default: table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Worker threads, and partitions per query [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
    /// Memory for operators and tables, such as 256m or 4g; past it operators spill to disk
    /// [default: 70% of what the process may use]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<usize>,
    #[arg(skip)]
    pub engine: Option<Engine>,
}

impl Options {
    pub fn format(&self) -> Format {
        self.format.unwrap_or(Format::Table)
    }

    pub fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or_else(cores, usize::from)
    }

    pub fn partitions(&self) -> usize {
        let default = self.engine.as_ref().filter(|_| self.threads.is_none());
        default.map_or_else(|| self.threads(), |engine| engine.partitions)
    }

    fn extend(&mut self, later: Self) {
        self.tables.extend(later.tables);
        self.format = later.format.or(self.format);
        self.threads = later.threads.or(self.threads);
        self.memory_limit = later.memory_limit.or(self.memory_limit);
    }
}

/// Where statements come from.
pub enum Source {
    Text(String),
    File(PathBuf),
    StandardInput,
}

pub struct Arguments {
    pub options: Options,
    /// Each `-c` and `-f`, in the order given.
    pub sources: Vec<Source>,
    pub command: Option<Command>,
}

pub fn command() -> clap::Command {
    // With clap's global flags, a --table after the subcommand would drop those before it.
    CommandLine::command().mut_subcommands(with_options)
}

/// Exits with status 2 on a mistake in usage.
pub fn parse(command: clap::Command) -> ArgMatches {
    command.try_get_matches().unwrap_or_else(|error| {
        if !secrets::are_in(&error.to_string()) {
            error.exit();
        }
        console::say(error.to_string().trim_end());
        std::process::exit(error.exit_code())
    })
}

impl Arguments {
    pub fn new(matches: &ArgMatches, engine: Option<Engine>) -> Result<Self, clap::Error> {
        let CommandLine { sql, file, mut options, command } =
            CommandLine::from_arg_matches(matches)?;
        options.engine = engine;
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

fn named_path(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(name, path)| !name.is_empty() && !path.is_empty() && !name.contains(['/', '.']))
        .map(|(name, path)| (name.to_owned(), path.to_owned()))
        .ok_or("write NAME=PATH with no . or / in NAME, as in events=data/events.parquet")
}

pub fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = match unit {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(1),
        "m" | "mb" | "mib" => Some(2),
        "g" | "gb" | "gib" => Some(3),
        "t" | "tb" | "tib" => Some(4),
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(n, p)| n * 1024f64.powi(p));
    bytes
        .filter(|bytes| *bytes >= 1024.0)
        .map(|bytes| bytes as usize)
        .ok_or("write a size of at least 1k, with a unit of k, m, g or t, as in 256m")
}
