//! The keyed operator's ways to its rows, and the jobs as methods of a frame.

use datafusion::prelude::{DataFrame, col, lit};
use datafusion_fu::{AsofJoin, Changes, DataFrameExt, FillGaps, Funnel, Retention, Sessions};

use super::cases;
use crate::support::{Setup, explain, lines, query, sorted_rows, sorted_rows_and_spills};

/// Each reads every column of its result.
const JOBS: [&str; 11] = [
    "SELECT count(*), sum(session_end * events), max(session_id) FROM sessions(t, key => k, time => ts / 9, gap => 2, max_length => 50, split_on => ts / 200, ends_on => x = 1)",
    "SELECT count(*), sum(level), sum(a + b), sum(c) FROM funnel(t, key => k, time => ts / 9, within => 40, steps => {a: x < 60, b: x > 30, c: ts > 100000 AND x = 7})",
    "SELECT * FROM funnel_summary(t, key => k, time => ts, steps => {a: x < 60, b: x > 30, c: ts > 100000})",
    "SELECT * FROM retention(t, key => k, time => to_timestamp_seconds(ts * 20), period => 'week', active => x < 50)",
    "SELECT count(*), sum(ts), max(note) FROM apply_changes(t, key => k, sequence => ts / 9, delete => x = 1, partial => true)",
    "SELECT count(*), sum(valid_from * x), sum(valid_to), max(note) FROM change_history(t, key => k, sequence => ts / 9, delete => x = 1, partial => true, track => note)",
    "SELECT count(*), sum(ts_2 * x), max(note_2) FROM asof_join(t, (SELECT * FROM t WHERE x < 30), key => k, time => ts / 9)",
    "SELECT count(*), sum(ts_2 * x), max(note_2) FROM asof_join(t, (SELECT * FROM t WHERE x < 3), key => k, time => ts, direction => 'nearest', strict => true)",
    "SELECT count(*), sum(ts_2 * x), max(note_2) FROM asof_join(t, (SELECT * FROM t WHERE x < 3), time => ts, direction => 'forward')",
    "SELECT count(*), sum(ts * x), max(note) FROM fill_gaps((SELECT * REPLACE (ts % 30 AS ts) FROM t WHERE ts % 30 < 10), key => (k, day), time => ts, every => 1, fill => {x: 'linear', note: 'next'})",
    "SELECT count(*), sum(ts * x), max(note) FROM fill_gaps(t, time => ts, every => 1, fill => {x: 'linear', note: 'previous'})",
];

/// The answers without operators are checked against each job's model.
#[tokio::test(flavor = "multi_thread")]
async fn a_small_pool_changes_no_answer_with_many_keys_or_one() {
    for key in ["v % 5000", "v / 100000"] {
        let table = format!(
            "CREATE TABLE t AS SELECT {key} AS k, 3 * v AS ts, v / 10 AS day, nullif(v * 31 % 101, 5) AS x, \
             CASE WHEN v % 3 > 0 THEN arrow_cast('a note with the number ' || (v / 7), 'Utf8View') END AS note \
             FROM (SELECT value * 7919 % 40000 AS v FROM range(40000))"
        );
        let (stock, tight) =
            (Setup { operators: false, ..Setup::default() }.context(), Setup::tight(1_500_000));
        query(&stock, &table).await;
        query(&tight, &table).await;
        for sql in JOBS {
            let (rows, spilled) = sorted_rows_and_spills(&tight, sql).await;
            assert_eq!(rows, sorted_rows(&stock, sql).await, "{key}: {sql}");
            assert!(
                spilled > 0
                    || !sql.contains("(t,")
                    || sql.contains("funnel")
                    || sql.contains("retention"),
                "{key}: {sql}"
            );
        }
    }
}

#[tokio::test]
async fn sorted_input_streams() {
    for mut case in cases().filter(|case| case.is_sorted).take(8) {
        let times = case.values(9, 0.1);
        case.register(&times, &datafusion::arrow::datatypes::DataType::Int64, &[]);
        for (key, time, streams) in [("k", "ts", true), ("k", "id", false), ("id", "ts", false)] {
            let sql = format!(
                "SELECT * FROM funnel(t, key => {key}, time => {time}, steps => {{a: id > 3}})"
            );
            let plan = explain(&case.ctx, &sql).await;
            assert_eq!(plan.contains("FuStreamingKeyedExec"), streams, "{plan}");
            assert!(!plan.contains("SortExec"), "{plan}");
        }
    }
}

#[tokio::test]
async fn a_group_by_of_sessions_streams() {
    let ctx = Setup { partitions: 2, ..Setup::default() }.context();
    let sessions = "sessionize((SELECT value % 3 AS k, value * 7 % 10 AS ts FROM range(9)), key => k, time => ts, gap => 1)";
    for (keys, streams) in
        [("k, session_number", true), ("session_number", false), ("k, ts", false)]
    {
        let plan = explain(&ctx, &format!("SELECT count(*) FROM {sessions} GROUP BY {keys}")).await;
        assert_eq!(plan.contains("FuStreamingAggregateExec"), streams, "{plan}");
    }
}

#[tokio::test]
async fn frames_have_a_method_for_each_job() -> datafusion::error::Result<()> {
    let ctx = Setup::default().context();
    let rows = "SELECT value % 2 AS k, value * 2 AS ts, value * 5 % 3 AS x, \
                to_timestamp_seconds(value * 40000) AS at FROM range(12)";
    query(&ctx, &format!("CREATE TABLE t AS {rows}")).await;
    let (t, k) = (ctx.table("t").await?, || [col("k")]);
    let steps = [("a", col("x").eq(lit(0))), ("b", col("x").eq(lit(1)))];
    let funnel = Funnel::new(k(), col("ts"), steps).with_within(lit(4)).with_strict(true);
    let changes =
        Changes::new(k(), [col("ts")]).with_delete(col("x").eq(lit(2))).with_partial(true);
    let sessions = Sessions::new(k(), col("ts"), lit(4))
        .with_max_length(lit(9))
        .with_split_on([col("ts") / lit(9)]);
    let retention =
        Retention::new(k(), col("at"), "day").with_start(col("x").eq(lit(1))).with_periods(3);
    let join = AsofJoin::new(col("ts"))
        .with_key(k())
        .with_direction("forward")
        .with_strict(true)
        .with_tolerance(lit(4));
    let gaps = FillGaps::new(col("ts"), lit(2))
        .with_key(k())
        .with_first(lit(0))
        .with_fill("x", lit("previous"));
    let steps = "time => ts, steps => {a: x = 0, b: x = 1}, within => 4, strict => true";
    let log = "sequence => ts, delete => x = 2, partial => true";
    let frames: [(DataFrame, &str, String); 8] = [
        (t.clone().funnel(funnel.clone())?, "funnel(t", steps.into()),
        (t.clone().funnel_summary(funnel)?, "funnel_summary(t", steps.into()),
        (t.clone().apply_changes(changes.clone())?, "apply_changes(t", log.into()),
        (
            t.clone().change_history(changes.with_track([col("x")]))?,
            "change_history(t",
            format!("{log}, track => x"),
        ),
        (
            t.clone().sessions(sessions)?,
            "sessions(t",
            "time => ts, gap => 4, max_length => 9, split_on => ts / 9".into(),
        ),
        (
            t.clone().retention(retention)?,
            "retention(t",
            "time => at, period => 'day', start => x = 1, periods => 3".into(),
        ),
        (
            t.clone().asof_join(t.clone(), join)?,
            "asof_join(t, t",
            "time => ts, direction => 'forward', strict => true, tolerance => 4".into(),
        ),
        (
            t.fill_gaps(gaps)?,
            "fill_gaps(t",
            "time => ts, every => 2, first => 0, fill => {x: 'previous'}".into(),
        ),
    ];
    for (frame, call, arguments) in frames {
        let mut rows = lines(&frame.collect().await?);
        rows.sort();
        assert!(!rows.is_empty(), "{call}");
        assert_eq!(
            rows,
            sorted_rows(&ctx, &format!("SELECT * FROM {call}, key => k, {arguments})")).await,
            "{call}"
        );
    }
    Ok(())
}
