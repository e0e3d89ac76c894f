//! Published results. This is a stored format, version 1:
//!
//! - `results/NUMBER-ID/result.parquet`, written by the run `ID` that meant to be commit `NUMBER`;
//! - `commits/NUMBER.json`, created only if absent and never deleted, which names that file.
//!
//! The result is the one with the highest number, so it appears whole or not at all.

use std::fs::File;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::execution::SessionState;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, ParquetReadOptions, SessionContext};
use datafusion_fu_files::write_file;
use object_store::{Error, ObjectStoreExt, PutMode};
use serde_json::{Value, json};

use crate::common::folder::Folder;
use crate::common::key::Key;
use crate::common::lazy::Batches;
use crate::run::plan::RunPlan;

const FORMAT: u64 = 1;
pub(crate) const COMMITS: &str = "commits";
pub(crate) const RESULTS: &str = "results";
pub(crate) const FILE: &str = "result.parquet";
/// A local commit is written here first.
pub(crate) const DRAFT: &str = "_commit.json";

/// The newest result that was published to the folder at `location`.
pub async fn published(ctx: &SessionContext, location: &str) -> Result<DataFrame> {
    ctx.read_table(newest(&ctx.state(), location).await?)
}

pub(crate) async fn newest(state: &SessionState, location: &str) -> Result<Arc<dyn TableProvider>> {
    let folder = Folder::open(state, location)?;
    let Some(number) = last_number(&folder).await? else {
        return plan_err!(
            "incremental: nothing is published at {folder}; check the path, or publish a \
             query's answer there first"
        );
    };
    let run = run_of(&folder, number).await?;
    let url = format!("{}{RESULTS}/{run}/{FILE}", folder.url.as_str());
    folder.store.head(&folder.path([RESULTS, &run, FILE])).await.map_err(|cause| {
        exec_datafusion_err!("incremental: result {number} is unreadable ({cause}); publish again")
    })?;
    let ctx = SessionContext::new_with_state(state.clone());
    Ok(ctx.read_parquet(url, ParquetReadOptions::default()).await?.into_view())
}

pub(crate) fn commit_number(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok().filter(|number| commit_name(*number) == name)
}

/// The commit that a run's folder was meant for.
pub(crate) fn run_number(name: &str) -> Option<u64> {
    let (number, id) = name.split_once('-')?;
    Key::parse(id).and(commit_number(&format!("{number}.json")))
}

fn commit_name(number: u64) -> String {
    format!("{number:012}.json")
}

async fn last_number(folder: &Folder) -> Result<Option<u64>> {
    let commits = folder.list(&[COMMITS]).await?;
    Ok(commits.iter().filter_map(|commit| commit_number(commit.location.filename()?)).max())
}

/// The name of the folder under `results/` that a commit names.
pub(crate) async fn run_of(folder: &Folder, number: u64) -> Result<String> {
    let path = folder.path([COMMITS, &commit_name(number)]);
    let record = folder.store.get(&path).await?.bytes().await?;
    let record: Value = serde_json::from_slice(&record).unwrap_or_default();
    let file = record["file"].as_str().unwrap_or_default().split('/').collect::<Vec<_>>();
    match (record["format"].as_u64(), &file[..]) {
        (Some(FORMAT), [RESULTS, run, FILE]) if run_number(run) == Some(number) => {
            Ok((*run).into())
        }
        (Some(format), _) if format > FORMAT => exec_err!(
            "incremental: {path} has format {format}, and this release reads {FORMAT}; upgrade"
        ),
        _ => exec_err!("incremental: the commit {path} is damaged; publish again"),
    }
}

pub(crate) struct Publisher {
    pub folder: Folder,
    number: u64,
}

impl Publisher {
    pub async fn new(folder: Folder) -> Result<Self> {
        let number = last_number(&folder).await?.unwrap_or(0).saturating_add(1);
        Ok(Self { folder, number })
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
        let Some(root) = folder.local() else {
            let create = folder.store.put_opts(&commit, record.into(), PutMode::Create.into());
            return create.await.map(drop);
        };
        // The local store never syncs, so a power cut could leave a commit without its bytes.
        let (draft, own) = (folder.path([RESULTS, run, DRAFT]), root.join(RESULTS).join(run));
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
