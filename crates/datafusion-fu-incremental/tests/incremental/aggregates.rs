//! The design rests on every aggregate's state merging again and again, which DataFusion never
//! asks.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::support::World;

/// `{}` takes a FILTER. Results that depend on order or chance are cut down to what does not.
const CALLS: &[&str] = &[
    "count(*) {}",
    "count(x) {}",
    "count(DISTINCT x) {}",
    "count(DISTINCT s) {}",
    "count(DISTINCT f) {}",
    "sum(x) {}",
    "sum(f) {}",
    "sum(DISTINCT x) {}",
    "sum(CAST(f + 1 AS DECIMAL(10, 2))) {}",
    "avg(x) {}",
    "avg(DISTINCT f) {}",
    "avg(CAST(f + 1 AS DECIMAL(10, 2))) {}",
    "min(x) {}",
    "min(s) {}",
    "max(ts) {}",
    "max(f) {}",
    "max([x, u]) {}",
    "max(struct(id, s)) {}",
    "median(f) {}",
    "median(x) {}",
    "median(DISTINCT f) {}",
    "percentile_cont(f, 0.25) {}",
    "percentile_cont(0.75) WITHIN GROUP (ORDER BY f DESC) {}",
    "approx_distinct(s) {}",
    "approx_distinct(x) {}",
    "approx_median(f) {} BETWEEN 0 AND 100",
    "approx_percentile_cont(f, 1.0) {}",
    "approx_percentile_cont_with_weight(f, 1.0, 0.0) {}",
    "bit_and(x) {}",
    "bit_or(x) {}",
    "bit_xor(x) {}",
    "any_value(s) {} LIKE 'text%'",
    "bool_and(b) {}",
    "bool_or(NOT b) {}",
    "round(var(f) {}, 6)",
    "round(var_pop(f) {}, 6)",
    "round(stddev(f) {}, 6)",
    "round(stddev_pop(f) {}, 6)",
    "round(corr(f, x) {} + 2, 6)",
    "round(covar_pop(f, x) {} + 1e3 / 7, 6)",
    "round(covar_samp(f, x) {} + 1e3 / 7, 6)",
    "regr_count(f, x) {}",
    "round(regr_avgx(f, x) {} + 1e3 / 7, 6)",
    "round(regr_avgy(f, x) {} + 1e3 / 7, 6)",
    "round(regr_slope(f, id) {} + 1e3 / 7, 6)",
    "round(regr_intercept(f, id) {} + 1e3 / 7, 5)",
    "round(regr_r2(f, id) {} + 1e3 / 7, 6)",
    "round(regr_sxx(f, x) {} + 1e3 / 7, 6)",
    "round(regr_sxy(f, x) {} + 1e3 / 7, 6)",
    "round(regr_syy(f, x) {} + 1e3 / 7, 6)",
    "array_sort(array_agg(s) {})",
    "array_sort(array_agg(DISTINCT x) {})",
    "array_agg(s ORDER BY id) {}",
    "array_agg(x ORDER BY id DESC) {}",
    "array_agg(DISTINCT x ORDER BY x DESC) {}",
    "string_agg(s, ',' ORDER BY id) {}",
    "string_agg(DISTINCT s, ',' ORDER BY s) {}",
    "length(string_agg(s, ',') {})",
    "first_value(s ORDER BY id) {}",
    "first_value(x ORDER BY id DESC) {}",
    "first_value(x ORDER BY ts) {} IGNORE NULLS",
    "last_value(x ORDER BY id) {}",
    "last_value(struct(x, s) ORDER BY id) {}",
    "nth_value(s, 2 ORDER BY id) {}",
    "nth_value(x, -2 ORDER BY id) {}",
    "count_distinct_up_to(s, 15) {}",
    "streaming_quantile(f, [0.1, 0.5]) {}",
    "streaming_quantile_bounds(x, 0.9) {}",
    "streaming_median(ts) {}",
    "session_count(ts, '3h') {}",
    "quantiles(f, 3) {}",
    "sketch_quantile(quantile_sketch(f) {}, 0.3)",
    "sketch_quantile(quantile_sketch_merge((SELECT quantile_sketch(u) FROM users)) {}, 0.5)",
    "kll_quantile(f, 0.3) {}",
    "kll_sketch_quantile(kll_sketch(f) {}, 0.3)",
    "kll_sketch_quantile(kll_sketch_merge((SELECT kll_sketch(u) FROM users)) {}, 1.0)",
    "reservoir_sample(id, 3, 7) {}",
    "cardinality(reservoir_sample(id, 3) {})",
    "weighted_sample(id, u + 1, 3, 7) {}",
    "sample_with_replacement(s, 3, 7) {}",
    "count_each(s) {}",
    "count_each_element([x, u]) {}",
    "map_set_merge(map([coalesce(s, '')], [[coalesce(u, 0)]])) {}",
    "round(entropy(s) {}, 6)",
    "round(conditional_entropy(s, b) {}, 6)",
    "round(entropy_from_counts(u) {}, 6)",
    "max_by(s, x) {}",
    "min_by(id, f, 3) {}",
    "fu_mode(s) {}",
    "fu_quantile_disc(x, 0.3, false) {}",
    "max_n(s, 3) {}",
    "min_n(f, 3) {}",
    "array_agg_limit(s, 3 ORDER BY id DESC) {}",
];

fn select(calls: &[&str], filter: &str) -> String {
    let call =
        |(index, call): (usize, &&str)| format!("{} AS a{index}", call.replace("{}", filter));
    calls.iter().enumerate().map(call).join(", ")
}

#[test]
fn every_registered_aggregate_is_tried() {
    let state = World::new(0).context().state();
    let names: BTreeSet<_> = state.aggregate_functions().values().map(|f| f.name()).collect();
    let is_tried = |name: &str| {
        let words = CALLS.iter().flat_map(|call| call.split('('));
        words.into_iter().any(|word| word.rsplit(' ').next() == Some(name))
    };
    // `grouping` has no state, and is among the queries.
    let untried = names.into_iter().filter(|name| !name.starts_with("fu_") && *name != "grouping");
    assert_eq!(untried.filter(|name| !is_tried(name)).collect_vec(), [""; 0]);
}

async fn check_each(filter: &str, from: &str, partitions: usize) {
    let mut world = World::new(3).with_days([0, 1, 3], 25).await;
    world.add(2, "empty", 0).await;
    world.add(4, "a", 25).await;
    (world.partitions, world.batch_size) = (partitions, 16);
    for call in CALLS {
        // With a second one beside it, a DISTINCT aggregate keeps its own state.
        let sql = format!("SELECT {} {from}", select(&[call, "avg(u)"], filter));
        assert_eq!(world.check(&sql, 0..=4).await.0 % 5, 0, "{sql}");
        assert_eq!(world.check(&sql, 1..=3).await, (3, 0), "{sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_aggregate_merges_by_key() {
    check_each("", ", k FROM events GROUP BY k", 3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_aggregate_merges_with_no_key_and_a_filter() {
    check_each("FILTER (WHERE day <> '2026-01-28' AND x > 3)", "FROM events", 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn all_aggregates_merge_in_grouping_sets_and_over_no_days() {
    let world = World::new(4).with_days(0..4, 25).await;
    for calls in
        CALLS.iter().copied().filter(|call| !call.contains("ORDER BY")).collect_vec().chunks(12)
    {
        let calls = select(calls, "FILTER (WHERE b)");
        for from in [", k FROM events GROUP BY ROLLUP (k)", "FROM events"] {
            for days in [0..=3, 7..=9] {
                world.check(&format!("SELECT {calls} {from}"), days).await;
            }
        }
    }
}
