//! One write's staging, and the commit that puts its files in place. See [`super::recovery`].

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Instant, SystemTime};

use bytes::Bytes;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use futures::{StreamExt, stream};

use super::existing::Existing;
use super::options::Target;
use super::pending::{Pending, PendingWrites};
use super::recovery::{self, ADDED, Ending, Others, REMOVED};
use super::store::{Lease, Output, Store};
use crate::error::Warnings;
use crate::location::Location;
use crate::names::{COMMIT, STAGING};

const PUBLISHED_AT_ONCE: usize = 8;

pub fn cancelled() -> DataFusionError {
    exec_datafusion_err!("the write was cancelled")
}

/// Ids sort by time, so that appended files are read after the earlier ones.
pub fn new_staging() -> String {
    let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    format!("{STAGING}{millis:012x}{:012x}", uuid::Uuid::new_v4().as_u128() >> 80)
}

/// A file that is encoded and waits for the commit.
pub struct StagedFile {
    pub staged: String,
    /// Empty, or the folders that it belongs in and a `/`.
    pub partition: String,
    /// Its name in the target's folder.
    pub name: String,
    /// For a store that needs no staging, the upload whose end is the commit.
    pub unfinished: Option<Box<dyn Output>>,
}

pub struct Change<'a> {
    pub target: &'a Target,
    pub schema: &'a SchemaRef,
    /// What a target that is a folder held before the rows were read.
    pub before: Option<Existing>,
}

/// Makes a write's files. It is shared with the tasks that fill them.
pub struct Staging {
    store: Arc<dyn Store>,
    pub name: String,
    /// Starts the names of its files, since other processes may stage in the same folder.
    writer: uuid::Uuid,
    target: Arc<Target>,
    files: AtomicUsize,
    open: PendingWrites,
}

impl Staging {
    pub fn new(store: Arc<dyn Store>, name: String, target: &Arc<Target>) -> Self {
        let (writer, (files, open)) = (uuid::Uuid::new_v4(), Default::default());
        Self { store, name, writer, target: Arc::clone(target), files, open }
    }

    fn is_direct(&self) -> bool {
        self.target.folder.is_none() && self.store.creates_whole_files()
    }

    /// For a task that may make files. Cleaning up waits for it, since a task that is aborted runs
    /// on to its next pause.
    pub fn hold(&self) -> Pending {
        self.open.add()
    }

    /// A new file for the folder `partition`, which is empty or ends in `/`.
    pub async fn create(&self, partition: &str) -> Result<(StagedFile, Box<dyn Output>)> {
        let number = self.files.fetch_add(1, Relaxed);
        let name = self.final_name(partition, number)?;
        let staged = match self.is_direct() {
            true => name.clone(),
            false => format!("{}/{}-{number}.tmp", self.name, self.writer.simple()),
        };
        let output = self.store.create(&staged, self.open.add()).await;
        let file = StagedFile { staged, partition: partition.to_owned(), name, unfinished: None };
        Ok((file, output.map_err(|cause| self.failed(cause))?))
    }

    /// Takes on files that other processes have staged, each with its partition, in their order.
    pub fn adopt(&self, files: Vec<(String, String)>) -> Result<Vec<StagedFile>> {
        let adopt = |(staged, partition): (String, String)| {
            let name = self.final_name(&partition, self.files.fetch_add(1, Relaxed))?;
            Ok(StagedFile { staged, partition, name, unfinished: None })
        };
        files.into_iter().map(adopt).collect()
    }

    fn final_name(&self, partition: &str, number: usize) -> Result<String> {
        let Some(folder) = &self.target.folder else { return self.target.file_name() };
        let id = &self.name[STAGING.len()..];
        Ok(format!("{partition}part-{id}-{number:05}.{}", folder.extension))
    }

    pub async fn close(&self, mut file: StagedFile, output: Box<dyn Output>) -> Result<StagedFile> {
        match self.is_direct() {
            true => file.unfinished = Some(output),
            false => output.finish().await.map_err(|cause| self.failed(cause))?,
        }
        Ok(file)
    }

    pub fn failed(&self, cause: impl std::fmt::Display) -> DataFusionError {
        unwritable(&self.target.location, cause)
    }
}

fn unwritable(target: &Location, cause: impl std::fmt::Display) -> DataFusionError {
    target.error(format!("it cannot be written, and is unchanged: {cause}"))
}

pub struct Transaction {
    pub staging: Arc<Staging>,
    lease: Option<Box<dyn Lease>>,
    warnings: Warnings,
}

impl Transaction {
    pub async fn begin(
        store: Arc<dyn Store>,
        target: &Arc<Target>,
        warnings: Warnings,
    ) -> Result<Self> {
        let staging = Staging::new(store, new_staging(), target);
        let mut transaction = Self { staging: Arc::new(staging), lease: None, warnings };
        let Staging { store, name, .. } = transaction.staging.as_ref();
        if !transaction.staging.is_direct() {
            match store.lease(name).await {
                Ok(lease) => transaction.lease = Some(lease),
                Err(cause) => {
                    store.remove_staging(name).await.ok();
                    store.remove_if_new().await;
                    return Err(transaction.staging.failed(cause));
                }
            }
        }
        Ok(transaction)
    }

    /// Commits `files`, or passes their error on. Either way it leaves no staging behind.
    pub async fn finish(
        self,
        files: Result<Vec<StagedFile>>,
        change: Change<'_>,
        is_cancelled: impl Fn() -> bool + Sync,
    ) -> Result<()> {
        let Staging { store, name, open, .. } = self.staging.as_ref();
        let mut is_at_commit_point = false;
        let mut outcome = match (files, &change.before) {
            (Err(error), _) => Err(error),
            (Ok(_), _) if is_cancelled() => Err(cancelled()),
            (Ok(files), None) => self.replace_file(files).await,
            (Ok(files), Some(before)) => {
                self.commit(&files, before, &change, &is_cancelled, &mut is_at_commit_point).await
            }
        };
        open.settled().await;
        if is_at_commit_point && self.has_lapsed() {
            // Whoever took over may be undoing it, so the old files must stay.
            return Err(self.taken_over());
        }
        if change.before.is_some() {
            // A step that reported a failure may have happened, so the folder has the last word.
            outcome = match (recovery::end_commit(store.as_ref(), name).await, outcome) {
                (Ok(Ending::Finished), _) => Ok(()),
                (Ok(Ending::NoCommit), _) if is_at_commit_point => Ok(()),
                (Ok(_), outcome) => outcome,
                (Err(cause), outcome) => {
                    let first = outcome.err().map_or(String::new(), |error| {
                        format!("{}; then ", error.find_root().message())
                    });
                    return Err(change.target.location.error(format!(
                        "{first}the commit could not be ended: {cause}; when that is mended, run \
                         the write again to repair the folder"
                    )));
                }
            };
        }
        if self.lease.is_some() {
            // What is left is never read, and the next writer removes it.
            store.remove_staging(name).await.ok();
        }
        if outcome.is_err() {
            store.remove_if_new().await;
        }
        outcome
    }

    async fn replace_file(&self, files: Vec<StagedFile>) -> Result<()> {
        for StagedFile { staged, name, unfinished, .. } in files {
            let replaced = match unfinished {
                Some(upload) => upload.finish().await,
                None => self.staging.store.publish(&staged, &name).await,
            };
            replaced.map_err(|cause| self.staging.failed(cause))?;
        }
        Ok(())
    }

    /// Goes as far as the commit point. [`recovery::end_commit`] does the rest.
    async fn commit(
        &self,
        files: &[StagedFile],
        before: &Existing,
        change: &Change<'_>,
        is_cancelled: &(impl Fn() -> bool + Sync),
        is_at_commit_point: &mut bool,
    ) -> Result<()> {
        let Staging { store, name: staging, .. } = self.staging.as_ref();
        let failed = |cause: io::Error| self.staging.failed(cause);
        let added: Vec<_> = files.iter().map(|file| file.name.clone()).collect();
        let now = self.exclude_others(change, is_cancelled).await?;
        let removed = now.replaced_by(&added, before, change.target, change.schema)?;
        let list = |names: &[String]| Bytes::from(serde_json::json!(names).to_string());
        store.put(&format!("{staging}/{ADDED}"), list(&added)).await.map_err(failed)?;

        // After a failure no step is started, and none is dropped that could land after the
        // undoing.
        let failure = parking_lot::Mutex::new(None);
        let moves: Vec<_> =
            files.iter().map(|file| (file.staged.clone(), file.name.clone())).collect();
        let publish = async |(staged, name): (String, String)| {
            let goes_on = failure.lock().is_none() && !is_cancelled();
            if goes_on && let Err(cause) = store.publish(&staged, &name).await {
                failure.lock().get_or_insert(cause);
            }
        };
        stream::iter(moves).for_each_concurrent(PUBLISHED_AT_ONCE, publish).await;
        if let Some(cause) = failure.into_inner() {
            return Err(failed(cause));
        }
        if is_cancelled() {
            return Err(cancelled());
        }
        if self.has_lapsed() {
            return Err(self.taken_over());
        }
        *is_at_commit_point = true;
        // An append that readers still refuse must be undone, or its rerun would add the rows
        // twice.
        match removed.is_empty() {
            true => store.remove(&[format!("{staging}{COMMIT}")]).await.map_err(failed),
            false => {
                store.put(&format!("{staging}/{REMOVED}"), list(&removed)).await.map_err(failed)
            }
        }
    }

    /// Sets this write's marker at a moment when there is no other, and says what the folder holds.
    async fn exclude_others(
        &self,
        change: &Change<'_>,
        is_cancelled: &impl Fn() -> bool,
    ) -> Result<Existing> {
        let Staging { store, name, .. } = self.staging.as_ref();
        let (marker, started) = (format!("{name}{COMMIT}"), Instant::now());
        let failed = |cause: io::Error| self.staging.failed(cause);
        while !is_cancelled() {
            self.lease.iter().for_each(|lease| lease.forgive());
            store.put(&marker, Bytes::new()).await.map_err(failed)?;
            match recovery::listing(store.as_ref(), name, &self.warnings).await? {
                (_, Others { committing: Some(other), .. }) => {
                    store.remove(std::slice::from_ref(&marker)).await.map_err(failed)?;
                    recovery::wait_for(&other, started).await?;
                }
                (_, Others { were_repaired: true, .. }) => {}
                (entries, _) => {
                    return Existing::inspect(
                        store.as_ref(),
                        entries,
                        change.target,
                        change.schema,
                    )
                    .await;
                }
            }
        }
        Err(cancelled())
    }

    fn has_lapsed(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.has_lapsed())
    }

    fn taken_over(&self) -> DataFusionError {
        self.staging.target.location.error(
            "the write stalled during its commit for so long that another may have taken over; \
             look at the folder, and run it again",
        )
    }
}
