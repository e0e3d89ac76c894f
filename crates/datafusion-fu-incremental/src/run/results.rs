//! Publishes results, in the format that [`datafusion_fu_files::published`] reads.

use std::fs::File;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_err};
use datafusion::datasource::table_schema::TableSchemaBuilder;
use datafusion::execution::SessionState;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion_fu_files::published::{self, COMMITS, FILE, FORMAT, RESULTS, commit_name};
use datafusion_fu_files::{Snapshot, parquet_files, write_file};
use object_store::{Error, ObjectStoreExt};
use serde_json::json;

use crate::common::folder::Folder;
use crate::common::lazy::Batches;
use crate::run::plan::RunPlan;
use crate::run::{conditional_put, successor};

/// A local commit is written here first, and a remote store is tried out here.
pub(crate) const DRAFT: &str = "_commit.json";

/// The newest result that was published to the folder at `location`.
pub async fn published(ctx: &SessionContext, location: &str) -> Result<DataFrame> {
    ctx.read_table(newest(&ctx.state(), location).await?)
}

pub(crate) async fn newest(state: &SessionState, location: &str) -> Result<Arc<dyn TableProvider>> {
    let folder = Folder::open(state, location)?;
    let file = published::newest(&folder.store, folder.url.prefix(), &folder.to_string()).await?;
    let files = parquet_files(state.clone(), &folder.location.join(&file)?.to_string()).await?;
    let schema = TableSchemaBuilder::from(&files[0].0.schema).build();
    Ok(Arc::new(Snapshot::of_parquet(schema, vec![(&files[0].0, Vec::new())])))
}

/// The name of the folder under `results/` that a commit names.
pub(crate) async fn run_of(folder: &Folder, number: u64) -> Result<String> {
    published::run_of(&folder.store, folder.url.prefix(), number).await
}

pub(crate) struct Publisher {
    pub folder: Folder,
    number: u64,
}

impl Publisher {
    pub async fn new(folder: Folder) -> Result<Self> {
        let number = published::last_number(&folder.store, folder.url.prefix())
            .await?
            .unwrap_or(0)
            .saturating_add(1);
        Ok(Self { folder, number })
    }

    /// A run that publishes meanwhile takes this one's number, so the check holds until the commit.
    pub async fn check_may_replace(&self, run_plan: &RunPlan) -> Result<()> {
        let Self { folder, number } = self;
        let job = &run_plan.job;
        let Some(location) = job.results.as_ref().filter(|_| *number > 1 && !job.forces) else {
            return Ok(());
        };
        let newest = published::record(&folder.store, folder.url.prefix(), number - 1).await?;
        successor::check(run_plan, &newest, location)
    }

    /// The commit's number, or `None` if another run took it.
    pub async fn publish(self, run_plan: &RunPlan, answer: Batches) -> Result<Option<u64>> {
        self.folder.mark().await?;
        let run = format!("{:012}-{}", self.number, uuid::Uuid::new_v4().simple());
        let rows = self.write(&run, run_plan, answer).await?;
        let record = json!({
            "format": FORMAT,
            "file": format!("{RESULTS}/{run}/{FILE}"),
            "rows": rows,
            "first_day": run_plan.window.start().to_string(),
            "last_day": run_plan.window.end().to_string(),
            "query": run_plan.job.sql,
            "parameters": successor::parameters(run_plan)?,
            "per_day": run_plan.job.per_day,
        });
        // A store that retries may find its own first try there, so the record says who won.
        match self.create_commit(&run, format!("{record:#}\n")).await {
            Ok(()) => Ok(Some(self.number)),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => {
                let is_ours = run_of(&self.folder, self.number).await? == run;
                Ok(is_ours.then_some(self.number))
            }
            Err(Error::NotImplemented { .. } | Error::NotSupported { .. }) => exec_err!(
                "incremental: publishing needs a conditional put, which the store of {} lacks; \
                 publish to another store, or write the answer with COPY",
                self.folder
            ),
            Err(error) => Err(error.into()),
        }
    }

    async fn write(&self, run: &str, run_plan: &RunPlan, answer: Batches) -> Result<u64> {
        let file = self.folder.location.join(&format!("{RESULTS}/{run}/{FILE}"))?;
        let rows = Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&run_plan.schema), answer));
        write_file(&file, &[("compression", "snappy")], rows, &run_plan.state.task_ctx()).await
    }

    async fn create_commit(&self, run: &str, record: String) -> object_store::Result<()> {
        let Self { folder, number } = self;
        let commit = folder.path([COMMITS, &commit_name(*number)]);
        let draft = folder.path([RESULTS, run, DRAFT]);
        let Some(root) = folder.local() else {
            conditional_put::check(folder.store.as_ref(), &draft).await?;
            return conditional_put::create(folder.store.as_ref(), &commit, record.into()).await;
        };
        // The local store never syncs, so a power cut could leave a commit without its bytes.
        let own = root.join(RESULTS).join(run);
        folder.store.put(&draft, record.into()).await?;
        sync(vec![own.join(DRAFT), own]).await?;
        folder.store.copy_if_not_exists(&draft, &commit).await?;
        sync(vec![root.join(COMMITS), root]).await
    }
}

async fn sync(paths: Vec<std::path::PathBuf>) -> object_store::Result<()> {
    let sync = SpawnedTask::spawn_blocking(move || {
        let mut paths = paths.iter().filter(|_| cfg!(unix));
        paths.try_for_each(|path| File::open(path)?.sync_all())
    });
    let outcome = sync.join_unwind().await.map_err(std::io::Error::from).flatten();
    outcome.map_err(|cause| Error::Generic { store: "LocalFileSystem", source: cause.into() })
}
