//! Finds results that an incremental run has published. This is a stored format, version 1:
//!
//! - `results/NUMBER-ID/result.parquet`, written by the run `ID` that meant to be commit `NUMBER`;
//! - `commits/NUMBER.json`, created only if absent and never deleted, which names that file.
//!
//! The result is the one with the highest number, so it appears whole or not at all.

use datafusion::error::Result;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::Value;

pub use super::table_formats::INCREMENTAL_MARKER as MARKER;
use crate::error::file_error;

/// The version of the format.
pub const FORMAT: u64 = 1;
/// The folder of commits.
pub const COMMITS: &str = "commits";
/// The folder with a folder for each run.
pub const RESULTS: &str = "results";
/// The rows, in a run's folder.
pub const FILE: &str = "result.parquet";

/// The name of a commit's file.
pub fn commit_name(number: u64) -> String {
    format!("{number:012}.json")
}

/// `None` for a file that is no commit.
pub fn commit_number(name: &str) -> Option<u64> {
    name.strip_suffix(".json")?.parse().ok().filter(|number| commit_name(*number) == name)
}

/// The commit that a run's folder was meant for.
pub fn run_number(name: &str) -> Option<u64> {
    let (number, id) = name.split_once('-')?;
    let is_id = id.len() == 32 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    commit_number(&format!("{number}.json")).filter(|_| is_id)
}

/// The highest commit in `folder`.
pub async fn last_number(store: &dyn ObjectStore, folder: &Path) -> Result<Option<u64>> {
    let commits: Vec<_> = store.list(Some(&folder.clone().join(COMMITS))).try_collect().await?;
    Ok(commits.iter().filter_map(|commit| commit_number(commit.location.filename()?)).max())
}

/// The fields of a commit, or `Null` if it is no JSON. It fails for a later format.
pub async fn record(store: &dyn ObjectStore, folder: &Path, number: u64) -> Result<Value> {
    let path = commit_path(folder, number);
    let record = store.get(&path).await?.bytes().await?;
    let record: Value = serde_json::from_slice(&record).unwrap_or_default();
    match record["format"].as_u64() {
        Some(format) if format > FORMAT => Err(file_error(
            path.as_ref(),
            format!("the commit has format {format}, and this release reads {FORMAT}; upgrade"),
        )),
        _ => Ok(record),
    }
}

/// The name of the folder under [`RESULTS`] that a commit names.
pub async fn run_of(store: &dyn ObjectStore, folder: &Path, number: u64) -> Result<String> {
    let record = record(store, folder, number).await?;
    let file = record["file"].as_str().unwrap_or_default().split('/').collect::<Vec<_>>();
    match (record["format"].as_u64(), &file[..]) {
        (Some(FORMAT), [RESULTS, run, FILE]) if run_number(run) == Some(number) => {
            Ok((*run).into())
        }
        _ => Err(file_error(
            commit_path(folder, number).as_ref(),
            "the commit is damaged; publish again",
        )),
    }
}

fn commit_path(folder: &Path, number: u64) -> Path {
    folder.clone().join(COMMITS).join(commit_name(number))
}

/// The newest result's file, from `folder` on, which messages call `name`.
pub async fn newest(store: &dyn ObjectStore, folder: &Path, name: &str) -> Result<String> {
    let Some(number) = last_number(store, folder).await? else {
        let problem =
            "nothing is published here; check the path, or publish a query's answer there first";
        return Err(file_error(name, problem));
    };
    let run = run_of(store, folder, number).await?;
    let file = folder.clone().join(RESULTS).join(run.as_str()).join(FILE);
    match store.head(&file).await {
        Ok(_) => Ok(format!("{RESULTS}/{run}/{FILE}")),
        Err(cause) => {
            Err(file_error(name, format!("result {number} is unreadable ({cause}); publish again")))
        }
    }
}
