//! Jobs that read a host's Parquet by its codes, against naive models.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::prelude::*;
use tempfile::TempDir;

use crate::support::{Setup, query, sorted_rows, sorted_rows_and_spills};

/// A key, a time and a value.
type Row = (Option<i64>, Option<i64>, Option<i64>);

fn shown(value: Option<i64>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

fn random_rows(rng: &mut StdRng, count: usize, keys: i64) -> Vec<Row> {
    let (hot, times) = (*[0.0, 0.0, 0.9].choose(rng).unwrap(), *[5, 1 << 40].choose(rng).unwrap());
    let nulls: [f64; 3] = std::array::from_fn(|_| *[0.0, 0.0, 0.1, 0.7].choose(rng).unwrap());
    let row = |_| {
        let key = if rng.random_bool(hot) { 7 } else { rng.random_range(0..keys) };
        let values = [key, rng.random_range(-times..times), rng.random_range(0..9)];
        let [key, time, x] =
            [0, 1, 2].map(|at| (!rng.random_bool(nulls[at])).then_some(values[at]));
        (key, time, x)
    };
    let mut rows = (0..count).map(row).collect_vec();
    match rng.random_range(0..3) {
        0 => rows.sort(),
        1 => rows.sort_by_key(|row| row.1),
        _ => {}
    }
    rows
}

/// Registers `rows` as `t`, in a few files. `name` is the key as text, and `half` a part of it.
async fn register(
    ctx: &SessionContext,
    rng: &mut StdRng,
    rows: &[Row],
    group_rows: usize,
) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (number, rows) in rows.chunks(rows.len().div_ceil(rng.random_range(1..4))).enumerate() {
        let numbers = |value: fn(&Row) -> Option<i64>| -> ArrayRef {
            Arc::new(Int64Array::from_iter(rows.iter().map(value)))
        };
        let names = rows.iter().map(|row| row.0.map(|key| format!("a name of some length {key}")));
        let table = RecordBatch::try_from_iter_with_nullable([
            ("k", numbers(|row| row.0), true),
            ("name", Arc::new(StringArray::from_iter(names)), true),
            ("half", numbers(|row| row.0.map(|key| key / 2)), true),
            ("ts", numbers(|row| row.1), true),
            ("x", numbers(|row| row.2), true),
        ])
        .unwrap();
        let properties = WriterProperties::builder()
            .set_dictionary_enabled(rng.random_bool(0.8))
            .set_dictionary_page_size_limit(*[200, 1 << 22].choose(rng).unwrap())
            .set_max_row_group_row_count(Some(group_rows))
            .set_encoding(Encoding::PLAIN);
        let file = std::fs::File::create(folder.path().join(format!("{number}.parquet"))).unwrap();
        let mut writer =
            ArrowWriter::try_new(file, table.schema(), Some(properties.build())).unwrap();
        writer.write(&table).unwrap();
        writer.close().unwrap();
    }
    query(ctx, "SET datafusion.optimizer.repartition_file_min_size = 1").await;
    ctx.register_parquet("t", folder.path().to_str().unwrap(), Default::default()).await.unwrap();
    folder
}

/// Queries on `t`, each with the rows that it must give.
fn cases(rng: &mut StdRng, rows: &[Row]) -> Vec<(String, Vec<String>)> {
    let mut groups = BTreeMap::<_, Vec<Row>>::new();
    rows.iter().for_each(|row| groups.entry(row.0).or_default().push(*row));
    let spellings = [
        ("k", "k"),
        ("name", "CAST(substr(name, 23) AS BIGINT)"),
        ("k, half", "k"),
        ("k + 0", "k + 0"),
    ];
    let (key, k) = *spellings.choose(rng).unwrap();
    let (n, is_latest, cap) =
        (*[1, 2, 3, 5, 11].choose(rng).unwrap(), rng.random(), rng.random_range(1..12));
    let order = if is_latest { "latest" } else { "earliest" };
    let first_rows = |rows: &Vec<Row>| {
        let rank = |row: &&Row| {
            (
                row.1.is_none(),
                row.1.map(|ts| if is_latest { -ts } else { ts }),
                row.2.is_none(),
                row.2,
            )
        };
        let first = rows.iter().sorted_by_key(rank).take(n);
        first.map(|row| [row.0, row.1, row.2].map(shown).join(" | ")).collect_vec()
    };
    // NULL comes first under DESC.
    let (newest, rank) =
        (|row: &Row| row.1.map(|ts| -ts), *["rank", "dense_rank"].choose(rng).unwrap());
    let peers = |rows: &Vec<Row>| {
        let mut times = rows.iter().map(newest).sorted().collect_vec();
        if rank == "dense_rank" {
            times.dedup();
        }
        let kept = rows.iter().filter(|row| newest(row) <= times[n.min(times.len()) - 1]);
        kept.map(|row| [row.0, row.1, row.2].map(shown).join(" | ")).collect_vec()
    };
    let each = |cells: &dyn Fn(&[Row]) -> Vec<Option<i64>>| {
        let line = |(key, rows): (&Option<i64>, &Vec<Row>)| {
            [vec![*key], cells(rows)].concat().into_iter().map(shown).join(" | ")
        };
        groups.iter().map(line).sorted().collect_vec()
    };
    let xs = |rows: &[Row]| rows.iter().filter_map(|row| row.2).sorted().collect_vec();
    let capped =
        |rows: &[Row]| Some(cap.min(xs(rows).iter().collect::<BTreeSet<_>>().len() as i64));
    let mixed = |rows: &[Row]| {
        let (xs, count) =
            (xs(rows), Some(rows.iter().filter(|row| row.0.is_some()).count() as i64));
        let median = xs.get(xs.len().saturating_sub(1) / 2).copied();
        vec![median, xs.iter().copied().reduce(|a, b| a + b), xs.first().copied(), count]
    };
    vec![
        (
            format!("SELECT {k}, ts, x FROM dedup(t, key => ({key}), {order} => ts, n => {n})"),
            groups.values().flat_map(first_rows).sorted().collect(),
        ),
        (
            format!(
                "SELECT {k}, ts, x FROM t QUALIFY {rank}() OVER (PARTITION BY {key} ORDER BY ts DESC) <= {n}"
            ),
            groups.values().flat_map(peers).sorted().collect(),
        ),
        (
            format!("SELECT {k}, first_value(x ORDER BY ts DESC, x) FROM t GROUP BY {key}"),
            each(&|rows| {
                vec![rows.iter().min_by_key(|row| (newest(row), row.2.is_none(), row.2)).unwrap().2]
            }),
        ),
        (
            format!("SELECT {k}, count_distinct_up_to(x, {cap}) FROM t GROUP BY {key}"),
            each(&|rows| vec![capped(rows)]),
        ),
        (
            format!(
                "SELECT {k}, streaming_median(x), sum(x), min(x), count(k) FROM t GROUP BY {key}"
            ),
            each(&mixed),
        ),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn aggregates_by_code_match_a_model() {
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let setup = Setup {
            operators: true,
            batch_size: *[50, 8192].choose(rng).unwrap(),
            ..Setup::random(rng)
        };
        let (keys, group_rows) =
            (*[1, 20, 400].choose(rng).unwrap(), *[100, 1500].choose(rng).unwrap());
        let (ctx, rows) = (setup.context(), random_rows(rng, 2500, keys));
        let _folder = register(&ctx, rng, &rows, group_rows).await;
        for (sql, expected) in cases(rng, &rows) {
            assert_eq!(sorted_rows(&ctx, &sql).await, expected, "seed {seed}: {sql}");
        }
    }
}

/// After many row groups in which no row matters, one has a new key, a NULL key or a better row.
#[tokio::test(flavor = "multi_thread")]
async fn a_row_group_is_skipped_by_its_dictionary_only_if_no_row_can_matter() {
    for seed in 0..30 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let ctx = Setup { operators: true, ..Setup::random(rng) }.context();
        let row = |row: i64| (Some(row % 5), Some(row / 100), Some(row / 5 % 20));
        let mut rows = (0..2000).map(row).collect_vec();
        for _ in 0..rng.random_range(1..4) {
            let row = rows.choose_mut(rng).unwrap();
            *row = *[(None, row.1, row.2), (Some(9), row.1, row.2), (row.0, None, Some(-1))]
                .choose(rng)
                .unwrap();
        }
        let _folder = register(&ctx, rng, &rows, 100).await;
        for (sql, expected) in cases(rng, &rows) {
            assert_eq!(sorted_rows(&ctx, &sql).await, expected, "seed {seed}: {sql}");
        }
    }
}

/// Each row group has few keys, so one table takes them until they have become too many for it.
#[tokio::test(flavor = "multi_thread")]
async fn keys_that_grow_from_few_to_many_keep_their_rows() {
    const KEYS: i64 = 70_000;
    let rng = &mut StdRng::seed_from_u64(0);
    // The first keys come again at the end, with a later time and one new value.
    let row = |row: i64| (Some(row / 12 % KEYS), Some(row), Some(row % 2 + row / (12 * KEYS)));
    let rows = (0..12 * (KEYS + 1000)).filter(|row| row % 12 < 3).map(row).collect_vec();
    let ctx = Setup { partitions: 8, ..Setup::default() }.context();
    let _folder = register(&ctx, rng, &rows, 30_000).await;
    let latest: i64 = (1000..KEYS + 1000).map(|key| 12 * key + 2).sum();
    for (sql, sum) in [
        ("SELECT count(*), sum(ts) FROM dedup(t, key => k, latest => ts)", latest),
        (
            "SELECT count(*), sum(n) FROM (SELECT count_distinct_up_to(x, 4) AS n FROM t GROUP BY k)",
            2 * KEYS + 1000,
        ),
    ] {
        assert_eq!(sorted_rows(&ctx, sql).await, [format!("{KEYS} | {sum}")], "{sql}");
    }
}

/// The tables are then shared, and some are spilled between two uses of a dictionary.
#[tokio::test(flavor = "multi_thread")]
async fn aggregates_by_code_spill() {
    let mut spilled = 0;
    for seed in 0..5 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (ctx, rows) = (Setup::tight(3 << 20), random_rows(rng, 60_000, 20_000));
        let _folder = register(&ctx, rng, &rows, 4000).await;
        for (sql, expected) in cases(rng, &rows) {
            // One key's ties must fit in memory.
            let keys = expected.iter().counts_by(|row| row.split(" | ").next());
            if keys.values().any(|rows| *rows > 2000) {
                continue;
            }
            let (found, spills) = sorted_rows_and_spills(&ctx, &sql).await;
            assert!(found == expected, "seed {seed}: {sql}");
            spilled += spills;
        }
    }
    assert!(spilled > 10_000, "{spilled}");
}

fn total(plan: &Arc<dyn ExecutionPlan>, metric: &str) -> usize {
    let own =
        plan.metrics().and_then(|metrics| metrics.sum_by_name(metric)).map(|own| own.as_usize());
    own.unwrap_or(0) + plan.children().into_iter().map(|child| total(child, metric)).sum::<usize>()
}

#[tokio::test]
async fn our_jobs_decode_less_of_a_hosts_table_and_other_queries_do_not() {
    let (ctx, rng) = (Setup::default().context(), &mut StdRng::seed_from_u64(0));
    let rows = (0..20_000)
        .map(|row| (Some(row % 100), Some(row), Some(row * 7919 % 10_007)))
        .collect_vec();
    let _folder = register(&ctx, rng, &rows, 1000).await;
    let measure = async |sql: &str, metric| {
        let plan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
        collect(Arc::clone(&plan), ctx.task_ctx()).await.unwrap();
        total(&plan, metric)
    };
    let latest =
        measure("SELECT k, x FROM dedup(t, key => k, latest => ts)", "bytes_scanned").await;
    assert!(2 * latest < measure("SELECT k, ts, x FROM t", "bytes_scanned").await);
    let pruned = async |test| {
        measure(&format!("SELECT x FROM t WHERE {test}"), "pushdown_rows_pruned").await
    };
    assert!(pruned("sample_by_key(k, 0.05)").await > 17_000);
    assert_eq!(pruned("k % 20 = 0").await, 0);
}
