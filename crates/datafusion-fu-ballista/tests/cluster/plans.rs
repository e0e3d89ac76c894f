//! Queries over Parquet files give on a cluster what they give in one process.

use std::sync::Arc;

use datafusion::datasource::MemTable;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};

use crate::support::{Cluster, assert_fails, partitions, rows};

/// A session on the cluster and a local one, with `events` in 6 files and `users` in 2.
pub async fn sessions(
    cluster: &Cluster,
    config: SessionConfig,
    count: usize,
) -> [SessionContext; 2] {
    let local = SessionContext::new_with_config(config.clone());
    datafusion_fu::register_all(&local).unwrap();
    let events = format!(
        "SELECT value AS id, nullif(value * 7919 % 211, 5) AS user_id, 'p' || (value % 13) AS page, \
         to_timestamp_seconds(value * 104729 % 1000003) AS ts, nullif(value * 31 % 97, 3) AS amount \
         FROM range({count})"
    );
    let users = "SELECT value AS id, value * 2 AS user_id, value % 3 > 0 AS active FROM range(120)";
    let both = [cluster.context(config), local];
    for (name, sql, files) in [("events", events.as_str(), 6), ("users", users, 2)] {
        let folder = format!("{}/{name}/", cluster.folder.path().display());
        for file in 0..files {
            let copy =
                format!("COPY ({sql} WHERE value % {files} = {file}) TO '{folder}{file}.parquet'");
            rows(&both[1], &copy).await.unwrap();
        }
        for ctx in &both {
            ctx.register_parquet(name, &folder, ParquetReadOptions::new()).await.unwrap();
        }
    }
    both
}

pub async fn assert_same([cluster, local]: &[SessionContext; 2], sql: &str) {
    let mut expected = rows(local, sql).await.expect(sql);
    let mut actual = rows(cluster, sql).await.expect(sql);
    assert!(!expected.is_empty(), "{sql}");
    if !sql.ends_with(" -- in order") {
        expected.sort();
        actual.sort();
    }
    assert_eq!(actual, expected, "{sql}");
}

pub const ENRICH: &str = "SELECT dropped_by, count(*), sum(id) FROM enrich((SELECT e.id FROM events e \
    JOIN users u USING (user_id) WHERE u.active AND e.amount > 20)) GROUP BY dropped_by";

const JOBS: [&str; 13] = [
    "SELECT * FROM dedup(events, key => user_id, latest => ts, n => 2)",
    "SELECT id FROM events QUALIFY row_number() OVER (PARTITION BY user_id ORDER BY ts) = 1",
    "SELECT * FROM sessions(events, key => user_id, time => ts, gap => INTERVAL '1 day')",
    "SELECT * FROM funnel(events, key => user_id, time => ts, steps => {a: amount < 50, b: amount > 20})",
    "SELECT * FROM change_history(events, key => user_id, sequence => ts, track => page)",
    "SELECT page, streaming_quantile(id, [0.5, 0.9]) FROM events GROUP BY page",
    "SELECT user_id, count_distinct_up_to(amount, 9) FROM events GROUP BY user_id",
    "SELECT user_id FROM events GROUP BY user_id HAVING count(DISTINCT page) > 9",
    "SELECT page, count(*) FROM events WHERE sample_by_key(user_id, 0.3) GROUP BY page",
    "SELECT id FROM sample_by_keys(events, users, key => user_id)",
    "SELECT * FROM table_diff(events, (SELECT * REPLACE (amount % 90 AS amount) FROM events WHERE id > 4), key => id)",
    "SELECT u.id, count(*) FROM events e JOIN users u ON e.amount BETWEEN u.id AND u.user_id GROUP BY u.id",
    ENRICH,
];

/// Plain SQL of the kinds that a cut into stages, or the encoding of a plan, can change.
const HAZARDS: &[&str] = &[
    "SELECT user_id, session_number, count(*) FROM sessionize(events, key => user_id, time => ts, gap => INTERVAL '1 day') GROUP BY 1, 2",
    "SELECT id, sessionize(ts, INTERVAL '1 day') OVER (PARTITION BY CASE WHEN amount < 9 THEN -0.0 ELSE 0.0 END ORDER BY ts), \
     lag(amount) IGNORE NULLS OVER (PARTITION BY CASE WHEN amount < 9 THEN -0.0 ELSE 0.0 END ORDER BY ts) FROM events",
    "SELECT count(*) FROM (SELECT id FROM dedup(events, key => page, latest => ts) UNION ALL \
     SELECT 1 FROM fill_gaps((SELECT DISTINCT ts::DATE AS day FROM events WHERE id < 3), time => day, every => '1 day') UNION ALL SELECT id FROM sample_by_keys(events, users, key => user_id))",
    "SELECT count(*) FROM sample_by_keys(events, (SELECT id FROM events LIMIT 7), key => id)",
    "SELECT * FROM diff_summary(events, (SELECT * FROM events WHERE id < 9 UNION ALL SELECT * FROM events WHERE id > 19), key => id)",
    "SELECT * FROM funnel_summary(events, key => user_id, time => ts, steps => {a: amount < 50, b: amount > 20})",
    "SELECT id, id_2 FROM asof_join(events, events, key => user_id, time => ts, strict => true)",
    "SELECT u.id, count(e.id) FROM users u LEFT JOIN events e ON e.id + u.id < 9 GROUP BY u.id",
    "SELECT count(*), count(u.id), count(e.id) FROM users u FULL JOIN events e ON e.id < u.id - 110",
    "SELECT u.id, count(e.id) FROM users u LEFT JOIN events e ON e.amount BETWEEN u.id AND u.user_id GROUP BY 1",
    "SELECT u.id, count(e.id) FROM users u LEFT JOIN events e USING (user_id) GROUP BY u.id",
    "SELECT count(*), count(u.id), count(e.id) FROM users u FULL JOIN events e USING (user_id)",
    "SELECT id FROM users u WHERE EXISTS (SELECT 1 FROM events e WHERE e.amount > u.user_id)",
    "SELECT id FROM users u WHERE NOT EXISTS (SELECT 1 FROM events e WHERE e.user_id = u.user_id)",
    "SELECT count(*) FROM users WHERE user_id NOT IN (SELECT user_id FROM events)",
    "SELECT count(*) FROM events WHERE user_id NOT IN (SELECT user_id FROM users)",
    "SELECT id FROM users WHERE active OR user_id IN (SELECT amount FROM events)",
    "SELECT id FROM events WHERE amount = (SELECT max(amount) FROM events)",
    "SELECT count(*), count(DISTINCT id) FROM (SELECT id FROM events LIMIT 77)",
    "SELECT count(*), count(DISTINCT id) FROM (SELECT id FROM events WHERE amount > 9 LIMIT 77 OFFSET 5)",
    "SELECT count(column1) FROM (SELECT * FROM (VALUES (1), (2), (NULL), (4)) LIMIT 3)",
    "SELECT id FROM events ORDER BY ts DESC LIMIT 50 OFFSET 20 -- in order",
    "SELECT e.id FROM events e JOIN users USING (user_id) ORDER BY ts -- in order",
    "SELECT user_id FROM users UNION ALL SELECT amount FROM events UNION ALL SELECT 1",
    "SELECT value FROM range(3) UNION ALL SELECT id FROM users UNION ALL SELECT 7 FROM range(2)",
    "SELECT id, rank() OVER (PARTITION BY page ORDER BY ts) FROM events WHERE page = 'p3'",
    // The side that looks small before the query runs is the large one.
    "SELECT u.id FROM (SELECT user_id FROM events WHERE id BETWEEN 0 AND 20 OR page > '' LIMIT 9999) e \
     JOIN (SELECT * FROM users ORDER BY -id LIMIT 100000) u USING (user_id) ORDER BY -u.id -- in order",
    "SELECT u.id FROM (SELECT unnest(range(id, 200)) AS user_id FROM users WHERE id < 9) e \
     JOIN users u USING (user_id) ORDER BY u.user_id DESC -- in order",
    "SELECT count(*) FROM (SELECT id FROM events LIMIT 5) a JOIN events b USING (id)",
    "SELECT count(*) FROM events WHERE id IN (SELECT id FROM events WHERE amount > 9 LIMIT 5)",
    "SELECT count(DISTINCT r), count(id) FROM (SELECT random() AS r) CROSS JOIN events",
    "SELECT count(DISTINCT a.id), count(b.id) FROM (SELECT id FROM events LIMIT 5) a CROSS JOIN events b",
    "SELECT count(DISTINCT r) FROM (SELECT id + random() AS r FROM users) JOIN events e ON e.id + 999 > r * r / 99",
    "SELECT page, sum(id) FROM (SELECT * FROM events ORDER BY ts OFFSET 1500) GROUP BY page",
    "SELECT sum(id) FROM (SELECT * FROM events ORDER BY ts LIMIT 700 OFFSET 1500) GROUP BY page",
    "SELECT count(DISTINCT (SELECT random())), sum(id + (SELECT max(id) FROM users)) FROM events",
    "SELECT id, (SELECT amount FROM events WHERE id < (SELECT min(id) FROM users)) AS none FROM users \
     ORDER BY abs(id - (SELECT avg(id) + 0.1 FROM users)) -- in order",
    "SELECT amount FROM events UNION ALL SELECT id FROM users ORDER BY 1 DESC NULLS LAST LIMIT 40 -- in order",
    "SELECT amount FROM events UNION ALL SELECT id FROM users ORDER BY 1 -- in order",
    "SELECT count(*), sum(amount) FROM (SELECT amount FROM events UNION ALL SELECT id FROM users ORDER BY 1 LIMIT 40)",
    "SELECT user_id, count(*) FROM events GROUP BY 1 UNION ALL SELECT user_id, count(*) FROM users GROUP BY 1",
    "SELECT user_id, sum(n) FROM (SELECT user_id, count(*) n FROM events GROUP BY 1 \
     UNION ALL SELECT user_id, count(*) FROM users GROUP BY 1) GROUP BY 1",
    "SELECT user_id, count(*) FROM (SELECT user_id FROM events JOIN users USING (user_id) \
     UNION ALL SELECT user_id FROM users JOIN events USING (user_id)) GROUP BY 1",
    "(SELECT user_id FROM users EXCEPT SELECT user_id FROM events) \
     UNION ALL (SELECT user_id FROM events EXCEPT SELECT user_id FROM users)",
    "SELECT user_id FROM users EXCEPT SELECT amount FROM events",
    "SELECT page, amount > 50, count(*) FROM events GROUP BY CUBE (page, amount > 50)",
    "SELECT id, lag(amount) IGNORE NULLS OVER (PARTITION BY page ORDER BY ts) FROM events",
    "SELECT id, lag(id) OVER (ORDER BY ts), lag(id, 2) OVER (ORDER BY ts DESC), \
     lead(amount) IGNORE NULLS OVER (ORDER BY ts DESC), nth_value(id, 2) OVER (ORDER BY ts DESC) FROM events",
    "SELECT sum(value), count(*) FROM range(100000) CROSS JOIN (SELECT * FROM users WHERE id < 3)",
];

#[tokio::test]
async fn answers_match_with_and_without_broadcasts() {
    let cluster = Cluster::new(2);
    for (count, broadcast) in [(5, "10000000"), (2, "0"), (1, "10000000")] {
        let both = sessions(&cluster, partitions(count).with_batch_size(100), 3000).await;
        let setting =
            format!("SET ballista.optimizer.broadcast_join_threshold_bytes = {broadcast}");
        rows(&both[0], &setting).await.unwrap();
        for sql in JOBS.iter().chain(HAZARDS) {
            assert_same(&both, sql).await;
        }
    }
}

#[tokio::test]
async fn tables_that_the_client_reads_arrive_whole() {
    let cluster = Cluster::new(2);
    let both = sessions(&cluster, partitions(4).with_batch_size(100), 100).await;
    let folder = cluster.folder.path().display();
    std::fs::write(format!("{folder}/bars.csv"), "1|2|3|").unwrap();
    rows(
        &both[1],
        &format!("COPY users TO '{folder}/users.csv.gz' STORED AS CSV OPTIONS (compression gzip)"),
    )
    .await
    .unwrap();
    let long = both[1].sql("SELECT value AS id FROM range(20000)").await.unwrap();
    let batches = long.collect().await.unwrap();
    for ctx in &both {
        let table = MemTable::try_new(batches[0].schema(), vec![batches.clone()]).unwrap();
        ctx.register_table("long", Arc::new(table)).unwrap();
        for table in [
            format!(
                "bars (a INT) STORED AS CSV LOCATION '{folder}/bars.csv' OPTIONS (terminator '|', has_header false)"
            ),
            format!(
                "zipped STORED AS CSV LOCATION '{folder}/users.csv.gz' OPTIONS (compression gzip)"
            ),
        ] {
            rows(ctx, &format!("CREATE EXTERNAL TABLE {table}")).await.unwrap();
        }
    }
    for sql in [
        "SELECT sum(a) FROM bars",
        "SELECT sum(id) FROM zipped",
        "SELECT u.id, count(*) FROM users u LEFT JOIN long e ON e.id + u.id < 9 GROUP BY u.id",
    ] {
        assert_same(&both, sql).await;
    }
    let several = "SELECT count(*) FROM events WHERE amount > (SELECT id FROM users)";
    assert_fails(rows(&both[0], several).await, "more than one row");
}

#[tokio::test]
async fn the_stage_that_does_a_jobs_work_runs_on_both_executors() {
    let cluster = Cluster::new(2);
    let [ctx, _] = sessions(&cluster, partitions(8), 3000).await;
    let work = [
        "FuDedupExec",
        "FuDedupExec",
        "FuKeyedExec",
        "FuKeyedExec",
        "FuKeyedExec",
        "streaming_quantile",
        "count_distinct_up_to",
        "count_distinct_up_to",
        "sample_by_key",
        "FuSampleExec",
        "FuDiffExec",
        "Join",
        "FuEnrichExec",
    ];
    for (sql, work) in JOBS.into_iter().zip(work) {
        let report = rows(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await.unwrap();
        let stages = report.iter().filter(|stage| stage.contains(work));
        let stages: Vec<_> =
            stages.map(|stage| stage.split([' ', ',']).nth(1).unwrap().to_owned()).collect();
        assert!(!stages.is_empty(), "{report:?}");

        for executor in &cluster.executors {
            let ran = executor.stages_of_last_job();
            assert!(stages.iter().all(|stage| ran.contains(stage)), "{sql}: {ran:?} of {stages:?}");
        }
    }
}

#[tokio::test]
async fn analyze_counts_what_is_shuffled() {
    let cluster = Cluster::new(2);
    let [ctx, _] = sessions(&cluster, partitions(4), 30_000).await;
    rows(&ctx, "SET ballista.shuffle.compression.codec = 'none'").await.unwrap();
    let sql = "EXPLAIN ANALYZE SELECT lag(id) OVER (PARTITION BY id) FROM events";
    let line = rows(&ctx, sql).await.unwrap().pop().unwrap();
    let bytes = line.strip_prefix("Shuffled,30000 rows, ").expect(&line);
    // Eight bytes a row, and the files' framing.
    let bytes: usize = bytes.strip_suffix(" bytes").unwrap().parse().unwrap();
    assert!((240_000..270_000).contains(&bytes), "{line}");
}

#[tokio::test]
async fn a_shuffled_join_is_not_broadcast_as_well() {
    let cluster = Cluster::new(1);
    let [ctx, _] = sessions(&cluster, partitions(4), 3000).await;
    let setting = "SET datafusion.optimizer.hash_join_single_partition_threshold_rows = 1000";
    rows(&ctx, setting).await.unwrap();
    let sql = "EXPLAIN ANALYZE SELECT a.page, b.page FROM events a JOIN events b USING (id)";
    let report = rows(&ctx, sql).await.unwrap().concat();
    assert!(report.contains("Shuffled,6000 rows"), "{report}");
}

#[tokio::test]
async fn settings_reach_the_plan_and_the_executors() {
    let cluster = Cluster::new(1);
    let both = sessions(&cluster, partitions(2), 100).await;
    let ctx = both[0].clone();
    let runs = async |sql: &str, word: &str| {
        rows(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await.unwrap().concat().contains(word)
    };
    assert!(runs(JOBS[1], "fu_top_rows").await);
    rows(&ctx, "SET fu.rewrite_dedup = false").await.unwrap();
    assert!(!runs(JOBS[1], "fu_top_rows").await);

    for ctx in &both {
        rows(ctx, "SET datafusion.execution.time_zone = '+02:00'").await.unwrap();
    }
    assert_same(&both, "SELECT to_timestamp(id), from_unixtime(id) FROM users").await;

    for speed_up in ["dynamic_filter_pushdown", "piecewise_merge_join", "window_topn"] {
        rows(&ctx, &format!("SET datafusion.optimizer.enable_{speed_up} = true")).await.unwrap();
    }
    for sql in [
        JOBS[1],
        "SELECT count(*) FROM events e JOIN users u ON e.id < u.id",
        "SELECT count(*) FROM events e JOIN users u USING (user_id) JOIN users v ON v.id = e.id WHERE v.id < 9",
    ] {
        assert_same(&both, sql).await;
    }
}

#[tokio::test]
async fn a_deep_plan_arrives() {
    let cluster = Cluster::new(1);
    let chain = (1..400)
        .map(|n| format!("value % 1000 * value = {}", n * n))
        .collect::<Vec<_>>()
        .join(" OR ");
    assert_eq!(
        cluster.sql(&format!("SELECT count(*) AS n FROM range(1000) WHERE {chain}")).unwrap(),
        "n\n399\n"
    );
}

#[tokio::test]
async fn what_ballista_cannot_run_is_refused_with_a_way_out() {
    let ctx = SessionContext::new();
    // Nothing is contacted before a plan has passed.
    datafusion_fu_ballista::connect(&ctx, "127.0.0.1:1").unwrap();
    let recursive = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT * FROM r";
    assert_fails(rows(&ctx, recursive).await, "cannot run WITH RECURSIVE; write the steps out");
    for frame in ["", "ORDER BY value ROWS 1 PRECEDING"] {
        let filtered =
            format!("SELECT sum(value) FILTER (WHERE value > 1) OVER ({frame}) FROM range(4)");
        assert_fails(rows(&ctx, &filtered).await, "sum(CASE WHEN c THEN x END)");
    }
    for limit in ["LIMIT", "OFFSET"] {
        let huge = format!("SELECT value + 1 FROM range(4) WHERE value > 1 {limit} 4294967296");
        assert_fails(rows(&ctx, &huge).await, "past 4,294,967,295 rows");
    }
    let sets = "SELECT sum(value) FROM range(4) GROUP BY GROUPING SETS (())";
    assert_fails(rows(&ctx, sets).await, "leave the GROUP BY out");
    let write = "EXPLAIN ANALYZE COPY (SELECT 1) TO 'never.parquet'";
    assert_fails(rows(&ctx, write).await, "analyze its SELECT");
    assert_fails(datafusion_fu_ballista::connect(&ctx, "127.0.0.1:1"), "connected already");
    assert_fails(datafusion_fu_ballista::connect(&SessionContext::new(), "localhost"), "HOST:PORT");
}

#[tokio::test(flavor = "multi_thread")]
async fn executors_read_files_as_the_client_does() {
    let (cluster, folder) = (Cluster::new(1), tempfile::tempdir().unwrap());
    let [ctx, _] = sessions(&cluster, partitions(2), 10).await;
    datafusion_fu_files::FileSchema::register(&ctx, &[]).unwrap();
    let folder = folder.path().display();
    std::fs::create_dir_all(format!("{folder}/t/k=7")).unwrap();
    std::fs::write(format!("{folder}/t/k=7/a.csv"), "day;x\n31/01/2024;2,5\n02/03/2024;NaN\n")
        .unwrap();
    for statement in [
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{folder}/t/'"),
        format!("COPY t TO '{folder}/p.parquet'"),
    ] {
        datafusion_fu_files::sql(&ctx, &statement).await.unwrap().collect().await.unwrap();
    }
    for table in ["t".to_owned(), format!("'{folder}/p.parquet'")] {
        let sql = format!("SELECT concat(max(day), ' ', sum(k)) FROM {table} WHERE x <> 2.5");
        assert_eq!(rows(&ctx, &sql).await.unwrap(), ["2024-03-02 7"]);
        let stages = rows(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await.unwrap().concat();
        assert!(stages.contains("file_groups="), "{stages}");
    }
}

#[tokio::test]
async fn a_union_of_unlike_columns_can_be_analyzed() {
    let cluster = Cluster::new(1);
    let [ctx, _] = sessions(&cluster, partitions(2), 300).await;
    for sql in [
        "SELECT count(DISTINCT id) FROM (SELECT id FROM events UNION ALL SELECT amount FROM events)",
        "SELECT * FROM asof_join(events, (SELECT id, ts FROM events), key => id, time => ts)",
        "SELECT * FROM funnel_summary(events, key => user_id, time => ts, steps => {a: amount < 50, b: true})",
    ] {
        let stages = rows(&ctx, &format!("EXPLAIN ANALYZE {sql}")).await.expect(sql).join("\n");
        let mut scans = stages.lines().filter(|line| line.contains("file_type=parquet")).peekable();
        assert!(
            scans.peek().is_some() && scans.all(|line| line.contains("output_rows=300,")),
            "{stages}"
        );
    }
}
