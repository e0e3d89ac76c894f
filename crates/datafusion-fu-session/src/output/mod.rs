//! Writes results while they arrive.

mod arrow;
mod fit;
mod lines;
mod markup;
mod page;
mod records;
mod table;

use std::io::{BufWriter, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_fu_files::encode::{self, TextEncoder};
use futures::{FutureExt, TryStreamExt};

use crate::failure::Failure;
pub(crate) use crate::printable::clipped;
pub use crate::printable::{printable, printable_lines};
pub(crate) use markup::Markup;
pub use markup::html_fragment;

/// How rows are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
// A variant's doc comment would show in `--help`.
#[allow(missing_docs)]
pub enum Format {
    Table,
    Csv,
    Json,
    #[cfg_attr(feature = "clap", value(alias = "jsonl"))]
    Ndjson,
    Arrow,
    #[cfg_attr(feature = "clap", value(alias = "md"))]
    Markdown,
    Html,
}

impl Format {
    /// Whether people read it, and not programs. A command then prints its report.
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Markdown | Self::Html)
    }
}

/// Calls `visit` with each row's values as people read them.
fn for_each_row(
    batch: &RecordBatch,
    mut visit: impl FnMut(&[String]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let columns = batch.columns().iter().map(|c| Ok((c.logical_nulls(), encode::text(c)?)));
    let columns: Vec<_> = columns.collect::<Result<_, Failure>>()?;
    let mut values = vec![String::new(); columns.len()];
    for row in 0..batch.num_rows() {
        for ((nulls, text), value) in columns.iter().zip(&mut values) {
            value.clear();
            match nulls {
                Some(nulls) if nulls.is_null(row) => value.push_str("NULL"),
                _ => text(row, value)?,
            }
        }
        visit(&values)?;
    }
    Ok(())
}

/// One result in one format. Nothing is written before the first row or the end.
trait Writer {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure>;

    /// `is_whole` is false after an error or a cancellation.
    fn finish(&mut self, out: &mut dyn Write, is_whole: bool) -> Result<(), Failure>;
}

struct Text {
    encoder: TextEncoder,
    has_rows: bool,
}

impl Writer for Text {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        let rows = self.encoder.rows(batch, !self.has_rows)?;
        if !std::mem::replace(&mut self.has_rows, true) {
            out.write_all(self.encoder.start()?.as_bytes())?;
        }
        Ok(out.write_all(rows.as_bytes())?)
    }

    /// A JSON array is left open after an error, so that no parser takes it for the whole result.
    fn finish(&mut self, out: &mut dyn Write, is_whole: bool) -> Result<(), Failure> {
        if is_whole {
            let start = if self.has_rows { String::new() } else { self.encoder.start()? };
            write!(out, "{start}{}", self.encoder.end())?;
        } else if self.has_rows && !self.encoder.end().is_empty() {
            writeln!(out)?;
        }
        Ok(())
    }
}

/// Writes one result.
#[derive(Debug, Clone, Copy)]
pub struct Printer {
    /// How.
    pub format: Format,
    /// The query is stopped after this many rows.
    pub max_rows: Option<usize>,
    /// Whether a table cell may span lines, as a query plan does.
    pub keeps_line_breaks: bool,
    /// Whether a table shows one field a line.
    pub is_expanded: bool,
    /// What a table must fit. Without one, nothing is cut, hidden or wrapped.
    pub terminal: Option<Terminal>,
}

/// A screen that limits the width of a table.
#[derive(Debug, Clone, Copy)]
pub struct Terminal {
    /// Its width now. It is asked again for each page of rows.
    pub width: fn() -> usize,
    /// What the footer names as the way to see all that is left out.
    pub remedy: &'static str,
}

/// What was written.
#[derive(Debug)]
pub struct Printed {
    /// How many rows.
    pub rows: u64,
    /// False if the query was stopped at `max_rows`.
    pub is_complete: bool,
}

/// Prints the rows that it holds even if the query fails or is cancelled.
struct Output<W: Write> {
    writer: Box<dyn Writer>,
    out: BufWriter<W>,
    is_open: bool,
}

impl<W: Write> Output<W> {
    fn close(&mut self, is_whole: bool) -> Result<(), Failure> {
        self.is_open = false;
        self.writer.finish(&mut self.out, is_whole)?;
        Ok(self.out.flush()?)
    }
}

impl<W: Write> Drop for Output<W> {
    fn drop(&mut self) {
        if self.is_open {
            // The failure that led here is the one to report.
            self.close(false).ok();
        }
    }
}

impl Printer {
    /// One that writes every row and every value whole.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            max_rows: None,
            keeps_line_breaks: false,
            is_expanded: false,
            terminal: None,
        }
    }

    /// Writes `batches` to `out`. The rows so far are written even if it fails or is dropped.
    pub async fn print(
        &self,
        mut batches: SendableRecordBatchStream,
        out: impl Write,
    ) -> Result<Printed, Failure> {
        let schema = batches.schema();
        let text = |encoder| Box::new(Text { encoder, has_rows: false });
        let writer: Box<dyn Writer> = match self.format {
            Format::Table => {
                let names = schema.fields().iter().map(|field| field.name().clone()).collect();
                Box::new(table::Table::new(names, *self))
            }
            Format::Markdown => Box::new(page::Page::new(Markup::Markdown, &schema)),
            Format::Html => Box::new(page::Page::new(Markup::Html, &schema)),
            Format::Arrow => Box::new(arrow::Stream::new(&schema)?),
            Format::Csv => text(TextEncoder::csv(&schema)),
            Format::Json => text(TextEncoder::json(&schema, true)),
            Format::Ndjson => text(TextEncoder::json(&schema, false)),
        };
        let out = BufWriter::with_capacity(64 << 10, out);
        let mut output = Output { writer, out, is_open: false };
        let (mut rows, mut is_complete) = (0, true);
        while is_complete {
            let batch = match batches.try_next().now_or_never() {
                Some(batch) => batch,
                None => {
                    output.out.flush()?;
                    batches.try_next().await
                }
            };
            let Some(batch) = batch? else { break };
            let wanted = self.max_rows.map_or(usize::MAX, |max| max - rows).min(batch.num_rows());
            is_complete = wanted == batch.num_rows();
            if wanted > 0 {
                output.is_open = true;
                output.writer.write(&batch.slice(0, wanted), &mut output.out)?;
                rows += wanted;
                // Lets Ctrl-C through when batches are always ready.
                tokio::task::yield_now().await;
            }
        }
        output.close(true)?;
        Ok(Printed { rows: rows as u64, is_complete })
    }
}
