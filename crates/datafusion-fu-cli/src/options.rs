//! The flags that every command shares, and the session that they describe.

use std::sync::Arc;

use clap::Args;
use datafusion_fu_files::Parameters;
use datafusion_fu_session::output::Format;
use datafusion_fu_session::{MAX_THREADS, Remote, SessionOptions, parse_size};

use crate::console::{self, Console};
use crate::interrupt::{SPILLS, WRITES};

// A doc comment here would replace the descriptions of the subcommands.
#[derive(Args)]
pub struct Options {
    /// Name a file, glob or folder as a table (may be repeated)
    #[arg(short, long = "table", value_name = "NAME=PATH", value_parser = named_path)]
    pub tables: Vec<(String, String)>,
    /// Give $NAME in SQL this value (may be repeated)
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = named_value)]
    parameters: Vec<(String, String)>,
    /// How results are printed [default: table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Worker threads, and partitions per query [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_THREADS)))]
    threads: Option<u16>,
    /// Memory for operators and tables, such as 256m or 4g; past it operators spill to disk
    /// [default: 70% of what the process may use]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<usize>,
    #[arg(skip)]
    pub remote: Option<Remote>,
}

impl Options {
    pub fn format(&self) -> Format {
        self.format.unwrap_or(Format::Table)
    }

    pub fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or_else(cores, usize::from)
    }

    pub fn session(&self) -> SessionOptions {
        let with_threads = |remote: Remote| Remote {
            partitions: self.threads.map_or(remote.partitions, usize::from),
            ..remote
        };
        SessionOptions {
            tables: self.tables.clone(),
            parameters: self.parameters.iter().cloned().collect(),
            threads: self.threads(),
            memory_limit: self.memory_limit,
            remote: self.remote.clone().map(with_threads),
            reads_standard_input: true,
            observer: Arc::new(Console),
            secrets: Arc::clone(&console::SECRETS),
            writes: Arc::clone(&WRITES),
            spills: Arc::clone(&SPILLS),
        }
    }

    pub fn extend(&mut self, later: Self) {
        self.tables.extend(later.tables);
        self.parameters.extend(later.parameters);
        self.format = later.format.or(self.format);
        self.threads = later.threads.or(self.threads);
        self.memory_limit = later.memory_limit.or(self.memory_limit);
    }
}

fn named_path(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(name, path)| !name.is_empty() && !path.is_empty() && !name.contains(['/', '.']))
        .map(|(name, path)| (name.to_owned(), path.to_owned()))
        .ok_or("write NAME=PATH with no . or / in NAME, as in events=data/events.parquet")
}

fn named_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .filter(|(name, _)| Parameters::is_name(name))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("write NAME=VALUE with a word for NAME and no $, as in start=2026-01-31")
}
