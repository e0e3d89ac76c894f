//! Runs statements and backslash commands one after another.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use clap::ValueEnum;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::logical_expr::LogicalPlan;
use datafusion_fu_session::Failure;
use datafusion_fu_session::Session;
use datafusion_fu_session::output::{Format, Printer};
use datafusion_fu_session::{Piece, Splitter};
use futures::TryStreamExt;
use indicatif::HumanCount;
use tokio::runtime::Runtime;

use crate::{console, help, interrupt};

const SHELL_ROWS: usize = 100;
const LIST_TABLES: &str = "SELECT table_name, table_type FROM information_schema.tables \
    WHERE table_schema <> 'information_schema' ORDER BY 1";

/// Where statements come from.
pub enum Source {
    Text(String),
    File(PathBuf),
    StandardInput,
}

pub fn not_text() -> Failure {
    Failure::Error("the SQL is not UTF-8 text; save it as UTF-8".into())
}

pub struct Script<'a> {
    pub runtime: &'a Runtime,
    pub session: &'a Session,
    format: Format,
    /// The most rows to show in table format.
    max_rows: Option<usize>,
    /// Whether the table format shows one field a line.
    is_expanded: bool,
    /// Whether each statement is followed by its row count and time.
    summarises: bool,
}

impl<'a> Script<'a> {
    pub fn new(runtime: &'a Runtime, session: &'a Session, format: Format) -> Self {
        Self { runtime, session, format, max_rows: None, is_expanded: false, summarises: false }
    }

    pub fn interactive(self) -> Self {
        Self { max_rows: Some(SHELL_ROWS), summarises: true, ..self }
    }

    /// Runs a source to its end, its first error or `\q`.
    pub fn run_source(&mut self, source: &Source) -> Result<(), Failure> {
        match source {
            Source::Text(sql) => self.run_stream(sql.as_bytes(), None),
            Source::StandardInput => self.run_stream(std::io::stdin().lock(), None),
            Source::File(path) => {
                let file = File::open(path).map_err(|e| Failure::from(e).at(path.display()))?;
                self.run_stream(BufReader::new(file), Some(&path.display().to_string()))
            }
        }
    }

    fn run_stream(&mut self, mut input: impl BufRead, name: Option<&str>) -> Result<(), Failure> {
        let place = |failure: Failure, line: usize| match name {
            Some(name) => failure.at(format_args!("{name}, line {line}")),
            None if line > 1 => failure.at(format_args!("line {line}")),
            None => failure,
        };
        let mut splitter = Splitter::default();
        let mut bytes = Vec::new();
        let mut line = 1;
        loop {
            // Not by lines alone: a statement runs as soon as its semicolon arrives.
            let arrived = input.fill_buf().map_err(|error| place(error.into(), line))?;
            let ended = arrived.is_empty();
            let stop = arrived.iter().position(|byte| matches!(byte, b';' | b'\n'));
            let taken = stop.map_or(arrived.len(), |stop| stop + 1);
            bytes.extend_from_slice(&arrived[..taken]);
            input.consume(taken);
            if stop.is_none() && !ended {
                continue;
            }
            let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
            splitter.push(text.ok_or_else(|| place(not_text(), line))?);
            line += usize::from(bytes.ends_with(b"\n"));
            bytes.clear();
            while let Some(piece) = splitter.next_piece(ended) {
                if self.run(&piece).map_err(|failure| place(failure, piece.line))?.is_break() {
                    return Ok(());
                }
            }
            if ended {
                return Ok(());
            }
        }
    }

    /// Runs one statement or command. `\q` breaks.
    pub fn run(&mut self, piece: &Piece) -> Result<ControlFlow<()>, Failure> {
        let Some(command) = piece.text.trim().strip_prefix('\\') else {
            return self.run_sql(&piece.text, piece.line).map(ControlFlow::Continue);
        };
        let command = command.trim_end_matches(';');
        let (name, argument) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        let mistake = |message: &str| Failure::Error(format!("\\{command}: {message}"));
        match (name, argument.trim()) {
            ("q" | "quit", _) => return Ok(ControlFlow::Break(())),
            ("?" | "help", "") => print(help::COMMANDS)?,
            ("h", "") => print(&help::overview())?,
            ("h" | "help", function) => print(&help::function(self.session.context(), function)?)?,
            ("echo", text) => print(&datafusion_fu_session::output::printable(text))?,
            ("d", "") => self.run_sql(LIST_TABLES, 1)?,
            ("d", table) => self.run_sql(&format!("DESCRIBE {table}"), 1)?,
            ("format", format) => {
                self.format = Format::from_str(format, true)
                    .map_err(|_| mistake("write table, csv, json or ndjson"))?;
            }
            ("rows", "all") => self.max_rows = None,
            ("rows", rows) => {
                self.max_rows = Some(rows.parse().map_err(|_| mistake("write a number or all"))?);
            }
            ("x", setting) => {
                self.is_expanded = match setting.to_lowercase().as_str() {
                    "" => !self.is_expanded,
                    "on" => true,
                    "off" => false,
                    _ => return Err(mistake("write on or off, or nothing to switch")),
                };
                if self.summarises {
                    let setting = if self.is_expanded { "on" } else { "off" };
                    console::say(&format!("expanded display is {setting}"));
                }
            }
            _ => return Err(mistake("no such command; \\? lists them")),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn run_sql(&self, sql: &str, line: usize) -> Result<(), Failure> {
        let started = Instant::now();
        let outcome = self.runtime.block_on(interrupt::cancellable(self.execute(sql, line)))?;
        if self.summarises {
            console::say(&format!("{outcome} ({:.3} s)", started.elapsed().as_secs_f64()));
        }
        Ok(())
    }

    /// Returns a few words on what the statement did.
    async fn execute(&self, sql: &str, line: usize) -> Result<String, Failure> {
        let frame = self.session.sql(sql, line).await?;
        let plan = frame.logical_plan();
        let writes = matches!(plan, LogicalPlan::Dml(_));
        let explains = matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_));
        let mut batches = datafusion_fu_session::start(frame).await?;
        if writes || batches.schema().fields().is_empty() {
            let mut written = 0;
            while let Some(batch) = batches.try_next().await? {
                let counts =
                    batch.columns().first().and_then(|c| c.as_primitive_opt::<UInt64Type>());
                written += counts.into_iter().flatten().flatten().sum::<u64>();
            }
            return Ok(if writes { format!("{} written", rows(written)) } else { "done".into() });
        }
        let max_rows = self.max_rows.filter(|_| self.format == Format::Table && !explains);
        let printer = Printer {
            max_rows,
            keeps_line_breaks: explains,
            is_expanded: self.is_expanded,
            ..console::printer(self.format, "\\x")
        };
        let printed = printer.print(batches, console::Stdout::new()).await?;
        Ok(match printed.is_complete {
            true => rows(printed.rows),
            false => format!("the first {}; \\rows all shows the rest", rows(printed.rows)),
        })
    }
}

fn rows(count: u64) -> String {
    format!("{} row{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

fn print(text: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", text.trim_end())
}
