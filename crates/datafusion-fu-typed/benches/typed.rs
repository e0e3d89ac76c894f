//! Typed reads against decoding everything, and against hand-written SQL.
//!
//! `cargo bench --bench typed [-- FILE]` writes 4 million records of 68 leaves, to FILE if one is
//! named, and prints the median time of each way to read them. All ways must give the same rows.

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::error::Result;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::physical_plan::metrics::MetricValue;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::*;
use datafusion_fu_typed::{Pred, ReadTyped, Row, pred, proj};
use futures::TryStreamExt;
use serde::Deserialize;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROWS: i64 = 4_000_000;
const GROUP_ROWS: usize = 50_000;
const PARTS: [&str; 6] = ["track", "album", "artist", "device", "network", "campaign"];

#[derive(Row, Deserialize)]
#[expect(dead_code, reason = "decoded, as a service would, but not used")]
struct Play {
    id: i64,
    ms: i64,
    score: f64,
    tags: Vec<String>,
    user: User,
    track: Part,
    album: Part,
    artist: Part,
    device: Part,
    network: Part,
    campaign: Part,
}

#[derive(Row, Deserialize)]
#[expect(dead_code, reason = "decoded, as a service would, but not used")]
struct User {
    /// Sorted, and equal to the play's id.
    id: i64,
    country: String,
    age: i64,
    rating: Option<f64>,
}

#[derive(Row, Deserialize)]
#[expect(dead_code, reason = "decoded, as a service would, but not used")]
struct Part {
    n0: i64,
    n1: i64,
    n2: i64,
    n3: i64,
    x0: f64,
    x1: f64,
    s0: String,
    s1: String,
    s2: String,
    flag: bool,
}

type Pairs = Vec<(i64, i64)>;

async fn generate(path: &str) -> Result<()> {
    let mut salt = 0;
    let mut below = |limit: i64| {
        salt += 2;
        format!(
            "((value * {} % 1000003) * (value % 9973 + {salt}) % 1000033 % {limit})",
            7919 + salt
        )
    };
    let mut columns = vec![
        format!("value AS id, {} AS ms, {} / 1e3 AS score", below(300_000), below(1000)),
        format!("['t' || {}, 't' || {}] AS tags", below(50), below(50)),
        format!(
            "{{id: value, country: 'c' || {}, age: {}, rating: nullif({}, 0) / 1e0}} AS user",
            below(100),
            below(80),
            below(6)
        ),
    ];
    for part in PARTS {
        let mut fields: Vec<_> =
            (0..4).map(|i| format!("n{i}: {}", below(10i64.pow(i + 2)))).collect();
        fields.extend((0..2).map(|i| format!("x{i}: {} / 1e2", below(10_000))));
        fields.extend((0..3).map(|i| format!("s{i}: '{part}-' || {}", below(10i64.pow(i + 1)))));
        columns.push(format!("{{{}, flag: {} = 0}} AS {part}", fields.join(", "), below(2)));
    }
    let ctx = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let query = format!("SELECT {} FROM range({ROWS})", columns.join(", "));
    let mut batches = ctx.sql(&query).await?.execute_stream().await?;
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(GROUP_ROWS))
        .set_compression(Compression::SNAPPY);
    let file = std::fs::File::create(path)?;
    let mut writer = ArrowWriter::try_new(file, batches.schema(), Some(properties.build()))?;
    while let Some(batch) = batches.try_next().await? {
        writer.write(&batch)?;
    }
    writer.close()?;
    Ok(())
}

#[derive(Clone, Copy)]
enum Way {
    /// Decodes every record, and calls the closure.
    Rust,
    /// `filter`, then decodes the whole of each record that is left.
    Filter,
    /// `filter` and `select`.
    Typed,
    /// DataFusion's `register_parquet` and SQL, and a loop over the arrays.
    Sql,
}

struct Case<'a> {
    ctx: &'a SessionContext,
    path: &'a str,
    name: &'static str,
    pred: Pred<'static, Play>,
    sql: &'static str,
}

impl Case<'_> {
    async fn query(&self, way: Way) -> Result<DataFrame> {
        if let Way::Sql = way {
            self.ctx.deregister_table("plays")?;
            self.ctx.register_parquet("plays", self.path, ParquetReadOptions::default()).await?;
            return self.ctx.sql(&format!("SELECT id, ms FROM plays p WHERE {}", self.sql)).await;
        }
        let plays = self.ctx.read_typed::<Play>(self.path).await?.filter(self.pred.clone())?;
        Ok(plays.select(proj!(|p: &Play| (p.id, p.ms)))?.into_frame())
    }

    async fn run(&self, way: Way) -> Result<Pairs> {
        let plays = self.ctx.read_typed::<Play>(self.path);
        match way {
            Way::Rust => {
                let keep =
                    |p: Play| std::future::ready(Ok(self.pred.eval(&p).then_some((p.id, p.ms))));
                plays.await?.stream().await?.try_filter_map(keep).try_collect().await
            }
            Way::Filter => {
                let kept = plays.await?.filter(self.pred.clone())?.stream().await?;
                kept.map_ok(|p| (p.id, p.ms)).try_collect().await
            }
            Way::Typed => {
                let kept = plays.await?.filter(self.pred.clone())?;
                kept.select(proj!(|p: &Play| (p.id, p.ms)))?.collect().await
            }
            Way::Sql => {
                Ok(self.query(way).await?.collect().await?.iter().flat_map(pairs).collect())
            }
        }
    }

    /// The median milliseconds of each way. They take turns, so that noise falls on all alike.
    async fn time<const N: usize>(&self, ways: [Way; N], rounds: usize) -> Result<[f64; N]> {
        let mut wanted = self.run(Way::Sql).await?;
        wanted.sort_unstable();
        let mut times = ways.map(|_| Vec::new());
        for _ in 0..rounds {
            for (way, times) in ways.iter().zip(&mut times) {
                let start = Instant::now();
                let mut rows = self.run(*way).await?;
                times.push(start.elapsed().as_secs_f64() * 1e3);
                rows.sort_unstable();
                assert!(rows == wanted, "{}: the ways disagree", self.name);
            }
        }
        Ok(times.map(|mut times| *times.select_nth_unstable_by(rounds / 2, f64::total_cmp).1))
    }

    /// The rows given, and the row groups and bytes read.
    async fn work(&self, way: Way) -> Result<[usize; 3]> {
        let plan = self.query(way).await?.create_physical_plan().await?;
        let rows = collect(Arc::clone(&plan), self.ctx.task_ctx()).await?;
        let mut work = [rows.iter().map(RecordBatch::num_rows).sum(), 0, 0];
        let mut scan: &Arc<dyn ExecutionPlan> = &plan;
        while let Some(child) = scan.children().first() {
            scan = child;
        }
        for metric in scan.metrics().unwrap_or_default().iter() {
            match (metric.value().name(), metric.value()) {
                (
                    "row_groups_pruned_statistics",
                    MetricValue::PruningMetrics { pruning_metrics, .. },
                ) => {
                    work[1] += pruning_metrics.matched();
                }
                ("bytes_scanned", bytes) => work[2] += bytes.as_usize(),
                _ => {}
            }
        }
        Ok(work)
    }
}

fn pairs(batch: &RecordBatch) -> impl Iterator<Item = (i64, i64)> {
    let column = |index| batch.column(index).as_primitive::<Int64Type>().values().iter().copied();
    column(0).zip(column(1))
}

#[tokio::main]
async fn main() -> Result<()> {
    let scratch = tempfile::Builder::new().suffix(".parquet").tempfile()?;
    let named = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let path = &named.unwrap_or_else(|| scratch.path().display().to_string());
    generate(path).await?;
    let ctx = &SessionContext::new();
    let case = |name, pred, sql| Case { ctx, path, name, pred, sql };
    let cases = [
        case("flat, sorted", pred!(|p: &Play| p.id >= 3_960_000), "id >= 3960000"),
        case(
            "nested, sorted",
            pred!(|p: &Play| p.user.id >= 3_960_000),
            r#"p."user".id >= 3960000"#,
        ),
        case(
            "flat, scattered",
            pred!(|p: &Play| p.ms < 30_000 && p.score > 0.9),
            "ms < 30000 AND score > 0.9",
        ),
        case(
            "nested, scattered",
            pred!(|p: &Play| p.user.country == "c7"),
            r#"p."user".country = 'c7'"#,
        ),
        case(
            "list, scattered",
            pred!(|p: &Play| p.tags.iter().any(|t| t == "t7")),
            "array_has(tags, 't7')",
        ),
        case("flat, every row", pred!(|p: &Play| p.ms >= 0), "ms >= 0"),
    ];
    println!(
        "| Predicate | Rows | Decode all | `filter` | and `select` | SQL | Row groups | in SQL | MB | in SQL |"
    );
    for case in cases {
        let [rust, filter] = case.time([Way::Rust, Way::Filter], 3).await?;
        let [typed, sql] = case.time([Way::Typed, Way::Sql], 101).await?;
        let [rows, groups, bytes] = case.work(Way::Typed).await?;
        let [_, sql_groups, sql_bytes] = case.work(Way::Sql).await?;
        let (megabytes, sql_megabytes) = (bytes as f64 / 1e6, sql_bytes as f64 / 1e6);
        println!(
            "| {} | {rows} | {rust:.0} | {filter:.1} | {typed:.1} | {sql:.1} | {groups} | {sql_groups} \
             | {megabytes:.1} | {sql_megabytes:.1} |",
            case.name
        );
    }
    Ok(())
}
