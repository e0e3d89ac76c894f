//! Which queries are split, which are refused, and which edits keep the state.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Volatility, create_udf};

use crate::support::{EVENTS, SUMS, World, job, lines, set_users, window};

pub const SPLITTABLE: &[&str] = &[
    SUMS,
    "SELECT count(*) FROM events",
    "SELECT min(x), max(x), median(f), count(DISTINCT u), count(DISTINCT s) FROM events",
    "SELECT k, count(DISTINCT u) FROM events GROUP BY k",
    "SELECT k, round(stddev(DISTINCT f), 6), median(DISTINCT f) FROM events GROUP BY 1",
    "SELECT DISTINCT k, b FROM events",
    "SELECT DISTINCT ON (k) k, s FROM events ORDER BY k, id",
    "SELECT k, k AS again, 1 AS one, sum(x + 1), sum(x + 2) FROM events GROUP BY k, k, one",
    "SELECT day, u % 3 AS third, avg(f) FROM events WHERE b AND day <> '2026-01-29' GROUP BY ALL",
    "SELECT k, b, grouping(k, b), count(*) FROM events GROUP BY CUBE (k, b)",
    "SELECT k, sum(x) FROM events GROUP BY GROUPING SETS ((k), (k), ())",
    "SELECT u, max(id) AS top FROM events GROUP BY u HAVING count(*) > 1 ORDER BY top DESC LIMIT 3",
    "SELECT k, sum(sum(x)) OVER (ORDER BY k), now() > '2020-01-01' FROM events GROUP BY k",
    "SELECT n, count(*) FROM (SELECT u, count(*) AS n FROM events GROUP BY u) GROUP BY n",
    "SELECT sum(100 / x) FILTER (WHERE x <> 0), sum(coalesce(x, u)) FROM events",
    "SELECT country, count(*) FROM events JOIN users USING (u) GROUP BY country",
    "SELECT country, sum(x) FROM events e LEFT JOIN users v ON e.u = v.u AND b GROUP BY 1",
    "SELECT country, sum(x) FROM users v RIGHT JOIN events e ON e.u = v.u GROUP BY 1",
    "SELECT country, count(*) FROM users v, events e WHERE e.u < v.u GROUP BY 1",
    "SELECT country, count(*) FROM events JOIN dedup(users, key => u, latest => country) USING (u) GROUP BY 1",
    "SELECT k, count(*) FROM events WHERE u NOT IN (SELECT u FROM users) GROUP BY k",
    "SELECT k, count(*) FROM events e WHERE b OR EXISTS (SELECT 1 FROM users WHERE u = e.u) GROUP BY k",
    "SELECT k, sum(x * (SELECT count(*) FROM users)) FROM events WHERE u < (SELECT max(u) FROM users) GROUP BY k",
    "SELECT country, n FROM users LEFT JOIN (SELECT u, count(*) AS n FROM events GROUP BY u) USING (u)",
    "SELECT v, count(*) FROM (SELECT unnest([x, u]) AS v FROM events) GROUP BY v",
    "SELECT v, count(*) FROM (SELECT x AS v FROM events UNION ALL SELECT u FROM events WHERE b) GROUP BY v",
    "SELECT count(*), sum(x) FROM (SELECT * FROM events QUALIFY row_number() OVER (PARTITION BY u, day ORDER BY id) = 1)",
    "SELECT count(*), sum(x) FROM dedup(events, key => (u, day), latest => id)",
    "SELECT country, sum(x) FROM dedup((SELECT day AS d, * FROM events JOIN users USING (u)), key => (d, country), earliest => id, n => 2) GROUP BY 1",
    "SELECT max(n) FROM (SELECT sessionize(ts, '9h') OVER (PARTITION BY d, k ORDER BY ts) AS n FROM (SELECT day AS d, k, ts FROM events) e)",
    "WITH t AS (SELECT u, sum(x) AS s FROM events GROUP BY u) SELECT * FROM t WHERE s > (SELECT avg(s) FROM t)",
    "SELECT k, max(x) FROM events GROUP BY k UNION ALL SELECT s, min(u) FROM events GROUP BY s",
    "SELECT count(*) FROM events JOIN range(3) g ON u = g.value UNION ALL SELECT count(*) FROM events JOIN range(9) g ON u = g.value",
    "SELECT arrow_cast(s, 'Dictionary(Int32, Utf8)'), struct(k, b), [u % 2], count(*) FROM events GROUP BY 1, 2, 3",
    "SELECT k, count(*) FROM events WHERE sample_by_key(u, 0.5) AND false GROUP BY k",
];

#[tokio::test(flavor = "multi_thread")]
async fn split_queries_match_and_are_known_again() {
    for sql in SPLITTABLE {
        let world = World::new(1).with_days(0..5, 20).await;
        assert_eq!(world.check(sql, 0..=3).await, (0, 4), "{sql}");
        assert_eq!(world.check(sql, 1..=4).await, (3, 1), "{sql}");
        assert_eq!(world.check(sql, 8..=9).await, (0, 0), "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rest_are_refused_by_name_or_run_from_scratch() {
    let world = World::new(2).with_days(0..3, 20).await;
    for (sql, name) in [
        ("SELECT * FROM events", "no GROUP BY"),
        ("SELECT sum(x) FROM (SELECT * FROM events ORDER BY id LIMIT 5)", "a LIMIT"),
        ("SELECT count(*) FROM events a JOIN events b USING (u)", "a self-join"),
        ("SELECT count(*) FROM events WHERE u IN (SELECT x FROM events)", "a self-join"),
        ("SELECT count(*) FROM events WHERE x > (SELECT avg(x) FROM events)", "a self-join"),
        ("SELECT count(*) FROM users LEFT JOIN events USING (u)", "a LEFT JOIN"),
        ("SELECT count(*) FROM events FULL JOIN users USING (u)", "a FULL JOIN"),
        ("SELECT count(*) FROM users WHERE u IN (SELECT u FROM events)", "a subquery"),
        (
            "SELECT (SELECT count(*) FROM events e WHERE e.u = v.u) FROM users v",
            "a correlated subquery",
        ),
        ("SELECT sum(u) FROM (SELECT u FROM events UNION ALL SELECT u FROM users)", "a UNION ALL"),
        (
            "SELECT count(*) FROM sessions(events, key => u, time => ts, gap => '9h')",
            "sessions works across",
        ),
        ("SELECT sum(x) FROM dedup(events, key => u, latest => id)", "dedup works across"),
        ("SELECT sum(x) FROM dedup(events, key => u, latest => (day, id))", "column day of the"),
        (
            "SELECT sum(x) FROM dedup((SELECT k AS day, id, x FROM events), key => day, latest => id)",
            "dedup works across",
        ),
        (
            "SELECT max(n) FROM (SELECT rank() OVER (PARTITION BY k ORDER BY id) AS n FROM events)",
            "function rank",
        ),
        (
            "SELECT max(n) FROM (SELECT count(*) OVER (PARTITION BY day) AS n FROM (SELECT k AS day FROM events))",
            "function count",
        ),
        ("SELECT count(*) FROM events WHERE ts < now()", "now can change"),
        (
            "SELECT count(*) FROM events WHERE day > current_date - INTERVAL '900 years'",
            "current_date can change",
        ),
        ("SELECT count(random()) FROM events", "random can change"),
    ] {
        world.refuses(job(sql), name).await;
        let (answer, outcome) = world.answer(&job(sql).fall_back_to_full(true)).await.unwrap();
        assert_eq!(answer, world.expected(sql, 0..=2).await, "{sql}");
        assert_eq!(outcome.report().days_read(), 3);
    }
    world.refuses(job("DROP TABLE users"), "takes a query").await;
    world.refuses(job("SELECT count(*) INTO t FROM events"), "writes nothing").await;
    world.refuses(job("SELECT count(*) FROM users"), "does not read its source events").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn only_edits_above_the_aggregate_keep_the_state() {
    let world = World::new(3).with_days(0..2, 40).await;
    world.check(SUMS, 0..=1).await;
    let above =
        "select k, count(*) * 2 as m, sum(x) from events group by k having count(*) > 9 order by 2";
    assert_eq!(world.check(above, 0..=1).await, (2, 0));
    // Pairs that look alike in a printed plan.
    for test in [
        "x - (u - 1) > 9",
        "x - u - 1 > 9",
        "NOT (b AND x > 9)",
        "NOT b AND x > 9",
        "s IN ('text number 1\"), Utf8(\"text number 2')",
        "s IN ('text number 1', 'text number 2')",
        "CAST(s AS BYTEA) = X'74657874206e756d6265722031'",
        "CAST(s AS BYTEA) = X'74657874206e756d6265722032'",
    ] {
        let sql = format!("SELECT count(*) AS n FROM events WHERE {test}");
        assert_eq!(world.check(&sql, 0..=1).await, (0, 2), "{test}");
    }
    for order in ["latest => id", "earliest => id", "earliest => id, n => 2"] {
        let sql = format!("SELECT sum(id) FROM dedup(events, key => (k, day), {order})");
        assert_eq!(world.check(&sql, 0..=1).await, (0, 2), "{order}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_of_dimension_setting_or_function_is_noticed() {
    let world = World::new(4).with_days(0..2, 30).await;
    let sql = "SELECT country, count(*) FROM events JOIN users USING (u) GROUP BY country";
    let (ctx, model) = (world.context(), world.model(0..=1));
    for (users, read) in
        [([(1, "se"), (2, "no")], 2), ([(2, "no"), (1, "se")], 0), ([(1, "no"), (2, "se")], 2)]
    {
        set_users(&ctx, &users);
        set_users(&model, &users);
        let outcome = job(sql).run(&ctx).await.unwrap();
        let expected = lines(model.sql(sql).await.unwrap()).await.unwrap();
        assert_eq!(lines(outcome.answer().unwrap()).await.unwrap(), expected);
        assert_eq!(outcome.report().days_read(), read);
    }
    let read = async |job: datafusion_fu_incremental::Incremental| {
        job.run(&ctx).await.map(|o| o.report().days_read())
    };
    ctx.sql("SET datafusion.execution.time_zone = '+05:00'").await.unwrap();
    assert_eq!(read(job(sql)).await.unwrap(), 2);

    let same =
        Arc::new(|arguments: &[datafusion::logical_expr::ColumnarValue]| Ok(arguments[0].clone()));
    ctx.register_udf(create_udf(
        "score",
        vec![DataType::Int64],
        DataType::Int64,
        Volatility::Immutable,
        same,
    ));
    let scored = job("SELECT sum(score(x)) FROM events");
    let error = read(scored.clone()).await.unwrap_err().to_string();
    assert!(error.contains("function score; set function_version"), "{error}");
    for (tag, days) in [("1", 2), ("1", 0), ("2", 2)] {
        assert_eq!(read(scored.clone().function_version(tag)).await.unwrap(), days);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn per_day_answers_each_day_on_its_own() {
    let world = World::new(5).with_days([0, 1, 3], 20).await;
    let top = "SELECT u, max(id) AS top FROM events GROUP BY u ORDER BY top DESC LIMIT 2";
    let each = "SELECT day, u, max(id) FROM events GROUP BY day, u \
        QUALIFY rank() OVER (PARTITION BY day ORDER BY max(id) DESC) <= 2";
    let by_day = "SELECT count(*), day FROM events GROUP BY day";
    for (sql, whole) in [(top, each), (by_day, by_day)] {
        let job = job(sql).window(window(0..=3)).per_day(true).skip_missing(true);
        let (answer, outcome) = world.answer(&job).await.unwrap();
        assert_eq!(answer, world.expected(whole, 0..=3).await);
        assert_eq!(lines(outcome.recomputed().unwrap()).await.unwrap(), answer);
    }
    assert_eq!(world.check(top, 0..=3).await, (3, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn several_sources_go_day_by_day_up_to_the_one_that_lags() {
    let mut world = World::new(6).with_days(0..4, 10).await;
    for day in 0..3 {
        world.add_at(&format!("clicks/dt={}/a.parquet", crate::support::date(day)), day, 10).await;
    }
    let sql = "SELECT k, sum(x) FROM (SELECT k, x FROM events UNION ALL SELECT k, x FROM clicks) GROUP BY k";
    let both = job(sql).source("clicks", EVENTS.replace("events", "clicks"));
    let (answer, _) = world.answer(&both).await.unwrap();
    assert_eq!(answer, world.expected("SELECT k, sum(x) FROM events GROUP BY k", 0..=2).await);
    let (answer, _) = world.answer(&both.clone().skip_missing(true)).await.unwrap();
    assert_eq!(answer, world.expected("SELECT k, sum(x) FROM events GROUP BY k", 0..=3).await);
    world.refuses(both.window(window(0..=3)), "clicks has no folder for 2026-01-30;").await;
}
