//! Refuses a folder while a write is changing its files, or was killed doing so.

use std::fmt::Display;
use std::path::Path;

use datafusion::error::{DataFusionError, Result};
use object_store::ObjectMeta;

use crate::error::file_error;
use crate::location::{Location, Remote};
use crate::names::is_commit_marker;

const UNFINISHED: &str = "a write to this folder has not finished its commit, so its files are a mix \
    of old and new; try again when it ends, or if it was killed, repair the folder with any COPY or \
    INSERT to it, such as that write on its own";

pub(super) fn unfinished(folder: impl Display) -> DataFusionError {
    file_error(folder.to_string(), UNFINISHED)
}

pub fn is_unfinished(error: &DataFusionError) -> bool {
    error.find_root().to_string().contains(UNFINISHED)
}

/// A folder that cannot be listed is left for the reader of its files to report.
pub(super) fn check_local(folder: &Path) -> Result<()> {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    match entries.any(|entry| entry.file_name().to_str().is_some_and(is_commit_marker)) {
        true => Err(unfinished(folder.display())),
        false => Ok(()),
    }
}

/// Fails if `folder` itself, or a table that it is a partition of, is midway through a commit.
pub async fn check_folder_is_committed(folder: &Location) -> Result<()> {
    check_each(std::iter::once(folder.clone()).chain(folder.partition_parents())).await
}

/// Fails if the `objects` that were listed below `folder` may be a mix of two commits.
pub async fn check_committed(folder: &Location, objects: &[ObjectMeta]) -> Result<()> {
    if objects.iter().any(|object| object.location.filename().is_some_and(is_commit_marker)) {
        return Err(unfinished(folder));
    }
    check_each(folder.partition_parents()).await
}

async fn check_each(folders: impl Iterator<Item = Location>) -> Result<()> {
    for folder in folders {
        match &folder {
            Location::Local(path) => check_local(path)?,
            Location::Remote(Remote { store, key, .. }) => {
                // Keys may grant a partition and not its table.
                let listed = store.list_with_delimiter(Some(key)).await;
                let mut objects = listed.iter().flat_map(|listed| &listed.objects);
                if objects.any(|object| object.location.filename().is_some_and(is_commit_marker)) {
                    return Err(unfinished(folder));
                }
            }
        }
    }
    Ok(())
}
