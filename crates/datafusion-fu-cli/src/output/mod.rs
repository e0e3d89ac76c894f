//! Prints results to standard output as they arrive.

mod cell;
pub mod chart;
mod csv;
mod file;
mod json;
mod table;

use std::io::{BufWriter, IsTerminal, Write};

use datafusion::arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;
use futures::{FutureExt, TryStreamExt};

pub use cell::distinct_names;
pub use file::OutputFile;

use crate::console;
use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
    #[value(alias = "jsonl")]
    Ndjson,
}

/// One result in one format. Nothing is written before the first row or the end.
trait Writer {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure>;

    fn finish(&mut self, out: &mut dyn Write) -> std::io::Result<()>;
}

pub struct Printer {
    pub format: Format,
    /// The query is stopped after this many rows.
    pub max_rows: Option<usize>,
    /// Whether a table cell may span lines, as a query plan does.
    pub keeps_line_breaks: bool,
}

pub struct Printed {
    pub rows: u64,
    pub is_complete: bool,
}

/// Closes what has been begun even if the query fails or is cancelled, so that JSON stays valid.
struct Output {
    writer: Box<dyn Writer>,
    out: BufWriter<Box<dyn Write>>,
    is_open: bool,
}

impl Output {
    fn close(&mut self) -> std::io::Result<()> {
        self.is_open = false;
        console::end_progress();
        self.writer.finish(&mut self.out)?;
        self.out.flush()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_open {
            // The failure that led here is the one to report.
            self.close().ok();
        }
    }
}

impl Printer {
    pub async fn print(&self, batches: SendableRecordBatchStream) -> Result<Printed, Failure> {
        self.print_to(Box::new(std::io::stdout()), batches).await
    }

    async fn print_to(
        &self,
        out: Box<dyn Write>,
        mut batches: SendableRecordBatchStream,
    ) -> Result<Printed, Failure> {
        let names = batches.schema().fields().iter().map(|field| field.name().clone()).collect();
        let writer: Box<dyn Writer> = match self.format {
            Format::Table => Box::new(table::Table::new(names, self.keeps_line_breaks)),
            Format::Csv => Box::new(csv::Csv::new(names)),
            Format::Json => Box::new(json::Json::array(names)),
            Format::Ndjson => Box::new(json::Json::lines(names)),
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
                // Rows that reach the screen, directly or through a pager, would mix with the line.
                if !output.is_open && !stdout_is_file() {
                    console::end_progress();
                }
                output.is_open = true;
                output.writer.write(&batch.slice(0, wanted), &mut output.out)?;
                rows += wanted;
                // Lets Ctrl-C through when batches are always ready.
                tokio::task::yield_now().await;
            }
        }
        output.close()?;
        Ok(Printed { rows: rows as u64, is_complete })
    }
}

fn stdout_is_file() -> bool {
    !std::io::stdout().is_terminal() && std::fs::metadata("/dev/stdout").is_ok_and(|m| m.is_file())
}
