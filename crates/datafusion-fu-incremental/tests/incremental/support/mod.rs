//! Days of events in a store, and the same rows in memory for DataFusion to answer from.

pub mod store;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::datasource::MemTable;
use datafusion::error::Result;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion_fu_incremental::{Incremental, NaiveDate, Outcome, Window};
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use store::Store;

pub const EVENTS: &str = "mem://bucket/events";
pub const STATE: &str = "mem://bucket/state";
pub const RESULTS: &str = "mem://bucket/out";
pub const SUMS: &str = "SELECT k, count(*) AS n, sum(x) AS total FROM events GROUP BY k";

/// Day 0 is a multiple of 32 days after 1970-01-01, so blocks align with it.
pub fn date(day: i32) -> NaiveDate {
    NaiveDate::from_epoch_days(20_480 + day).unwrap()
}

pub fn window(days: RangeInclusive<i32>) -> Window {
    Window::since(date(*days.start())).end(date(*days.end()))
}

pub fn job(sql: &str) -> Incremental {
    Incremental::new(sql).source("events", EVENTS).state(STATE)
}

pub struct World {
    pub store: Store,
    pub rng: StdRng,
    pub partitions: usize,
    pub batch_size: usize,
    pub memory: Option<usize>,
    /// Each file's day and rows.
    pub files: BTreeMap<String, (i32, RecordBatch)>,
    /// How many values `u` takes.
    pub users: i64,
    next_id: i64,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (store, files, rng) = (Store::default(), BTreeMap::new(), StdRng::seed_from_u64(seed));
        Self {
            store,
            rng,
            partitions: 2,
            batch_size: 8192,
            memory: None,
            files,
            users: 12,
            next_id: 0,
        }
    }

    pub async fn with_days(mut self, days: impl IntoIterator<Item = i32>, rows: usize) -> Self {
        for day in days {
            self.add(day, "a", rows).await;
        }
        self
    }

    /// A new session, as each run of a daily job has.
    pub fn context(&self) -> SessionContext {
        let config = SessionConfig::new()
            .with_target_partitions(self.partitions)
            .with_batch_size(self.batch_size)
            .with_sort_spill_reservation_bytes(0);
        let mut runtime = RuntimeEnvBuilder::new();
        if let Some(bytes) = self.memory {
            runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(bytes)));
        }
        let ctx =
            with_pack(SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap()));
        ctx.register_object_store(&"mem://bucket".parse().unwrap(), Arc::new(self.store.clone()));
        datafusion_fu_incremental::register(&ctx);
        ctx
    }

    /// `id` and `ts` are unique, and the rest have NULLs. Sums of `f` are exact in any order.
    pub fn rows(&mut self, count: usize) -> RecordBatch {
        let ids = (self.next_id..).take(count).map(|n| n * 7919 % 1_000_003).collect_vec();
        self.next_id += count as i64;
        let users = self.users;
        let mut numbers = |below: i64| {
            let mut number =
                || (!self.rng.random_ratio(1, 8)).then(|| self.rng.random_range(0..below));
            (0..count).map(|_| number()).collect_vec().into_iter()
        };
        let keys = ["a", "b", "a key that is too long to be inline"];
        let columns: [(_, ArrayRef); 8] = [
            ("k", Arc::new(numbers(3).map(|n| Some(keys[n? as usize])).collect::<StringArray>())),
            ("u", Arc::new(numbers(users).collect::<Int64Array>())),
            ("x", Arc::new(numbers(40).map(|n| Some(n? - 5)).collect::<Int64Array>())),
            ("f", Arc::new(numbers(400).map(|n| Some(n? as f64 / 4.0)).collect::<Float64Array>())),
            ("b", Arc::new(numbers(9).map(|n| Some(n? > 0)).collect::<BooleanArray>())),
            (
                "s",
                Arc::new(
                    numbers(20)
                        .map(|n| Some(format!("text number {}", n?)))
                        .collect::<StringArray>(),
                ),
            ),
            (
                "ts",
                Arc::new(TimestampMicrosecondArray::from_iter_values(
                    ids.iter().map(|id| id * 1_000_000),
                )),
            ),
            ("id", Arc::new(Int64Array::from(ids))),
        ];
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, rows)| (name, rows, true)))
            .unwrap()
    }

    /// Adds or rewrites a file.
    pub async fn add(&mut self, day: i32, name: &str, rows: usize) {
        self.add_at(&format!("events/day={}/{name}.parquet", date(day)), day, rows).await;
    }

    pub async fn add_at(&mut self, path: &str, day: i32, rows: usize) {
        let rows = self.rows(rows);
        self.put(path, parquet(&rows)).await;
        self.files.insert(path.to_owned(), (day, rows));
    }

    pub async fn put(&self, path: &str, bytes: impl Into<bytes::Bytes>) {
        self.store.inner.put(&Path::parse(path).unwrap(), bytes.into().into()).await.unwrap();
    }

    pub async fn get(&self, path: &str) -> Vec<u8> {
        let object = self.store.inner.get(&Path::parse(path).unwrap()).await.unwrap();
        object.bytes().await.unwrap().to_vec()
    }

    pub async fn remove(&mut self, path: &str) {
        self.store.inner.delete(&Path::parse(path).unwrap()).await.unwrap();
        self.files.remove(path);
    }

    pub async fn paths(&self, folder: &str, end: &str) -> Vec<String> {
        let objects: Vec<_> =
            self.store.inner.list(Some(&folder.into())).try_collect().await.unwrap();
        objects
            .iter()
            .map(|object| object.location.to_string())
            .filter(|p| p.ends_with(end))
            .collect()
    }

    /// A session with no store, in which `events` holds the rows of `days`.
    pub fn model(&self, days: RangeInclusive<i32>) -> SessionContext {
        let with_day = |(day, rows): &(i32, RecordBatch)| {
            let day = Date32Array::from_value(date(*day).to_epoch_days(), rows.num_rows());
            let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
            let columns = names.zip(rows.columns().to_vec()).chain([("day", Arc::new(day) as _)]);
            RecordBatch::try_from_iter_with_nullable(columns.map(|(n, c)| (n, c, true))).unwrap()
        };
        let schema = with_day(self.files.values().next().unwrap()).schema();
        let rows =
            self.files.values().filter(|(day, _)| days.contains(day)).map(with_day).collect();
        let ctx = with_pack(SessionContext::new_with_config(
            SessionConfig::new().with_target_partitions(1),
        ));
        ctx.register_table("events", Arc::new(MemTable::try_new(schema, vec![rows]).unwrap()))
            .unwrap();
        ctx
    }

    pub async fn expected(&self, sql: &str, days: RangeInclusive<i32>) -> Vec<String> {
        lines(self.model(days).sql(sql).await.unwrap())
            .await
            .unwrap_or_else(|e| panic!("{sql}: {e}"))
    }

    pub async fn answer(&self, job: &Incremental) -> Result<(Vec<String>, Outcome)> {
        let outcome = job.run(&self.context()).await?;
        Ok((lines(outcome.answer()?).await?, outcome))
    }

    /// Checks the answer over `days`, and gives how many were reused and read.
    pub async fn check(&self, sql: &str, days: RangeInclusive<i32>) -> (usize, usize) {
        let job = job(sql).window(window(days.clone())).skip_missing(true);
        let (answer, outcome) = self.answer(&job).await.unwrap_or_else(|e| panic!("{sql}: {e}"));
        let setup = (self.partitions, self.batch_size, &days);
        assert_eq!(answer, self.expected(sql, days.clone()).await, "{sql} with {setup:?}");
        (outcome.report().days_reused(), outcome.report().days_read())
    }

    pub async fn refuses(&self, job: Incremental, message: &str) {
        let error = self.answer(&job).await.expect_err(message).to_string();
        assert!(error.contains(message), "{error}");
    }
}

/// With a dimension, in which user 3 comes twice and some never do.
fn with_pack(ctx: SessionContext) -> SessionContext {
    datafusion_fu::register_all(&ctx).unwrap();
    set_users(&ctx, &[(0, "no"), (1, "se"), (2, "no"), (3, "fi"), (3, "dk"), (5, "se")]);
    ctx
}

pub fn set_users(ctx: &SessionContext, users: &[(i64, &str)]) {
    let (ids, countries): (Vec<_>, Vec<_>) = users.iter().copied().unzip();
    let columns: [(_, ArrayRef); 2] = [
        ("u", Arc::new(Int64Array::from(ids))),
        ("country", Arc::new(StringArray::from(countries))),
    ];
    ctx.deregister_table("users").unwrap();
    ctx.register_batch("users", RecordBatch::try_from_iter(columns).unwrap()).unwrap();
}

pub fn parquet(rows: &RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

/// Sorted, each as text.
pub async fn lines(frame: DataFrame) -> Result<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in frame.collect().await? {
        let columns = batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap());
        let columns = columns.collect_vec();
        lines.extend(
            (0..batch.num_rows()).map(|row| columns.iter().map(|c| c.value(row)).join(" ")),
        );
    }
    lines.sort();
    Ok(lines)
}
