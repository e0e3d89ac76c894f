//! The pack's operators on inputs large enough to split and spill.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, Int64Array, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::with_ids;
use crate::support::{Setup, explain, lines, query, sorted_rows, sorted_rows_and_spills};

/// `rows` events in scrambled order, with `key` an expression of the event's number `v`.
fn events(rows: usize, key: &str) -> String {
    format!(
        "(SELECT {key} AS k, v AS ts, arrow_cast('event with the number ' || v, 'Utf8View') AS note \
          FROM (SELECT value * 7919 % {rows} AS v FROM range({rows})))"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn many_groups_are_split_across_threads() {
    let ctx = Setup { partitions: 2, ..Setup::default() }.context();
    let events = "(SELECT nullif(value % 200000, 7) AS k, value AS ts FROM range(500000))";
    let sql = format!(
        "SELECT count(*), count(k), min(ts), sum(ts) FROM dedup({events}, key => k, latest => ts)"
    );
    assert!(explain(&ctx, &sql).await.contains("FuDedupExec"));
    let sum: i64 = (300_000..500_000).sum();
    assert_eq!(sorted_rows(&ctx, &sql).await, [format!("200000 | 199999 | 300000 | {sum}")]);
}

/// The keys after the first million are few, so most tables get nothing from those runs.
#[tokio::test(flavor = "multi_thread")]
async fn the_runs_of_many_threads_all_reach_their_tables() {
    let key = "CASE WHEN v < 1000000 THEN v % 300000 ELSE v % 3 END";
    let sql = format!(
        "SELECT count(*), sum(n), sum(m) FROM (SELECT count(*) AS n, streaming_median(ts - ts) AS m \
         FROM (SELECT {key} AS k, v AS ts FROM range(2000000) t(v)) GROUP BY k)"
    );
    for memory in [None, Some(20 << 20)] {
        let ctx = Setup { partitions: 8, memory, ..Setup::default() }.context();
        assert!(explain(&ctx, &sql).await.contains("FuAggregateExec"));
        assert_eq!(sorted_rows(&ctx, &sql).await, ["300000 | 2000000 | 0"]);
    }
}

#[tokio::test]
async fn sorted_keys_pass_through_several_tables() {
    let ctx = Setup::default().context();
    let events = "(SELECT value / 9 % 140000 AS k, value AS ts FROM range(1300005))";
    let sql = format!("SELECT count(*), sum(ts) FROM dedup({events}, key => k, latest => ts)");
    // The keys come round again, and each ends on its ninth row.
    let sum: i64 = (4445..144_445).map(|run| 9 * run + 8).sum();
    assert_eq!(sorted_rows(&ctx, &sql).await, [format!("140000 | {sum}")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn small_pools_change_no_answer() {
    let jobs = [
        "SELECT count(*), sum(ts), max(note) FROM dedup(EVENTS, key => k, latest => ts, n => 2)",
        "SELECT count(*), sum(session_number * ts), max(note) FROM sessionize(EVENTS, key => k, time => ts, gap => 0)",
        "SELECT sum(session_number), sum(session_start * ts) FROM sessionize(EVENTS, key => k, time => nullif(ts + ts / 700, 9), gap => 1)",
        "SELECT count(*), sum(session_end), max(events) FROM sessions(EVENTS, key => k, time => ts, gap => 9000)",
        "SELECT count(*), sum(n) FROM (SELECT session_count(ts, 3) AS n FROM EVENTS GROUP BY k)",
        "SELECT sum(n), sum(m) FROM (SELECT count_distinct_up_to(note, 50) AS n, streaming_median(ts) AS m FROM EVENTS GROUP BY k)",
    ];
    let keys = ["v", "arrow_cast('a key made of text ' || (v % 20000), 'Utf8View')", "v / 100000"];
    for (key, is_one_key) in keys.into_iter().zip([false, false, true]) {
        for (job, holds_every_row) in jobs.into_iter().zip([false, true, true, true, false, false])
        {
            let sql = job.replace("EVENTS", &events(40_000, key));
            let stock = Setup { operators: false, ..Setup::default() }.context();
            let tight = Setup::tight(1_500_000);
            let (rows, spilled) = sorted_rows_and_spills(&tight, &sql).await;
            assert_eq!(rows, sorted_rows(&stock, &sql).await, "{sql}");
            assert!(
                spilled > 0 || (is_one_key && !holds_every_row) || job.contains("sessions("),
                "{sql}"
            );
        }
    }
}

/// Each bucket has about 3,500 rows, which need more than the pool has.
#[tokio::test(flavor = "multi_thread")]
async fn buckets_that_are_too_large_to_load_change_no_answer() {
    let ctx = Setup { partitions: 2, memory: Some(300_000), ..Setup::default() }.context();
    let old = "(SELECT value AS k, value AS v FROM range(450000))";
    let new = "(SELECT value AS k, value + CAST(value % 10 = 0 AS INT) AS v FROM range(5, 450007))";
    // Each key has three events, of which the last comes too late for the first session.
    let events =
        "(SELECT value % 300000 AS k, value / 300000 * (value / 300000) AS ts FROM range(900000))";
    for (sql, expected) in [
        (
            format!("SELECT change, count(*) FROM table_diff({old}, {new}, key => k) GROUP BY 1"),
            ["added | 7", "changed | 44999", "missing | 5"].as_slice(),
        ),
        (
            format!(
                "SELECT max(events), count(*), sum(events) FROM sessions({events}, key => k, time => ts, gap => 1)"
            ),
            &["2 | 600000 | 900000"],
        ),
    ] {
        let (rows, spilled) = sorted_rows_and_spills(&ctx, &sql).await;
        assert_eq!(rows, expected);
        assert!(spilled > 1_500_000, "{spilled}: {sql}");
    }
}

fn context_spilling_to(disk: DiskManagerBuilder) -> SessionContext {
    let runtime =
        RuntimeEnvBuilder::new().with_memory_limit(1 << 20, 1.0).with_disk_manager_builder(disk);
    let config = SessionConfig::new().with_target_partitions(2);
    let ctx = SessionContext::new_with_config_rt(config, runtime.build_arc().unwrap());
    datafusion_fu::register_all(&ctx).unwrap();
    ctx
}

#[tokio::test]
async fn no_room_to_spill_is_a_clear_error() {
    let disabled = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    for disk in [disabled, DiskManagerBuilder::default().with_max_temp_directory_size(1000)] {
        let sql = format!(
            "SELECT * FROM sessionize({}, key => k, time => ts, gap => 1)",
            events(50_000, "v")
        );
        let error = context_spilling_to(disk).sql(&sql).await.unwrap().collect().await.unwrap_err();
        assert!(
            error.to_string().contains("FuKeyedExec ran out of memory and could not spill to disk"),
            "{error}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_frees_memory_and_files() {
    let ctx = context_spilling_to(DiskManagerBuilder::default());
    let endless = "SELECT * FROM sessionize(range(1000000000000), key => value % 1000003, time => value, gap => 1)";
    let query = tokio::spawn(ctx.sql(endless).await.unwrap().collect());
    let runtime = ctx.runtime_env();
    let until = async |done: &dyn Fn() -> bool| {
        while !done() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let cancel = async {
        until(&|| runtime.disk_manager.used_disk_space() > 0).await;
        query.abort();
        until(&|| {
            runtime.disk_manager.used_disk_space() + runtime.memory_pool.reserved() as u64 == 0
        })
        .await;
    };
    tokio::time::timeout(Duration::from_secs(120), cancel).await.expect("the query went on");
}

#[tokio::test]
async fn a_physical_plan_can_run_twice() {
    let ctx = Setup::default().context();
    let sql = "SELECT max(session_number) FROM sessionize(range(9), key => value % 2, time => value, gap => 1)";
    let plan = ctx.sql(sql).await.unwrap().create_physical_plan().await.unwrap();
    for _ in 0..2 {
        assert_eq!(lines(&collect(plan.clone(), ctx.task_ctx()).await.unwrap()), ["5"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn threads_share_one_stream_with_its_rows_and_its_errors() {
    let ctx = Setup { partitions: 5, batch_size: 7, ..Setup::default() }.context();
    let sql = |rows: &str| {
        format!(
            "SELECT value % 2, count(*), streaming_median(value) FROM {rows} WHERE value % 10 < 8 GROUP BY 1"
        )
    };
    assert!(explain(&ctx, &sql("range(1000)")).await.contains("FuShareExec"));
    assert_eq!(sorted_rows(&ctx, &sql("range(1000)")).await, ["0 | 400 | 496", "1 | 400 | 497"]);

    let failing =
        sql("(SELECT sum(1 / (500 - value)) OVER (ORDER BY value) AS value FROM range(1000))");
    assert!(explain(&ctx, &failing).await.contains("FuShareExec"));
    let error = ctx.sql(&failing).await.unwrap().collect().await.unwrap_err();
    assert!(error.to_string().contains("Divide by zero"), "{error}");
}

/// Each query, and the operator that must run it. `T` has `id`, the key `k`, and a number `v`.
const JOBS: [(&str, &str); 10] = [
    ("FuDedupExec", "SELECT k, id FROM dedup(T, key => k, latest => id, n => 2)"),
    (
        "FuAggregateExec",
        "SELECT k, streaming_median(v), count_distinct_up_to(k, 2) FROM T GROUP BY k",
    ),
    ("FuAggregateExec", "SELECT k, v FROM T GROUP BY k, v HAVING count(DISTINCT id) > 1"),
    ("FuKeyedExec", "SELECT id, session_id FROM sessionize(T, key => k, time => id, gap => 3)"),
    ("FuKeyedExec", "SELECT * FROM sessions(T, key => k, time => id, gap => 3)"),
    ("FuDiffExec", "SELECT k, change FROM table_diff(T, (SELECT * FROM T WHERE v > 0), key => k)"),
    ("FuSampleExec", "SELECT id FROM sample_by_keys(T, (SELECT k FROM T WHERE v = 0), key => k)"),
    (
        "FuEnrichExec",
        "SELECT * FROM enrich((SELECT a.id FROM T a JOIN T b ON a.k = b.k WHERE b.v > a.v))",
    ),
    ("FuRangeJoinExec", "SELECT a.k, b.k FROM T a JOIN T b ON a.id BETWEEN b.id AND b.id + b.v"),
    (
        "FuNumberCopiesExec",
        "SELECT * FROM sample_exact((SELECT k, v FROM T), rate => 0.4, seed => 1)",
    ),
];

/// The answer on plain text, on one partition and without our operators, is checked elsewhere
/// against each job's model.
#[tokio::test(flavor = "multi_thread")]
async fn dictionary_keys_and_empty_partitions_change_no_answer() {
    let rng = &mut StdRng::seed_from_u64(13);
    let ranks = (
        "FuPageRankExec",
        "SELECT node, round(rank, 6) FROM pagerank((SELECT a.k AS x, b.k AS y FROM T a JOIN T b ON a.v = b.id), source => x, target => y)",
    );
    for (rows, index_type) in
        [(0, DataType::Int32), (1, DataType::Int8), (9, DataType::UInt16), (40, DataType::Int32)]
    {
        let words = [Some("a"), Some("a key of more than twelve bytes"), Some(""), None];
        let text: ArrayRef =
            Arc::new((0..rows).map(|_| *words.choose(rng).unwrap()).collect::<StringArray>());
        let numbers: ArrayRef =
            Arc::new(Int64Array::from_iter_values((0..rows).map(|_| rng.random_range(0..3))));
        let coded =
            cast(&text, &DataType::Dictionary(index_type.into(), DataType::Utf8.into())).unwrap();
        let plain = Setup { operators: false, rewrites: false, ..Setup::default() };
        let ours =
            Setup { partitions: 5, batch_size: *[7, 64].choose(rng).unwrap(), ..Setup::default() };
        let [expected, actual] = [(plain, text), (ours, coded)].map(|(setup, keys)| {
            let ctx = setup.context();
            setup.register(&ctx, "t", &with_ids(&[("k", &keys), ("v", &numbers)]));
            ctx
        });
        for (operator, job) in JOBS.into_iter().chain([ranks]) {
            for table in [" t ", " (SELECT * FROM t WHERE id + v < 0) "] {
                let sql = job.replace("(T,", "( T ,").replace(" T)", " T )").replace(" T ", table);
                assert_eq!(
                    sorted_rows(&actual, &sql).await,
                    sorted_rows(&expected, &sql).await,
                    "{sql}"
                );
                assert!(rows < 40 || explain(&actual, &sql).await.contains(operator), "{sql}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_builds_on_a_small_dedup_whichever_side_it_is_on() {
    let (small, large) = (
        "(SELECT value % 20 AS k, value AS ts FROM range(40))",
        "(SELECT value % 20 AS k, repeat('x', 100) || value AS note FROM range(60000))",
    );
    for operators in [true, false] {
        let ctx = Setup {
            partitions: 2,
            batch_size: 512,
            memory: Some(3 << 20),
            operators,
            ..Setup::default()
        }
        .context();
        query(&ctx, &format!("CREATE TABLE small AS {small}")).await;
        query(&ctx, &format!("CREATE TABLE large AS {large}")).await;
        for latest in [
            "dedup(small, key => k, latest => ts)",
            "(SELECT * FROM small QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts DESC) = 1)",
        ] {
            for tables in [format!("large JOIN {latest} d"), format!("{latest} d JOIN large")] {
                let sql = format!(
                    "SELECT count(note), min(ts), max(length(note)) FROM {tables} USING (k)"
                );
                assert_eq!(sorted_rows(&ctx, &sql).await, ["60000 | 20 | 105"]);
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seeded_sample_is_the_same_in_a_small_pool() {
    let rows = "(SELECT value % 30000 AS k, 'a row with the key ' || (value % 30000) AS s FROM range(100000))";
    let sql = format!("SELECT * FROM sample_exact({rows}, rate => 0.01, seed => 7)");
    let (sample, spilled) = sorted_rows_and_spills(&Setup::tight(1_500_000), &sql).await;
    assert_eq!((sample.len(), spilled), (1000, 100_000));
    assert_eq!(
        sample,
        sorted_rows(&Setup { operators: false, ..Setup::default() }.context(), &sql).await
    );
}

#[tokio::test]
async fn a_decline_shows_its_reason_and_can_be_an_error() {
    let ctx = Setup::default().context();
    let events = "(SELECT value % 3 AS k, value % 7 AS ts, value AS id FROM range(9))";
    for (note, sql) in [
        (
            "FuKeyedExec is not used, because the window is not ordered by the time",
            "SELECT sessionize(id, 1) OVER (PARTITION BY k ORDER BY id + 1) FROM T",
        ),
        (
            "FuAggregateExec is not used, because an aggregate needs the whole input sorted",
            "SELECT streaming_median(id), nth_value(id, 20000 ORDER BY ts) FROM T GROUP BY k",
        ),
        (
            "FuAggregateExec is not used, because the query has grouping sets",
            "SELECT streaming_median(id) FROM T GROUP BY ROLLUP (k)",
        ),
        (
            "FuDedupExec is not used, because the input is sorted",
            "SELECT * FROM dedup(T, key => id, latest => ts)",
        ),
        (
            "FuEnrichExec is not used, because a join key holds floats",
            "SELECT * FROM enrich((SELECT a.id FROM T a JOIN T b ON a.k / 2.0 = b.k / 3.0))",
        ),
    ] {
        let sql = sql
            .replace(" T ", &format!(" {events} "))
            .replace("(T,", &format!("({events},"))
            .replace("FROM T", &format!("FROM {events}"));
        query(&ctx, "SET fu.allow_fallback = true").await;
        let plan = explain(&ctx, &sql).await;
        assert!(plan.contains(note), "{plan}");
        assert!(!sorted_rows(&ctx, &sql).await.is_empty());
        query(&ctx, "SET fu.allow_fallback = false").await;
        let error = ctx.sql(&sql).await.unwrap().collect().await.unwrap_err().to_string();
        assert!(error.contains(note), "{error}");
    }
}

#[tokio::test]
async fn operators_follow_markers_and_not_names_or_join_algorithms() {
    let ctx = Setup { partitions: 3, ..Setup::default() }.context();
    query(
        &ctx,
        "CREATE TABLE t AS SELECT value AS id, value % 4 AS k, value % 3 AS v FROM range(12)",
    )
    .await;
    let lookalike = "SELECT id FROM t WHERE id IN (SELECT k AS __fu_listed_1 FROM t)";
    assert!(!explain(&ctx, lookalike).await.contains("FuSampleExec"));
    for (operator, job) in JOBS {
        let sql = job.replace(" T ", " t ").replace("(T,", "(t,").replace(" T)", " t)");
        query(&ctx, "SET datafusion.optimizer.prefer_hash_join = true").await;
        let expected = sorted_rows(&ctx, &sql).await;
        query(&ctx, "SET datafusion.optimizer.prefer_hash_join = false").await;
        assert!(explain(&ctx, &sql).await.contains(operator), "{sql}");
        assert_eq!(sorted_rows(&ctx, &sql).await, expected, "{sql}");
    }
}

#[tokio::test]
async fn a_join_builds_on_a_small_diff_or_ranking() {
    let ctx = Setup { partitions: 2, ..Setup::default() }.context();
    query(&ctx, "CREATE TABLE small AS SELECT value AS k, value + 1 AS v FROM range(10)").await;
    query(&ctx, "CREATE TABLE large AS SELECT value AS id FROM range(300000)").await;
    for (operator, rows) in [
        (
            "FuDiffExec",
            "(SELECT k FROM table_diff(small, (SELECT k, 0 AS v FROM small), key => k))",
        ),
        ("FuPageRankExec", "(SELECT node AS k FROM pagerank(small, source => k, target => v))"),
    ] {
        let plan = explain(&ctx, &format!("SELECT * FROM large JOIN {rows} d ON d.k = id")).await;
        // The side that a join builds on comes first.
        let physical = &plan[plan.find("HashJoinExec").unwrap()..];
        assert!(physical.find(operator) < physical.find("DataSourceExec"), "{plan}");
        assert!(physical.contains(operator), "{plan}");
    }
}
