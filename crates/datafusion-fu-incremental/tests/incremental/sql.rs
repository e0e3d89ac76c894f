use datafusion::error::Result;
use datafusion::prelude::SessionContext;

use crate::support::{EVENTS, RESULTS, STATE, SUMS, World, job, lines};

async fn run(ctx: &SessionContext, sql: &str) -> Result<Vec<String>> {
    lines(ctx.sql(sql).await?).await
}

async fn with_events(world: &World) -> SessionContext {
    let ctx = world.context();
    let create = format!("CREATE EXTERNAL TABLE events STORED AS PARQUET LOCATION '{EVENTS}/'");
    run(&ctx, &create).await.unwrap();
    ctx
}

fn create(options: &str) -> String {
    format!(
        "CREATE OR REPLACE EXTERNAL TABLE m STORED AS INCREMENTAL LOCATION '{STATE}' OPTIONS ({options})"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_refreshes_when_it_is_read_and_only_then() {
    let mut world = World::new(1).with_days(0..4, 10).await;
    let ctx = with_events(&world).await;
    run(&ctx, &create(&format!("'fu.window' 'last 3 days', 'fu.query' '{SUMS}'"))).await.unwrap();
    run(&ctx, "EXPLAIN SELECT * FROM m").await.unwrap();
    let status = "SELECT day, status, files FROM incremental_status('m')";
    assert_eq!(
        run(&ctx, status).await.unwrap(),
        ["2026-01-28 new 1", "2026-01-29 new 1", "2026-01-30 new 1"]
    );
    assert_eq!(world.paths("state", "").await, [""; 0]);
    assert_eq!(run(&ctx, "SELECT * FROM m").await.unwrap(), world.expected(SUMS, 1..=3).await);

    // The session's own listing of `events` is cached, and would hide these.
    world.add(3, "late", 10).await;
    world.add(4, "a", 10).await;
    assert_eq!(
        run(&ctx, status).await.unwrap(),
        ["2026-01-29 cached 1", "2026-01-30 changed 2", "2026-01-31 new 1"]
    );
    let above = "SELECT sum(a.total), count(*) FROM m a JOIN m b USING (k) WHERE a.n > 2";
    let whole = format!("WITH m AS ({SUMS}) {above}");
    assert_eq!(run(&ctx, above).await.unwrap(), world.expected(&whole, 2..=4).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_source_is_found_behind_a_view() {
    let world = World::new(2).with_days(0..3, 10).await;
    let ctx = with_events(&world).await;
    run(&ctx, "CREATE VIEW good AS SELECT * FROM events JOIN users USING (u) WHERE b")
        .await
        .unwrap();
    let sql = "SELECT country, day, sum(x) FROM (SELECT * FROM good QUALIFY rank() OVER (PARTITION BY day ORDER BY id) > 1) GROUP BY 1, 2";
    let whole = sql.replace("good", "events JOIN users USING (u) WHERE b");
    for source in ["", ", 'fu.source' 'Events'"] {
        let options =
            format!("'fu.query' '{sql}', 'fu.window' 'last 2 days', 'fu.days_ago' 1 {source}");
        run(&ctx, &create(&options)).await.unwrap();
        assert_eq!(
            run(&ctx, "SELECT * FROM m").await.unwrap(),
            world.expected(&whole, 0..=1).await
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_with_no_options_is_the_newest_published_result() {
    let mut world = World::new(3).with_days(0..2, 10).await;
    let ctx = world.context();
    job(SUMS).publish(RESULTS).run(&ctx).await.unwrap();
    run(&ctx, &format!("CREATE EXTERNAL TABLE r STORED AS INCREMENTAL LOCATION '{RESULTS}'"))
        .await
        .unwrap();
    world.add(2, "a", 10).await;
    assert_eq!(run(&ctx, "SELECT * FROM r").await.unwrap(), world.expected(SUMS, 0..=1).await);
    job(SUMS).publish(RESULTS).run(&ctx).await.unwrap();
    assert_eq!(run(&ctx, "SELECT * FROM r").await.unwrap(), world.expected(SUMS, 0..=2).await);
    job("SELECT max(s), 1, 2 FROM events").publish(RESULTS).force(true).run(&ctx).await.unwrap();
    assert!(
        run(&ctx, "SELECT * FROM r").await.unwrap_err().to_string().contains("create it again")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn mistakes_are_named() {
    let world = World::new(4).with_days(0..3, 10).await;
    let ctx = with_events(&world).await;
    let with = |options: &str| create(&format!("'fu.query' '{SUMS}', {options}"));
    run(&ctx, &with("'fu.max_days_per_run' 1")).await.unwrap();
    for (sql, message) in [
        ("SELECT * FROM m".to_owned(), "1 day read"),
        (
            "SELECT * FROM incremental_status('events')".into(),
            "events is no table STORED AS INCREMENTAL",
        ),
        ("SELECT * FROM incremental_status()".into(), "takes one table's name"),
        (with("'window' 'last 2 days'"), "no option window; the options are fu.query, "),
        (with("'fu.on_missing' 'ignore'"), "fu.on_missing must be error or skip, got \"ignore\""),
        (with("'fu.end' 'tomorrow'"), "fu.end must be a date"),
        (with("'fu.source' 'users'"), "but users has none"),
        (with("'fu.max_days_per_run' 0"), "at least 1"),
        (with("'fu.per_day' true").replace(" m ", " m (k TEXT) "), "remove the rest"),
        (create("'fu.window' 'last 2 days'"), "fu.query is missing"),
        (create("'fu.query' 'SELECT count(*) FROM users'"), "none of its tables (users) is one"),
        (create("'fu.query' 'SELECT * FROM events'"), "no GROUP BY"),
    ] {
        let error = run(&ctx, &sql).await.unwrap_err().to_string();
        assert!(error.contains(message), "{sql}: {error}");
    }
}
