//! The pack's operators on inputs large enough to split and spill.

use std::time::Duration;

use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::collect;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::support::{Setup, explain, lines, sorted_rows, sorted_rows_and_spills};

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
    assert!(explain(&ctx, &sql).await.contains("FuAggregateExec"));
    let sum: i64 = (300_000..500_000).sum();
    assert_eq!(sorted_rows(&ctx, &sql).await, [format!("200000 | 199999 | 300000 | {sum}")]);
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
            error
                .to_string()
                .contains("FuSessionExec ran out of memory and could not spill to disk"),
            "{error}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_frees_memory_and_files() {
    let ctx = context_spilling_to(DiskManagerBuilder::default());
    let endless =
        "SELECT * FROM sessionize(range(1000000000000), key => value, time => value, gap => 1)";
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
