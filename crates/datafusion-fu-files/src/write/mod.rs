//! The one writer. It encodes rows into staged files, which a commit then makes the target's.

mod commit;
mod executors;
mod existing;
mod file;
mod options;
mod partitioned;
mod partitioner;
mod pending;
mod recovery;
mod sink;
mod spill;
mod store;
mod task;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execute_input_stream;
use futures::FutureExt;
use tokio::sync::oneshot;

use commit::{Staging, Transaction};
pub use executors::Executors;
use existing::Existing;
pub use file::Encoding;
pub use options::{Folder, Mode, Target};
pub use pending::PendingWrites;
pub use recovery::recover;
pub use sink::TargetTable;
use store::Store;
pub use store::Upload;
pub use task::StageFilesExec;

use crate::error::Warnings;

/// Writes `rows` to the one file at `path`, in the format that its name and `options` ask for, and
/// says how many there were. The options are those of `COPY`. On any failure, or if the future
/// is dropped, the file stays as it was.
pub async fn write_file(
    path: &crate::Location,
    options: &[(&str, &str)],
    rows: SendableRecordBatchStream,
    context: &Arc<TaskContext>,
) -> Result<u64> {
    let options: HashMap<_, _> =
        options.iter().map(|(key, value)| (format!("format.{key}"), (*value).to_owned())).collect();
    let config = context.session_config().options();
    let target = Target::file(path.clone(), options, config)?;
    target.check(&rows.schema())?;
    let rows = Rows { stream: rows, executors: None };
    write_to(store::open(&target.folder_location()?), Arc::new(target), None, rows, context).await
}

struct Rows {
    /// With executors, it has only the schema.
    stream: SendableRecordBatchStream,
    executors: Option<Executors>,
}

impl Rows {
    async fn stage(
        self,
        staging: &Arc<Staging>,
        target: &Arc<Target>,
        context: &Arc<TaskContext>,
    ) -> Result<partitioned::Staged> {
        let Self { mut stream, executors } = self;
        if let Some(executors) = executors {
            match executors.stage(staging, target, &stream.schema(), context).await? {
                // A folder may need a file all the same, to show its columns.
                Some(staged) if staged.files.is_empty() => {}
                Some(staged) => return Ok(staged),
                None => {
                    stream = execute_input_stream(
                        executors.on_client,
                        stream.schema(),
                        0,
                        Arc::clone(context),
                    )?
                }
            }
        }
        partitioned::stage(staging, target, stream, context, 1).await
    }
}

/// Runs on a task that outlives this future, so that a cancelled write still cleans up.
async fn write_to(
    store: Arc<dyn Store>,
    target: Arc<Target>,
    before: Option<Vec<store::Entry>>,
    rows: Rows,
    context: &Arc<TaskContext>,
) -> Result<u64> {
    let pending = PendingWrites::of(context.session_config());
    let (mut caller, outcome) = oneshot::channel();
    let context = Arc::clone(context);
    tokio::spawn(async move {
        let written = supervise(store, &target, before, rows, &context, &mut caller).await;
        if let Err(Ok(_)) = caller.send(written) {
            let note =
                format!("{}: the write was complete before it was cancelled", target.location);
            Warnings::of(context.session_config()).warn(note);
        }
        drop((context, pending));
    });
    outcome.await.map_err(|_| exec_datafusion_err!("the write was stopped before its end"))?
}

async fn supervise(
    store: Arc<dyn Store>,
    target: &Arc<Target>,
    before: Option<Vec<store::Entry>>,
    rows: Rows,
    context: &Arc<TaskContext>,
    caller: &mut oneshot::Sender<Result<u64>>,
) -> Result<u64> {
    let (schema, warnings) = (rows.stream.schema(), Warnings::of(context.session_config()));
    let before = match &target.folder {
        Some(_) => {
            existing::check_outside_tables(target, &store.location()).await?;
            let entries = match before {
                Some(entries) => entries,
                None => recovery::settled_listing(&store, &warnings, || caller.is_closed()).await?,
            };
            Some(Existing::inspect(store.as_ref(), entries, target, &schema).await?)
        }
        None => recovery::sweep(store.as_ref(), &warnings).await.map(|()| None)?,
    };
    let transaction = Transaction::begin(store, target, warnings).await?;
    let stage = AssertUnwindSafe(rows.stage(&transaction.staging, target, context));
    let staged = tokio::select! {
        staged = stage.catch_unwind() => staged.unwrap_or_else(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str);
            let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
            Err(target.location.error(format!("internal error, please report it: {cause}")))
        }),
        () = caller.closed() => Err(commit::cancelled()),
    };
    let rows = staged.as_ref().map_or(0, |staged| staged.rows);
    let files = staged.map(|staged| staged.files);
    let change = commit::Change { target, schema: &schema, before };
    transaction.finish(files, change, || caller.is_closed()).await.map(|()| rows)
}

impl Target {
    /// Refuses rows that could not be read back from here.
    fn check(&self, schema: &SchemaRef) -> Result<()> {
        let partitioner = partitioner::Partitioner::new(self, schema)?;
        let encoder = self.encoding.start(&partitioner.stored, &partitioner.in_folders);
        encoder.map(drop).map_err(|problem| self.location.error(problem))
    }
}
