//! The client's share of a write whose files a cluster's executors stage.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::{ExecutionPlan, collect};

use super::commit::Staging;
use super::file::Settings;
use super::options::Target;
use super::partitioned::Staged;
use super::task::{Assignment, Report, StageFilesExec, UNREACHED};
use crate::error::Warnings;
use crate::portable::Run;
use crate::source::is_unread;

type Plan = Arc<dyn ExecutionPlan>;

/// A cluster that can stage the files of a write.
#[derive(Clone)]
pub struct Executors {
    /// The rows to write. Each of their partitions gets files of its own.
    pub rows: Plan,
    /// The same rows in one partition, for the client. It runs only if the client must write them.
    pub on_client: Plan,
    /// Stands for the cluster.
    pub run: Run,
}

impl fmt::Debug for Executors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Executors")
    }
}

/// A host's own stream may give its rows only once.
fn can_be_read_twice(rows: &Plan) -> bool {
    match &rows.children()[..] {
        [] => {
            rows.is::<DataSourceExec>()
                || rows.is::<LazyMemoryExec>()
                || rows.is::<EmptyExec>()
                || rows.is::<PlaceholderRowExec>()
        }
        inputs => inputs.iter().copied().all(can_be_read_twice),
    }
}

impl Executors {
    /// `None` if the client must write the rows itself.
    pub(super) async fn stage(
        &self,
        staging: &Staging,
        target: &Target,
        schema: &Schema,
        context: &Arc<TaskContext>,
    ) -> Result<Option<Staged>> {
        let (Some(folder), Some(encoding)) = (&target.folder, Settings::of(&target.encoding))
        else {
            return Ok(None);
        };
        let assignment = Arc::new(Assignment {
            location: target.folder_location()?.to_string(),
            staging: staging.name.clone(),
            encoding,
            folder: folder.clone(),
            nullable: schema.fields().iter().map(|field| field.is_nullable()).collect(),
        });
        let stage = async |rows| {
            let plan = (self.run)(StageFilesExec::plan(Arc::clone(&assignment), rows))?;
            collect(plan, Arc::clone(context)).await
        };
        // Every task checks that it reaches the folder. A trial with no rows finds out early.
        let nothing = vec![Vec::new(); context.session_config().target_partitions()];
        let trial = stage(MemorySourceConfig::try_new_exec(&nothing, self.rows.schema(), None)?);
        let (outcome, was_trial) = match trial.await {
            Ok(_) => (stage(Arc::clone(&self.rows)).await, false),
            failure => (failure, true),
        };
        let is_unshared =
            |error: &DataFusionError| error.message().contains(UNREACHED) || is_unread(error);
        let batches = match outcome {
            Err(error) if was_trial || (is_unshared(&error) && can_be_read_twice(&self.rows)) => {
                let (target, cause) = (&target.location, error.message());
                Warnings::of(context.session_config())
                    .warn(format!("{target}: the client writes it, since {cause}"));
                return Ok(None);
            }
            outcome => outcome?,
        };
        let (mut rows, mut files) = (0, Vec::new());
        for batch in &batches {
            for report in Report::all_in(batch)? {
                rows += report.rows;
                files.extend(report.files);
            }
        }
        staging.adopt(files).map(|files| Some(Staged { files, rows }))
    }
}
