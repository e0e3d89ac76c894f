//! The counting and ranking aggregates against naive models.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{Float64Type, Int64Type};
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, query, sorted_rows};

/// A table `t(id, k, x, y)`, with `x` of one type and `y` a small number.
struct Case {
    ctx: SessionContext,
    from: &'static str,
    x: Ranked,
    y: Vec<i64>,
    /// The rows of each key, in order of the keys.
    groups: Vec<Vec<usize>>,
    name: String,
}

impl Case {
    async fn new(seed: usize, pool: &Ranked) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        let (setup, rows) = (Setup::random(rng), rng.random_range(1..150));
        let (x, ctx) = (pool.draw(rng, rows), setup.context());
        let mut numbers = |end| (0..rows).map(|_| rng.random_range(0..end)).collect_vec();
        let (k, y) = (numbers(6), numbers(9));
        let [keys, ys] = [&k, &y].map(|n| Arc::new(Int64Array::from(n.clone())) as ArrayRef);
        setup.register(&ctx, "t", &with_ids(&[("k", &keys), ("x", &x.values), ("y", &ys)]));
        let from = setup.vary_stock_aggregation(&ctx, rng).await;
        let groups = (0..6).map(|key| k.iter().positions(|k| *k == key).collect_vec());
        let groups = groups.filter(|rows| !rows.is_empty()).collect();
        let name = format!("seed {seed}: {setup:?} {}", x.values.data_type());
        Self { ctx, from, x, y, groups, name }
    }

    async fn per_key(&self, aggregates: &str) -> RecordBatch {
        let sql = format!("SELECT {aggregates} FROM {} GROUP BY k ORDER BY k", self.from);
        let batches = query(&self.ctx, &sql).await;
        concat_batches(&batches[0].schema(), &batches).unwrap()
    }
}

#[tokio::test]
async fn extremes_match_sorting() {
    for (seed, pool) in pools().iter().enumerate() {
        let (case, n) = (Case::new(seed, pool).await, [1, 3, 40][seed % 3]);
        let calls =
            format!("max_n(x, {n}), min_n(x, {n}), array_agg_limit(x, {n} ORDER BY y DESC)");
        let result = case.per_key(&calls).await;
        for (group, rows) in case.groups.iter().enumerate() {
            let known = || rows.iter().filter_map(|row| Some((-case.y[*row], case.x.ranks[*row]?)));
            let ascending = known().map(|(_, rank)| rank).sorted().collect_vec();
            let expected = [
                ascending.iter().copied().rev().collect_vec(),
                ascending,
                known().sorted().map(|(_, rank)| rank).collect(),
            ];
            for (column, expected) in result.columns().iter().zip(expected) {
                let got = pool.ranks_of(&column.as_list::<i32>().value(group));
                assert_eq!(
                    got,
                    expected.into_iter().take(n).map(Some).collect_vec(),
                    "{}",
                    case.name
                );
            }
        }
    }
}

#[tokio::test]
async fn counts_match_a_map() {
    for (seed, pool) in pools().iter().enumerate() {
        let case = Case::new(seed, pool).await;
        let calls = "count_each(x), count_each_element([x, x]), map_set_merge(map([y % 2], [[x]]))";
        let result = case.per_key(calls).await;
        for (group, rows) in case.groups.iter().enumerate() {
            let entries = |column: usize| result.column(column).as_map().value(group);
            let counts = rows.iter().filter_map(|row| case.x.ranks[*row]).counts();
            for (column, copies) in [(0, 1), (1, 2)] {
                let entries = entries(column);
                let got = entries.column(1).as_primitive::<Int64Type>().values().iter();
                let got =
                    pool.ranks_of(entries.column(0)).into_iter().zip(got.map(|n| *n as usize));
                let expected = counts.iter().map(|(rank, n)| (Some(*rank), copies * n)).sorted();
                assert_eq!(got.collect_vec(), expected.collect_vec(), "{}", case.name);
            }

            let mut sets = BTreeMap::<_, Vec<_>>::new();
            for row in rows {
                sets.entry(case.y[*row] % 2).or_default().push(case.x.ranks[*row]);
            }
            let sorted = |set: Vec<Option<usize>>| {
                set.into_iter()
                    .unique()
                    .sorted_by_key(|rank| rank.unwrap_or(usize::MAX))
                    .collect_vec()
            };
            let merged = entries(2);
            let got =
                merged.column(1).as_list::<i32>().iter().map(|set| pool.ranks_of(&set.unwrap()));
            assert_eq!(
                got.collect_vec(),
                sets.into_values().map(sorted).collect_vec(),
                "{}",
                case.name
            );
        }
    }
}

fn entropy(counts: impl IntoIterator<Item = usize>, chao_shen: bool) -> f64 {
    let counts = counts.into_iter().filter(|count| *count > 0).collect_vec();
    let n = counts.iter().sum::<usize>() as f64;
    let singles = (counts.iter().filter(|count| **count == 1).count() as f64).min(n - 1.0);
    let term = |count: &usize| match *count as f64 / n {
        p if !chao_shen => -p * p.ln(),
        p => {
            let q = (1.0 - singles / n) * p;
            -q * q.ln() / (1.0 - (1.0 - q).powf(n))
        }
    };
    counts.iter().map(term).sum()
}

#[tokio::test]
async fn entropies_and_quantiles_match_their_formulas() {
    for (seed, pool) in pools().iter().enumerate() {
        let case = Case::new(seed, pool).await;
        let calls = "entropy(x), entropy(x, 'chaosh'), conditional_entropy(x, y), \
            entropy_from_counts(y), quantiles(y, [0.25])[1], quantiles(y, 6)[4]";
        let result = case.per_key(calls).await;
        for (group, rows) in case.groups.iter().enumerate() {
            let of_x = || rows.iter().counts_by(|row| case.x.ranks[*row]).into_values();
            let of_pairs = rows.iter().counts_by(|row| (case.x.ranks[*row], case.y[*row]));
            let ys = rows.iter().map(|row| case.y[*row] as usize).sorted().collect_vec();
            let quantile = |percent: usize| {
                let place = ys.len() * percent;
                (ys[place.div_ceil(100) - 1] + ys[place / 100]) as f64 / 2.0
            };
            let expected = [
                entropy(of_x(), false),
                entropy(of_x(), true),
                entropy(of_pairs.into_values(), false) - entropy(of_x(), false),
                entropy(ys.clone(), false),
                quantile(25),
                quantile(60),
            ];
            for (column, expected) in result.columns().iter().zip(expected) {
                let got = column.as_primitive::<Float64Type>().value(group);
                assert!((got - expected).abs() < 1e-12, "{got} for {expected}; {}", case.name);
            }
        }
    }
}

#[tokio::test]
async fn tf_idf_matches_plain_sql() {
    let plain = "WITH counts AS (SELECT k, token, count(*) AS n \
          FROM (SELECT k, unnest(string_to_array(body, ' ')) AS token FROM docs) GROUP BY ALL) \
        SELECT k, token, round((0.5 + 0.5 * n / max(n) OVER (PARTITION BY k)) \
          * ln((SELECT count(DISTINCT k) FROM docs)::DOUBLE / count(*) OVER (PARTITION BY token)), 9) FROM counts";
    for (seed, pool) in pools().iter().enumerate().take(6) {
        let Case { ctx, name, .. } = Case::new(seed, pool).await;
        query(&ctx, "CREATE VIEW docs AS SELECT k, y || ' ' || (id % 20) AS body FROM t").await;
        let ours = "SELECT k, token, round(weight, 9) FROM tf_idf(docs, key => k, text => body)";
        assert_eq!(sorted_rows(&ctx, ours).await, sorted_rows(&ctx, plain).await, "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn spilling_changes_no_answer() {
    let sql = "SELECT count(*), sum(c[0]), sum(m[2]), round(sum(e), 3), sum(q[1]), sum(sketch_quantile(s, 1)) FROM (\
        SELECT count_each(value % 3) AS c, max_n(value, 2) AS m, entropy(value % 7) AS e, \
          quantiles(value, [0]) AS q, quantile_sketch(value) AS s FROM range(60000) GROUP BY value % 20000)";
    // Key k has the values k, k + 20000 and k + 40000, which differ modulo 3 and modulo 7.
    let keys: i64 = (0..20_000).sum();
    let expected = format!(
        "20000 | 20000 | {} | 21972.246 | {keys}.0 | {}.0",
        keys + 400_000_000,
        keys + 800_000_000
    );
    assert_eq!(sorted_rows(&Setup::tight(4 << 20), sql).await, [expected]);
}
