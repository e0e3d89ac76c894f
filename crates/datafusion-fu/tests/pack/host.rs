//! The pack inside someone else's service.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{
    ColumnarValue, ExprFunctionExt, LogicalPlan, ScalarUDF, Volatility,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::*;
use datafusion_fu::{
    DataFrameExt, Dedup, PageRank, SampleExact, SessionStateBuilderExt, Sessions, TfIdf, expr_fn,
    register_all,
};

use crate::support::{Setup, explain, lines, query, sorted_rows};

const DEDUP: &str = "SELECT * FROM dedup(t, key => k, latest => ts)";

async fn with_table(ctx: SessionContext) -> SessionContext {
    query(&ctx, "CREATE TABLE t(k INT NOT NULL, ts INT, v TEXT NOT NULL) AS VALUES (1, 1, 'a'), (1, 50, 'b')").await;
    ctx
}

fn constant(name: &str) -> ScalarUDF {
    let answer = Arc::new(|_: &[ColumnarValue]| Ok(ScalarValue::from("the host's").into()));
    create_udf(name, vec![], DataType::Utf8, Volatility::Immutable, answer)
}

#[derive(Debug, Default)]
struct CountingPlanner(AtomicUsize);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        DefaultPhysicalPlanner::default().create_physical_plan(plan, session).await
    }
}

#[tokio::test]
async fn registering_keeps_what_the_host_had() {
    let planner = Arc::new(CountingPlanner::default());
    let config = SessionConfig::new().with_batch_size(77);
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(config)
        .with_query_planner(planner.clone());
    let ctx = with_table(SessionContext::new_with_state(state.build())).await;
    ctx.register_udf(constant("session_count"));
    ctx.register_udf(constant("pow"));
    ctx.register_udtf("sessions", ctx.table_function("range").unwrap().function().clone());
    ctx.remove_optimizer_rule("eliminate_filter");
    let before = ctx.state();

    register_all(&ctx).unwrap();

    let planned = planner.0.load(Ordering::Relaxed);
    assert_eq!(sorted_rows(&ctx, DEDUP).await, ["1 | 50 | b"]);
    assert_eq!(planner.0.load(Ordering::Relaxed), planned + 1);
    assert_eq!(
        sorted_rows(&ctx, "SELECT session_count(), pow()").await,
        ["the host's | the host's"]
    );
    assert_eq!(sorted_rows(&ctx, "SELECT * FROM sessions(2)").await, ["0", "1"]);
    let after = ctx.state();
    assert_eq!(after.session_id(), before.session_id());
    let stock_settings = |state: &SessionState| {
        let entries = state.config_options().entries().into_iter();
        entries.filter(|entry| !entry.key.starts_with("fu.")).collect::<Vec<_>>()
    };
    assert_eq!(stock_settings(&after), stock_settings(&before));
    let stock_rules: Vec<_> =
        rule_names(&after).into_iter().filter(|name| !name.starts_with("fu_")).collect();
    assert_eq!(stock_rules, rule_names(&before));
}

fn rule_names(state: &SessionState) -> Vec<String> {
    let logical = state.optimizers().iter().map(|rule| rule.name());
    logical
        .chain(state.physical_optimizers().iter().map(|rule| rule.name()))
        .map(str::to_owned)
        .collect()
}

#[tokio::test]
async fn registering_again_changes_nothing() {
    let state = SessionStateBuilder::new_with_default_features().with_fu().with_fu().build();
    let ctx = with_table(SessionContext::new_with_state(state)).await;
    query(&ctx, "SET datafusion.catalog.information_schema = true").await;
    query(&ctx, "SET fu.operators = false").await;
    query(&ctx, &format!("PREPARE latest AS {DEDUP}")).await;
    register_all(&ctx).unwrap();
    assert_eq!(rule_names(&ctx.state()), rule_names(&Setup::default().context().state()));
    assert_eq!(sorted_rows(&ctx, "SHOW fu.operators").await, ["fu.operators | false"]);
    assert_eq!(sorted_rows(&ctx, "EXECUTE latest").await, ["1 | 50 | b"]);
    let error = ctx.sql("SET fu.operator = false").await.unwrap_err().to_string();
    assert!(error.contains("the settings are fu.operators"), "{error}");
}

#[tokio::test]
async fn other_queries_keep_their_plans() {
    let (stock, ours) =
        (with_table(SessionContext::new()).await, with_table(SessionContext::new()).await);
    register_all(&ours).unwrap();
    for sql in [
        "SELECT k, count(DISTINCT v), max(ts) FROM t WHERE random() < 0.5 GROUP BY k",
        "SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts) FROM t",
        "SELECT * FROM t a JOIN t b USING (k) WHERE a.ts IN (SELECT ts FROM t) ORDER BY k LIMIT 3",
    ] {
        assert_eq!(explain(&ours, sql).await, explain(&stock, sql).await);
    }
}

#[tokio::test]
async fn dedup_keeps_the_schema() {
    let ctx = with_table(Setup::default().context()).await;
    assert_eq!(
        query(&ctx, DEDUP).await[0].schema(),
        query(&ctx, "SELECT * FROM t").await[0].schema()
    );
}

#[tokio::test]
async fn only_read_columns_and_key_filters_reach_parquet() {
    let (folder, ctx) =
        (tempfile::tempdir().unwrap(), with_table(Setup::default().context()).await);
    let path = folder.path().join("t.parquet").display().to_string();
    query(
        &ctx,
        &format!("COPY (SELECT *, v AS unread FROM dedup(t, key => ts, latest => ts)) TO '{path}'"),
    )
    .await;
    ctx.register_parquet("p", &path, Default::default()).await.unwrap();
    for (select, projection) in [
        ("v FROM dedup(p, key => k, latest => ts) WHERE v <> 'x'", "[k, ts, v]"),
        ("count(*) FROM dedup(p, key => k, latest => ts) WHERE ts > 9", "[k, ts]"),
        (
            "count(*) FROM (SELECT * FROM p QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) = 1) WHERE ts > 9",
            "[k, ts]",
        ),
        (
            "session_id FROM sessionize(p, key => k, time => ts, gap => 1) WHERE v <> 'x'",
            "[k, ts, v]",
        ),
        (
            "events FROM sessions(p, key => k, time => ts, gap => 1) WHERE session_start > 9",
            "[k, ts]",
        ),
    ] {
        let plan = explain(&ctx, &format!("SELECT {select} AND k = 1")).await;
        let scan = plan.lines().find(|line| line.contains("DataSourceExec")).unwrap();
        assert!(
            scan.contains(&format!(
                "projection={projection}, file_type=parquet, predicate=k@0 = 1,"
            )),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn a_path_needs_expanding_or_a_select() {
    let (folder, ctx) =
        (tempfile::tempdir().unwrap(), with_table(SessionContext::new().enable_url_table()).await);
    register_all(&ctx).unwrap();
    let path = folder.path().join("it's.parquet").display().to_string().replace('\'', "''");
    query(&ctx, &format!("COPY t TO '{path}'")).await;
    let sql = format!(
        "SELECT v FROM dedup(dedup('{path}', key => k, latest => ts), key => k, latest => ts)"
    );
    let error = ctx.sql(&sql.replace("it''s", "absent")).await.unwrap_err().to_string();
    assert!(error.contains("write (SELECT * FROM '"), "{error}");

    let state = ctx.state();
    let mut statement = state.sql_to_statement(&sql, &Default::default()).unwrap();
    datafusion_fu::expand_table_arguments(&mut statement);
    let frame =
        ctx.execute_logical_plan(state.statement_to_plan(statement).await.unwrap()).await.unwrap();
    assert_eq!(lines(&frame.collect().await.unwrap()), ["b"]);
}

#[tokio::test]
async fn frames_and_exprs_need_no_registration() -> Result<()> {
    let t = with_table(SessionContext::new()).await.table("t").await?;
    let rows = async |frame: DataFrame| lines(&frame.collect().await.unwrap());

    assert_eq!(
        rows(t.clone().dedup(Dedup::earliest([col("k")], [col("t.ts")]))?).await,
        ["1 | 1 | a"]
    );
    assert_eq!(
        t.clone().dedup(Dedup::latest([col("k")], [col("ts")]).with_n(2))?.count().await?,
        2
    );
    let cut = Sessions::new([col("k")], col("ts"), lit(10)).with_prefix("s_");
    let second = t.clone().sessionize(cut.clone())?.filter(col("s_session_number").eq(lit(2)))?;
    assert_eq!(rows(second.select_columns(&["v"])?).await, ["b"]);
    assert_eq!(rows(t.clone().sessions(cut)?.select_columns(&["s_events"])?).await, ["1", "1"]);

    assert_eq!(
        rows(t.clone().aggregate(vec![], vec![expr_fn::session_count(col("ts"), lit(49))])?).await,
        ["1"]
    );
    let number = expr_fn::sessionize(col("ts"), lit(48))
        .order_by(vec![col("ts").sort(true, false)])
        .build()?;
    assert_eq!(rows(t.clone().select(vec![number])?).await, ["1", "2"]);
    let row = |ts| named_struct(vec![lit("ts"), ts, lit("v"), col("v")]);
    let diff = expr_fn::tuple_diff(row(col("ts")), row(lit(1)), &["v"]);
    assert_eq!(
        rows(t.clone().select(vec![diff])?).await,
        ["NULL", "{change: changed, fields: [ts]}"]
    );

    let drawn = |sample| t.clone().sample_exact(sample).unwrap().count();
    assert_eq!(drawn(SampleExact::rows(1)).await?, 1);
    assert_eq!(drawn(SampleExact::rate(0.6).with_seed(lit(7))).await?, 2);
    // Two edges from one node: it has (1 - d) / 3, and each end that and half of d times it.
    let graph = PageRank::new(col("k") - lit(1), col("ts")).with_damping(0.5).with_dangling(false);
    let ranks =
        t.clone().pagerank(graph)?.select([round(vec![col("rank") * lit(24)]).alias("r")])?;
    assert_eq!(rows(ranks.sort_by(vec![col("r")])?).await, ["4.0", "5.0", "5.0"]);
    let heaviest = t.clone().tf_idf(TfIdf::new([col("ts")], col("v")).with_n(1))?;
    assert_eq!(
        rows(heaviest.sort_by(vec![col("ts")])?.select_columns(&["token"])?).await,
        ["a", "b"]
    );

    let error = t.dedup(Dedup::latest([], [col("ts")])).unwrap_err().to_string();
    assert!(error.contains("dedup: key needs at least one column"), "{error}");
    Ok(())
}
