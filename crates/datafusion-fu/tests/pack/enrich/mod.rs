mod generated;
mod model;

use datafusion::prelude::*;
use datafusion_fu::DataFrameExt;
use datafusion_fu::expr_fn::check;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::{Setup, explain, lines, query, sorted_rows, sorted_rows_and_spills};

const QUERY: &str = "SELECT t.id, a.rate FROM t JOIN a ON a.k = t.k WHERE a.rate > 1 AND t.id > 2";

async fn with_parquet(folder: &tempfile::TempDir) -> SessionContext {
    let ctx = Setup { partitions: 2, ..Setup::default() }.context();
    for (name, rows) in [
        ("t", "SELECT value AS id, value % 10 AS k FROM range(100)"),
        ("a", "SELECT value % 7 AS k, value AS rate FROM range(9)"),
    ] {
        let path = folder.path().join(format!("{name}.parquet"));
        let path = path.to_str().unwrap();
        ctx.sql(rows).await.unwrap().write_parquet(path, Default::default(), None).await.unwrap();
        ctx.register_parquet(name, path, Default::default()).await.unwrap();
    }
    ctx
}

#[tokio::test]
async fn only_a_filter_on_the_input_reaches_a_scan() {
    let folder = tempfile::tempdir().unwrap();
    let ctx = with_parquet(&folder).await;
    let sql = format!("SELECT id, dropped_by FROM enrich(({QUERY})) WHERE id = 18");
    let plan = explain(&ctx, &sql).await;
    assert!(plan.contains("predicate=id@0 = 18") && plan.contains("FuEnrichExec"), "{plan}");
    assert!(!plan.contains("fu_trail_checks"), "{plan}");
    assert_eq!(sorted_rows(&ctx, &sql).await, ["18 | join a"]);
    // Key 0 has the rates 0 and 7, and the second passes.
    let sql = format!("SELECT id FROM enrich(({QUERY})) WHERE rate = 0");
    assert_eq!(sorted_rows(&ctx, &sql).await, Vec::<String>::new());
}

#[tokio::test]
async fn where_kept_and_check_cost_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let ctx = with_parquet(&folder).await;
    let physical = async |sql: &str| {
        let plan = explain(&ctx, sql).await;
        plan[plan.find("physical_plan").unwrap()..].to_owned()
    };
    let labelled = "SELECT t.id, a.rate FROM t JOIN a ON check('j', a.k = t.k) \
        WHERE check('r', a.rate > 1) AND t.id > 2";
    assert_eq!(physical(labelled).await, physical(QUERY).await);
    for test in ["kept", "e.kept = true", "kept IS TRUE"] {
        let sql = format!("SELECT id, rate FROM enrich(({labelled})) e WHERE {test}");
        assert_eq!(physical(&sql).await, physical(QUERY).await);
    }
}

#[tokio::test]
async fn fan_out_needs_no_memory_of_its_own() {
    let ctx = Setup::tight(4 << 20);
    let sql = "SELECT count(*), count(dropped_by), sum(w) FROM enrich((\
        SELECT t.value AS v, a.value AS w FROM range(200) t JOIN range(9000) a ON a.value % 2 = t.value % 4 \
        WHERE a.value < 0))";
    // A hundred rows find partners, and keep the least: 0 or 1.
    assert_eq!(sorted_rows_and_spills(&ctx, sql).await, (vec!["200 | 200 | 50".to_owned()], 0));
}

#[tokio::test]
async fn keys_of_any_type_join_as_in_the_query() {
    for operators in [true, false] {
        let ctx = Setup { operators, batch_size: 7, ..Setup::default() }.context();
        for key in [
            "concat('a long key, past twelve bytes: ', k) || CAST(k AS TEXT)",
            "arrow_cast(CAST(k AS TEXT), 'Dictionary(Int32, Utf8)')",
            "CASE WHEN id % 2 = 0 THEN -1.0 ELSE 1.0 END * k",
            "CAST(k AS DECIMAL(20, 2))",
            "to_timestamp(k)",
            "k > 2",
            "[k, 1]",
            "struct(k, 'a')",
        ] {
            let table = |rows: usize, keys: usize| {
                format!(
                    "(SELECT id, {key} AS k FROM \
                     (SELECT value AS id, nullif(value % {keys}, 1) AS k FROM range({rows})))"
                )
            };
            let (t, a) = (table(30, 9), table(8, 5));
            let sql = format!("SELECT t.id, a.id AS other, a.k FROM {t} t JOIN {a} a ON a.k = t.k");
            query(&ctx, &format!("CREATE OR REPLACE VIEW e AS SELECT * FROM enrich(({sql}))"))
                .await;
            let kept =
                sorted_rows(&ctx, "SELECT id, other, k FROM e WHERE dropped_by IS NULL").await;
            assert_eq!(kept, sorted_rows(&ctx, &sql).await, "{key}");
            assert_eq!(
                sorted_rows(&ctx, "SELECT count(DISTINCT id) FROM e").await,
                ["30"],
                "{key}"
            );
        }
    }
}

#[tokio::test]
async fn no_linked_table_is_crossed() {
    let from = "range(9) t(k), range(9) b(k), range(9) a(k)";
    for rest in [
        format!("{from} WHERE b.k = a.k AND a.k = t.k"),
        format!("{from} WHERE b.k = a.k AND (a.k = t.k AND b.k > 1 OR t.k = a.k AND a.k < 5)"),
        "range(9) t(k) JOIN range(9) a(k) ON a.k = t.k AND 9 / a.k > 1 OR t.k = a.k AND t.k < 5"
            .to_owned(),
    ] {
        let ctx = Setup { operators: false, ..Setup::default() }.context();
        let plan = explain(&ctx, &format!("SELECT * FROM enrich((SELECT t.k FROM {rest}))")).await;
        assert!(plan.contains("HashJoinExec") && !plan.contains("NestedLoop"), "{plan}");
    }
}

#[tokio::test]
async fn ranges_are_searched_and_give_what_trying_each_pair_does() {
    let t = "(SELECT value AS id, nullif(value * 7 % 230, 14) AS p FROM range(60)) t";
    let a = "(SELECT value * 4 AS lo, nullif(value * 4 + value % 7, 184) AS hi, \
        value % 9 AS d FROM range(50)) a";
    let queries = [
        format!("{t} JOIN {a} ON p BETWEEN lo AND hi WHERE d > 2"),
        format!("{t} JOIN {a} ON p >= lo AND (p < hi OR hi IS NULL) AND id % 2 = d % 2"),
        format!("{t} JOIN {a} ON p BETWEEN lo AND lo + 9 / d WHERE id < 0"),
        format!("{t} LEFT JOIN {a} ON p + 1 > lo AND p - 1 < hi WHERE d IS NULL"),
        format!("{t}, {a} WHERE d > 2 AND lo <= p AND p <= coalesce(hi, p)"),
        format!("{t} WHERE EXISTS (SELECT 1 FROM {a} WHERE p BETWEEN lo AND hi)"),
        format!("{t} LEFT ANTI JOIN {a} ON p BETWEEN lo - 1 AND hi + 1"),
    ];
    for (seed, from) in queries.iter().enumerate() {
        let setup =
            Setup { operators: true, ..Setup::random(&mut StdRng::seed_from_u64(seed as u64)) };
        let (ours, pairs) = (setup.context(), Setup { rewrites: false, ..setup }.context());
        query(&ours, "SET fu.allow_fallback = false").await;
        for function in ["enrich", "enrich_summary"] {
            let sql = format!("SELECT * FROM {function}((SELECT * FROM {from}))");
            let plan = explain(&ours, &sql).await;
            assert!(plan.contains("FuRangeJoinExec") && !plan.contains("NestedLoop"), "{plan}");
            assert_eq!(sorted_rows(&ours, &sql).await, sorted_rows(&pairs, &sql).await, "{sql}");
        }
    }
}

#[tokio::test]
async fn data_frames_need_no_registration() {
    let rows = async |frame: datafusion::error::Result<DataFrame>| {
        let mut rows = lines(&frame.unwrap().collect().await.unwrap());
        rows.sort();
        rows
    };
    let t = dataframe!("id" => [1, 2, 3], "k" => [10, 20, 30]).unwrap().alias("t").unwrap();
    let a = dataframe!("k" => [10, 20], "ok" => [true, false]).unwrap().alias("a").unwrap();
    let joined = t.clone().join(a.clone(), JoinType::Inner, &["k"], &["k"], None).unwrap();
    let query = joined.filter(check("is ok", col("ok"))).unwrap().select_columns(&["id"]).unwrap();
    assert_eq!(
        rows(query.clone().enrich().unwrap().select_columns(&["id", "dropped_by"])).await,
        ["1 | NULL", "2 | is ok", "3 | join a"]
    );
    let prefixed = query.clone().enrich_with_prefix("e_").unwrap().filter(col("e_kept")).unwrap();
    assert_eq!(rows(prefixed.select_columns(&["id"])).await, ["1"]);
    assert_eq!(
        rows(query.enrich_summary()).await,
        ["1 | join a | 3 | 1 | 2 | 1 | 1", "2 | is ok | 2 | 1 | 1 | 1 | 1"]
    );
    assert_eq!(
        rows(t.left_outer_join(vec![col("k")], vec![(a, vec![col("k")])])).await,
        ["1 | 10 | true", "2 | 20 | false", "3 | 30 | NULL"]
    );
}

#[tokio::test]
async fn left_outer_join_shuffles_each_table_once() {
    let folder = tempfile::tempdir().unwrap();
    let ctx = with_parquet(&folder).await;
    for limit in ["threshold", "threshold_rows"] {
        query(&ctx, &format!("SET datafusion.optimizer.hash_join_single_partition_{limit} = 0"))
            .await;
    }
    let narrow = "(SELECT CAST(k AS INT) AS k, rate FROM a)";
    let plan =
        explain(&ctx, &format!("SELECT * FROM left_outer_join(t, a, {narrow}, t, key => k)")).await;
    assert!((1..=4).contains(&plan.matches("partitioning=Hash").count()), "{plan}");
    assert_eq!(plan.matches("Hash([__fu_key_2_1_first").count(), 1, "{plan}");
}
