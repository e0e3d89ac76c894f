//! Fails, cancels or kills a write at each of its steps. The target must hold the old rows or the
//! new ones, never a mix.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{EmptyRecordBatchStream, ExecutionPlan};
use datafusion::prelude::{SessionConfig, SessionContext};
use object_store::memory::InMemory;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tokio::sync::Notify;

use super::pending::Pending;
use super::store::{self, Depth, Entry, Lease, Output, Store};
use super::{Executors, PendingWrites, Rows, StageFilesExec, Target, write_to};
use crate::names::staging_of;
use crate::{FileSchema, Location};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    /// The step does not happen.
    Fails,
    /// The step happens, but its answer is lost.
    SeemsToFail,
    /// Neither the step nor any later one happens.
    Kills,
    /// The caller leaves during the step.
    Cancels,
}

struct Plan {
    fault: Fault,
    at: usize,
    steps: AtomicUsize,
    cancel: Notify,
}

impl Plan {
    async fn step<T>(&self, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let (number, broken) =
            (self.steps.fetch_add(1, SeqCst), io::Error::other("the disk is on fire"));
        match self.fault {
            Fault::Kills if number >= self.at => Err(broken),
            _ if number != self.at => step.await,
            Fault::SeemsToFail => step.await.and(Err(broken)),
            Fault::Cancels => {
                self.cancel.notify_one();
                tokio::task::yield_now().await;
                step.await
            }
            _ => Err(broken),
        }
    }
}

struct Faulty<T>(T, Arc<Plan>);

#[async_trait]
impl Store for Faulty<Arc<dyn Store>> {
    fn location(&self) -> Location {
        self.0.location()
    }

    async fn list(&self, depth: Depth) -> io::Result<Vec<Entry>> {
        self.1.step(self.0.list(depth)).await
    }

    async fn get(&self, name: &str) -> io::Result<Option<Bytes>> {
        self.1.step(self.0.get(name)).await
    }

    async fn exists(&self, name: &str) -> io::Result<bool> {
        self.1.step(self.0.exists(name)).await
    }

    async fn footer(&self, file: &Entry) -> io::Result<Option<Arc<ParquetMetaData>>> {
        self.1.step(self.0.footer(file)).await
    }

    async fn lease(&self, staging: &str) -> io::Result<Box<dyn Lease>> {
        self.1.step(self.0.lease(staging)).await
    }

    async fn join(&self, staging: &str) -> io::Result<()> {
        self.1.step(self.0.join(staging)).await
    }

    async fn take_over(&self, staging: &str) -> io::Result<Option<Box<dyn Lease>>> {
        self.1.step(self.0.take_over(staging)).await
    }

    fn creates_whole_files(&self) -> bool {
        self.0.creates_whole_files()
    }

    async fn create(&self, name: &str, pending: Pending) -> io::Result<Box<dyn Output>> {
        let output = self.1.step(self.0.create(name, pending)).await?;
        Ok(Box::new(Faulty(output, Arc::clone(&self.1))))
    }

    async fn put(&self, name: &str, bytes: Bytes) -> io::Result<()> {
        self.1.step(self.0.put(name, bytes)).await
    }

    async fn publish(&self, staged: &str, name: &str) -> io::Result<()> {
        self.1.step(self.0.publish(staged, name)).await
    }

    async fn remove(&self, names: &[String]) -> io::Result<()> {
        for name in names.chunks(1) {
            self.1.step(self.0.remove(name)).await?;
        }
        Ok(())
    }

    async fn remove_staging(&self, staging: &str) -> io::Result<()> {
        self.1.step(self.0.remove_staging(staging)).await
    }
}

#[async_trait]
impl Output for Faulty<Box<dyn Output>> {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        self.1.step(self.0.write(bytes)).await
    }

    async fn finish(self: Box<Self>) -> io::Result<()> {
        self.1.step(self.0.finish()).await
    }
}

/// A target, and a session that reads it.
struct Place {
    ctx: SessionContext,
    path: String,
    writes: Arc<PendingWrites>,
    _folder: tempfile::TempDir,
}

impl Place {
    fn new(is_remote: bool, name: &str) -> Self {
        let (folder, writes) = (tempfile::tempdir().unwrap(), Arc::<PendingWrites>::default());
        let config =
            SessionConfig::new().with_target_partitions(2).with_extension(Arc::clone(&writes));
        let ctx = SessionContext::new_with_config(config);
        ctx.register_object_store(
            ObjectStoreUrl::parse("s3://bucket").unwrap().as_ref(),
            Arc::new(InMemory::new()),
        );
        FileSchema::register(&ctx, &[]).unwrap();
        let root =
            if is_remote { "s3://bucket/lake".into() } else { folder.path().display().to_string() };
        Self { ctx, path: format!("{root}/{name}"), writes, _folder: folder }
    }

    fn target(&self, mode: &str) -> Arc<Target> {
        let location = Location::parse(&self.ctx.runtime_env(), &self.path).unwrap();
        let is_folder = self.path.ends_with('/');
        let partition_by = Vec::from_iter(is_folder.then(|| "p".to_owned()));
        let options = HashMap::from([("format.mode".to_owned(), mode.to_owned())]);
        let config = self.ctx.copied_config();
        Arc::new(
            Target::of_copy(location, is_folder, None, partition_by, options, config.options())
                .unwrap(),
        )
    }

    fn store(&self) -> Arc<dyn Store> {
        store::open(&self.target("overwrite").folder_location().unwrap())
    }

    /// Each of `ids` goes to the partition of its last digit.
    async fn write(&self, store: Arc<dyn Store>, mode: &str, ids: &[i64]) -> Result<u64> {
        let rows = self
            .ctx
            .sql(&format!("SELECT id, id % 10 AS p FROM (SELECT unnest({ids:?}) AS id)"))
            .await?;
        let rows = Rows { stream: rows.execute_stream().await?, executors: None };
        write_to(store, self.target(mode), None, rows, &self.ctx.task_ctx()).await
    }

    async fn read(&self) -> Result<Vec<i64>> {
        let sql = format!("SELECT id FROM '{}' WHERE p = id % 10 ORDER BY id", self.path);
        let batches = self.ctx.sql(&sql).await?.collect().await?;
        Ok(batches
            .iter()
            .flat_map(|b| b.column(0).as_primitive::<Int64Type>().values().to_vec())
            .collect())
    }

    async fn stagings(&self) -> Vec<String> {
        let entries = self.store().list(Depth::Shallow).await.unwrap();
        entries.iter().filter_map(|entry| staging_of(&entry.name).map(str::to_owned)).collect()
    }
}

fn ids(rng: &mut StdRng, start: i64) -> Vec<i64> {
    let mut ids: Vec<_> = (0..3).map(|row| start + 10 * row + rng.random_range(0..3)).collect();
    ids.sort();
    ids
}

/// Returns whether the write came to the step `at`.
async fn break_a_write(
    rng: &mut StdRng,
    is_remote: bool,
    mode: &str,
    fault: Fault,
    at: usize,
) -> bool {
    let name =
        if mode == "file" { *["a.parquet", "a.csv.gz"].choose(rng).unwrap() } else { "out/" };
    let (place, old, added) = (Place::new(is_remote, name), ids(rng, 100), ids(rng, 200));
    let survives = |id: &&i64| match mode {
        "overwrite_partitions" => added.iter().all(|new| new % 10 != *id % 10),
        other => other == "append",
    };
    let new: Vec<_> = old.iter().filter(survives).chain(&added).copied().collect();
    let case = format!("{name} {mode} {fault:?} at step {at}, remote: {is_remote}");
    let mode = if mode == "file" { "overwrite" } else { mode };
    place.write(place.store(), "overwrite", &old).await.unwrap();

    let plan = Arc::new(Plan { fault, at, steps: AtomicUsize::new(0), cancel: Notify::new() });
    let outcome = tokio::select! {
        outcome = place.write(Arc::new(Faulty(place.store(), Arc::clone(&plan))), mode, &added) => Some(outcome),
        () = plan.cancel.notified() => None,
    };
    place.writes.settled().await;
    let found = place.read().await;
    let error =
        outcome.as_ref().and_then(|outcome| outcome.as_ref().err()).map(ToString::to_string);
    assert!(
        error.as_ref().is_none_or(|error| error.contains("the disk is on fire")),
        "{case}: {error:?}"
    );
    let is_unsure = error.as_ref().is_some_and(|error| {
        !error.contains("is unchanged") || error.contains("could not be ended")
    });
    match (&outcome, &found) {
        (Some(Ok(_)), found) => assert_eq!(found.as_ref().unwrap(), &new, "{case}"),
        (_, Err(error)) => assert!(
            is_unsure && error.to_string().contains("not finished its commit"),
            "{case}: {error}"
        ),
        // The one step that replaces a file cannot be undone when its answer is lost.
        (_, Ok(found))
            if is_unsure
                || outcome.is_none()
                || (fault == Fault::SeemsToFail && name != "out/") =>
        {
            assert!(*found == old || *found == new, "{case}: {found:?}");
        }
        (_, Ok(found)) => assert_eq!(found, &old, "{case}"),
    }
    if fault == Fault::Cancels {
        assert_eq!(place.stagings().await, [""; 0], "{case}");
    }

    // A killed process leaves this file, where an ended one removes it.
    for staging in place.stagings().await.iter().filter(|_| is_remote) {
        std::fs::write(std::env::temp_dir().join(format!("{staging}.lock")), "").unwrap();
    }
    let was_written = found.is_ok_and(|found| found == new);
    place.write(place.store(), mode, &added).await.unwrap();
    let mut expected = new;
    expected.extend(added.iter().filter(|_| was_written && mode == "append"));
    expected.sort();
    assert_eq!(place.read().await.unwrap(), expected, "{case}, run again");
    assert_eq!(place.stagings().await, [""; 0], "{case}");
    plan.steps.load(SeqCst) > at
}

async fn break_each_step(is_remote: bool) {
    let rng =
        &mut StdRng::seed_from_u64(std::env::var("SEED").map_or(13, |seed| seed.parse().unwrap()));
    for mode in ["file", "overwrite", "overwrite_partitions", "append"] {
        for fault in [Fault::Fails, Fault::SeemsToFail, Fault::Kills, Fault::Cancels] {
            let mut at = 0;
            while break_a_write(rng, is_remote, mode, fault, at).await {
                at += 1;
            }
            assert!(at >= if mode == "file" { 3 } else { 10 }, "{mode} has only {at} steps");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_write_is_all_or_nothing() {
    break_each_step(false).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_to_an_object_store_is_all_or_nothing() {
    break_each_step(true).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_live_writers_staging_is_left_alone() {
    for is_remote in [false, true] {
        let (place, staging) = (Place::new(is_remote, "out/"), super::commit::new_staging());
        let other = place.store();
        let _lease = other.lease(&staging).await.unwrap();
        other.put(&format!("{staging}/0.tmp"), "half a file".into()).await.unwrap();
        // As if it ran on another machine, where only its lease speaks for it.
        std::fs::remove_file(std::env::temp_dir().join(format!("{staging}.lock"))).ok();
        place.write(place.store(), "overwrite", &[1, 2]).await.unwrap();
        assert_eq!(place.read().await.unwrap(), [1, 2]);
        assert!(other.exists(&format!("{staging}/0.tmp")).await.unwrap());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn writers_that_race_lose_nothing() {
    for is_remote in [false, true] {
        let place = Place::new(is_remote, "out/");
        let batches: Vec<_> = (0..8).map(|writer| [10 * writer, 10 * writer + 1]).collect();
        let race = async |mode| {
            futures::future::join_all(
                batches.iter().map(|ids| place.write(place.store(), mode, ids)),
            )
            .await
        };
        assert!(race("append").await.iter().all(Result::is_ok));
        assert_eq!(place.read().await.unwrap(), batches.concat());
        let outcomes = race("overwrite").await;
        let found = place.read().await.unwrap();
        assert!(
            batches.iter().zip(&outcomes).any(|(ids, outcome)| outcome.is_ok() && found == ids),
            "{found:?}"
        );
        assert!(
            outcomes
                .iter()
                .filter_map(|o| o.as_ref().err())
                .all(|e| e.to_string().contains("another writer"))
        );
        assert_eq!(place.stagings().await, [""; 0]);
    }
}

/// The executors are this process, to which the target's folder goes by another name.
#[tokio::test(flavor = "multi_thread")]
async fn the_client_writes_where_executors_have_another_folder() {
    for (theirs, files) in [("ours", 2), ("theirs", 1)] {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("theirs")).unwrap();
        let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(2));
        let query = "SELECT value FROM range(99) GROUP BY value";
        let plan = async || ctx.sql(query).await.unwrap().create_physical_plan().await.unwrap();
        let run = move |plan: Arc<dyn ExecutionPlan>| {
            let sent = plan.downcast_ref::<StageFilesExec>().unwrap().to_bytes()?;
            let sent = String::from_utf8(sent).unwrap().replace("ours", theirs);
            StageFilesExec::from_bytes(sent.as_bytes(), Arc::clone(plan.children()[0]))
        };
        let on_client = Arc::new(CoalescePartitionsExec::new(plan().await));
        let stream = Box::pin(EmptyRecordBatchStream::new(on_client.schema()));
        let executors = Some(Executors { rows: plan().await, on_client, run: Arc::new(run) });
        let folder = Location::Local(root.path().join("ours"));
        let target =
            Target::of_copy(folder.clone(), true, None, vec![], [].into(), &Default::default());
        let rows = Rows { stream, executors };
        let written =
            write_to(store::open(&folder), target.unwrap().into(), None, rows, &ctx.task_ctx())
                .await;
        let count = |name| root.path().join(name).read_dir().unwrap().count();
        assert_eq!((written.unwrap(), count("ours"), count("theirs")), (99, files, 0));
    }
}
