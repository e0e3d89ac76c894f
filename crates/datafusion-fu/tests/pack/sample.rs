//! `sample_by_keys` against a naive model, on Parquet, and with little memory.

use std::sync::Arc;

use datafusion::physical_plan::metrics::MetricValue;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::col;
use datafusion_fu::DataFrameExt;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, explain, lines, query, sorted_rows, sorted_rows_and_spills};

#[tokio::test]
async fn matches_a_naive_model() {
    for (seed, pool) in pools().iter().cycle().take(2 * pools().len()).enumerate() {
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        let (setup, second, listed) =
            (Setup::random(rng), Ranked::random(rng, 3), rng.random_range(0..6));
        let ctx = setup.context();
        let [table, list] = [("t", 60), ("list", listed)].map(|(name, rows)| {
            let (k, j) = (pool.draw(rng, rows), second.draw(rng, rows));
            setup.register(&ctx, name, &with_ids(&[("k", &k.values), ("j", &j.values)]));
            k.ranks.into_iter().zip(j.ranks).collect_vec()
        });
        for key in ["k", "(k, j)"] {
            let matches = |a: Option<usize>, b| a.is_some() && a == b;
            let is_listed = |(k, j): &(_, _)| {
                list.iter().any(|l| matches(*k, l.0) && (key == "k" || matches(*j, l.1)))
            };
            let expected =
                table.iter().positions(is_listed).map(|id| id.to_string()).sorted().collect_vec();
            let sql = format!("SELECT id FROM sample_by_keys(t, list, key => {key})");
            assert_eq!(sorted_rows(&ctx, &sql).await, expected, "seed {seed}: {setup:?} {key}");
        }
    }
}

/// A short list has a filter in front of its index, which lets some other keys through.
#[tokio::test]
async fn only_listed_integers_are_kept_however_long_the_list() {
    let ctx = Setup::default().context();
    for listed in [1, 4000, 5000] {
        let sql = format!(
            "SELECT count(*), sum(k) FROM sample_by_keys((SELECT value - 9 AS k FROM range(40000)), \
             (SELECT value * 7 - 9 AS k FROM range({listed})), key => k)"
        );
        let sum: i64 = (0..listed).map(|value| value * 7 - 9).sum();
        assert_eq!(sorted_rows(&ctx, &sql).await, [format!("{listed} | {sum}")]);
    }
}

fn pruned(plan: &Arc<dyn ExecutionPlan>, metric: &str) -> usize {
    let own = match plan.metrics().and_then(|metrics| metrics.sum_by_name(metric)) {
        Some(MetricValue::PruningMetrics { pruning_metrics, .. }) => pruning_metrics.pruned(),
        _ => 0,
    };
    own + plan.children().into_iter().map(|child| pruned(child, metric)).sum::<usize>()
}

#[tokio::test]
async fn few_keys_skip_row_groups() {
    let (folder, ctx) =
        (tempfile::tempdir().unwrap(), Setup { partitions: 2, ..Setup::default() }.context());
    let path = folder.path().join("t.parquet").display().to_string();
    // Of 20 row groups, `sorted` tells them apart by statistics, and `mixed` only by bloom filters.
    let copy = format!(
        "COPY (SELECT value AS sorted, 'id ' || (value % 100 * 20 + value / 100) AS mixed FROM range(2000) ORDER BY 1) \
         TO '{path}' OPTIONS ('max_row_group_size' '100', 'bloom_filter_on_write' 'true', 'bloom_filter_fpp' '0.000001')"
    );
    query(&ctx, &copy).await;
    ctx.register_parquet("t", &path, Default::default()).await.unwrap();
    for (list, rows, metric) in [
        ("5::INT + value * 1000 AS sorted FROM range(2)", "2", "row_groups_pruned_statistics"),
        (
            "value % 50 + value / 50 * 1900 AS sorted FROM range(100)",
            "100",
            "row_groups_pruned_statistics",
        ),
        ("'id ' || (500 + value) AS mixed FROM range(2)", "2", "row_groups_pruned_bloom_filter"),
        (
            "'id ' || (value / 2 * 20 + value % 2) AS mixed FROM range(100)",
            "100",
            "row_groups_pruned_bloom_filter",
        ),
    ] {
        let key = if list.contains("sorted") { "sorted" } else { "mixed" };
        let sql = format!("SELECT count(*) FROM sample_by_keys(t, (SELECT {list}), key => {key})");
        let plan = ctx.sql(&sql).await.unwrap().create_physical_plan().await.unwrap();
        assert_eq!(lines(&collect(Arc::clone(&plan), ctx.task_ctx()).await.unwrap()), [rows]);
        assert_eq!(pruned(&plan, metric), 18, "{sql}");
        assert_eq!(ctx.runtime_env().memory_pool.reserved(), 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_larger_than_memory_spills() {
    let ctx = Setup::tight(1_000_000);
    let sql = "SELECT count(*), sum(value) FROM sample_by_keys(range(100000), range(0, 300000, 3), key => value)";
    assert!(explain(&ctx, sql).await.contains("FuSampleExec"));
    let (rows, spilled) = sorted_rows_and_spills(&ctx, sql).await;
    assert_eq!(rows, [format!("33334 | {}", (0..100_000).step_by(3).sum::<i64>())]);
    assert!(spilled > 0);
}

#[tokio::test]
async fn frames_are_sampled_without_sql() {
    let table = datafusion::dataframe!("id" => [1, 2, 2, 3]).unwrap();
    let list = datafusion::dataframe!("wanted" => [2, 2, 9]).unwrap();
    let kept = table.sample_by_keys(list, vec![col("id")], vec![col("wanted")]).unwrap();
    assert_eq!(lines(&kept.collect().await.unwrap()), ["2", "2"]);
}

#[tokio::test]
async fn a_random_column_is_not_drawn_again_in_the_scan() {
    let (folder, ctx) = (tempfile::tempdir().unwrap(), Setup::default().context());
    let path = folder.path().join("ids.parquet").display().to_string();
    query(&ctx, &format!("COPY (SELECT value AS id FROM range(4000)) TO '{path}'")).await;
    query(&ctx, &format!("CREATE EXTERNAL TABLE ids STORED AS PARQUET LOCATION '{path}'")).await;
    let drawn = "(SELECT id, CAST(floor(random() * 10) AS BIGINT) AS value FROM ids)";
    let sql = format!(
        "SELECT count(*) BETWEEN 1790 AND 2210 FROM sample_by_keys({drawn}, range(5), key => value)"
    );
    assert_eq!(sorted_rows(&ctx, &sql).await, ["true"]);
}
