use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::physical_plan::metrics::MetricValue;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::*;
use datafusion_fu_typed::{Pred, ReadTyped, Row, TypedFrame, pred, proj};
use rust_decimal::Decimal;
use serde::Deserialize;

use crate::support::{text, write_query};

#[derive(Row, Deserialize)]
struct Event {
    id: i64,
    at: DateTime<Utc>,
    inner: Inner,
    extra: Option<Extra>,
    price: Decimal,
    half: Half,
}

#[derive(Row, Deserialize, PartialEq)]
enum Half {
    First,
    Second,
}

#[derive(Row, Deserialize)]
struct Inner {
    id: i64,
    name: String,
    score: f64,
    at: DateTime<Utc>,
    blob: String,
    price: Decimal,
}

#[derive(Row, Deserialize)]
struct Extra {
    level: Option<i64>,
}

/// 100 row groups of 10 rows, sorted by every field.
async fn events(folder: &tempfile::TempDir) -> TypedFrame<Event> {
    let query = "WITH t AS (SELECT value AS id, arrow_cast(value * 1000, 'Timestamp(ms, \"+02:00\")') AS at FROM range(1000))
        SELECT id, at, id::DECIMAL(38, 2) AS price, CASE WHEN id < 500 THEN 'First' ELSE 'Second' END AS half,
            {id: id::INT, name: lpad(id::TEXT, 4, '0'), score: CASE id WHEN 5 THEN 'NaN'::DOUBLE ELSE id END, at: at,
             price: id::DECIMAL(9, 2),
             blob: repeat(md5(id::TEXT), 100), unread: repeat(md5(id::TEXT), 1000)} AS inner,
            CASE WHEN id >= 500 THEN {level: CASE WHEN id >= 900 THEN id END} END AS extra
        FROM t ORDER BY id";
    write_query(&folder.path().join("events.parquet"), query, 10).await;
    SessionContext::new().read_typed(text(folder.path())).await.unwrap()
}

#[derive(Debug, Default)]
struct Work {
    rows: usize,
    row_groups: usize,
    bytes: usize,
}

async fn work(frame: DataFrame) -> Work {
    fn add(plan: &Arc<dyn ExecutionPlan>, work: &mut Work) {
        for metric in plan.metrics().iter().flat_map(|set| set.iter()) {
            match metric.value() {
                MetricValue::PruningMetrics { name, pruning_metrics }
                    if name == "row_groups_pruned_statistics" =>
                {
                    work.row_groups += pruning_metrics.matched();
                }
                value if value.name() == "bytes_scanned" => work.bytes += value.as_usize(),
                _ => {}
            }
        }
        plan.children().into_iter().for_each(|child| add(child, work));
    }
    let plan = frame.create_physical_plan().await.unwrap();
    let batches = collect(Arc::clone(&plan), Arc::new(frame.task_ctx())).await.unwrap();
    let mut work = Work { rows: batches.iter().map(|b| b.num_rows()).sum(), ..Work::default() };
    add(&plan, &mut work);
    work
}

#[tokio::test]
async fn nested_fields_skip_as_many_row_groups_as_flat_ones() {
    let folder = tempfile::tempdir().unwrap();
    let events = events(&folder).await;
    let time = DateTime::from_timestamp(979, 1).unwrap();
    let (between, prices) =
        (Decimal::new(979_001, 3), [30, 31, 40, 5000, 5010].map(|n| Decimal::new(n, 1)));
    let cases: [(Pred<Event>, usize, usize); 18] = [
        (pred!(|e: &Event| e.price >= between), 20, 2),
        (pred!(|e: &Event| e.inner.price >= between), 20, 2),
        (pred!(|e: &Event| (Decimal::TEN..between).contains(&e.price)), 970, 97),
        (pred!(|e: &Event| prices.contains(&e.price)), 4, 2),
        (pred!(|e: &Event| e.half != Half::First), 500, 50),
        (pred!(|e: &Event| e.id >= 975), 25, 3),
        (pred!(|e: &Event| e.inner.id >= 975), 25, 3),
        (pred!(|e: &Event| !(975 > e.inner.id && e.id >= 5)), 30, 4),
        (pred!(|e: &Event| [3, 4, 500].contains(&e.inner.id)), 3, 2),
        (pred!(|e: &Event| e.inner.id > 1000), 0, 0),
        (pred!(|e: &Event| e.inner.name.starts_with("01")), 100, 10),
        (pred!(|e: &Event| e.inner.score > 989.5), 10, 1),
        // NaN is outside the bounds, and passes.
        (pred!(|e: &Event| e.inner.score.is_nan() || e.inner.score > 989.5), 11, 100),
        (pred!(|e: &Event| e.at > time), 20, 2),
        (pred!(|e: &Event| e.inner.at > time), 20, 2),
        (pred!(|e: &Event| e.inner.at.timestamp() == 17), 1, 1),
        (pred!(|e: &Event| e.extra.as_ref().is_some_and(|x| x.level.is_some())), 100, 10),
        (pred!(|e: &Event| e.extra.as_ref().map_or(0, |x| x.level.unwrap_or(0)) > 989), 10, 1),
    ];
    for (pred, rows, row_groups) in cases {
        let work = work(events.clone().filter(pred.clone()).unwrap().into_frame()).await;
        assert_eq!((work.rows, work.row_groups), (rows, row_groups), "{pred:?}");
    }
}

#[tokio::test]
async fn sql_on_the_table_skips_too_and_keeps_its_own_nan() {
    let folder = tempfile::tempdir().unwrap();
    let ctx = SessionContext::new();
    ctx.register_table("events", events(&folder).await.into_frame().into_view()).unwrap();
    for (test, rows, row_groups) in [("e.inner.id < 20", 20, 2), ("e.inner.score > 998", 2, 100)] {
        let work =
            work(ctx.sql(&format!("SELECT id FROM events e WHERE {test}")).await.unwrap()).await;
        assert_eq!((work.rows, work.row_groups), (rows, row_groups), "{test}");
    }
}

#[tokio::test]
async fn only_the_fields_in_use_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let events = events(&folder).await;
    let whole = work(events.clone().into_frame()).await.bytes;
    assert!(
        (3_200_000..6_000_000).contains(&whole),
        "blob takes 3.2 MB and unread 32, got {whole}"
    );
    let blobs = events.clone().select(proj!(|e: &Event| e.inner.blob)).unwrap();
    assert!((3_200_000..whole).contains(&work(blobs.into_frame()).await.bytes));
    let some = events.filter(pred!(|e: &Event| e.inner.id % 2 == 0)).unwrap();
    let some = work(some.select(proj!(|e: &Event| e.inner.name)).unwrap().into_frame()).await;
    assert!(some.rows == 500 && some.bytes < 500_000, "{some:?}");
}
