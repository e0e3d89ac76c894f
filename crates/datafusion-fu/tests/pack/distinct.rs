//! `count_distinct_up_to` against a naive model, and its rewrite against DataFusion.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, with_ids};
use crate::support::{Setup, explain, sorted_rows};

#[tokio::test]
async fn counts_as_a_naive_model_does() {
    for seed in 0..80 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let [a, b] = [(); 2].map(|()| Ranked::random(rng, 100));
        let keys: Vec<i64> =
            (0..100).map(|_| rng.random_range(0..4) * rng.random_range(0..4)).collect();
        let cap = *[1, 2, 4, 10, 1000].choose(rng).unwrap();

        let mut seen = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
        for (row, key) in keys.iter().enumerate() {
            let (values, pairs) = seen.entry(key).or_default();
            values.extend(a.ranks[row]);
            pairs.extend((row % 3 > 0).then_some((a.ranks[row], b.ranks[row])));
        }
        let expected = seen
            .iter()
            .map(|(key, (a, ab))| format!("{key} | {} | {}", a.len().min(cap), ab.len().min(cap)));
        let expected: Vec<_> = expected.collect();

        let setup = Setup::random(rng);
        let (ctx, keys) = (setup.context(), Arc::new(Int64Array::from(keys.clone())) as ArrayRef);
        setup.register(&ctx, "t", &with_ids(&[("k", &keys), ("a", &a.values), ("b", &b.values)]));
        let sql = format!(
            "SELECT k, count_distinct_up_to(a, {cap}), count_distinct_up_to((a, b), {cap}) FILTER (WHERE id % 3 > 0) \
             FROM {} GROUP BY k",
            setup.vary_stock_aggregation(&ctx, rng).await
        );
        assert_eq!(sorted_rows(&ctx, &sql).await, expected, "seed {seed}: {setup:?} {sql}");
    }
}

/// Each query, and the cap that it should get.
const QUERIES: [(&str, Option<u64>); 17] = [
    ("SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) > 2", Some(3)),
    ("SELECT k FROM t GROUP BY k HAVING 2 <= count(DISTINCT x)", Some(2)),
    ("SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) > 2.5", Some(3)),
    ("SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) BETWEEN 1 AND 3", Some(4)),
    ("SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) NOT IN (0, 1, 3, 4)", Some(5)),
    (
        "SELECT k, count(*) FROM t GROUP BY ROLLUP (k) HAVING count(DISTINCT x) FILTER (WHERE id > 9) = 1",
        Some(2),
    ),
    ("SELECT least(3, count(DISTINCT x)) FROM t", Some(3)),
    (
        "SELECT sum(CASE WHEN n < 2 THEN 1 END) FROM (SELECT count(DISTINCT x) AS n FROM t GROUP BY k)",
        Some(2),
    ),
    (
        "SELECT id FROM t WHERE k IN (SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) > 1)",
        Some(2),
    ),
    ("SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) > -5", Some(1)),
    ("SELECT k, count(DISTINCT x) FROM t GROUP BY k HAVING count(DISTINCT x) > 2", None),
    (
        "SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) > 1 ORDER BY count(DISTINCT x), k LIMIT 2",
        None,
    ),
    ("SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) > k", None),
    ("SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) % 2 = 1", None),
    ("SELECT k FROM t GROUP BY k HAVING count(DISTINCT x) < 1000000", None),
    ("SELECT n > 1 FROM (SELECT DISTINCT count(DISTINCT x) AS n FROM t GROUP BY k)", None),
    (
        "SELECT id FROM t JOIN (SELECT count(DISTINCT x) AS n FROM t GROUP BY k) c ON n = id WHERE n > 1",
        None,
    ),
];

#[tokio::test]
async fn rewrite_gives_stock_answers() {
    let rng = &mut StdRng::seed_from_u64(0);
    for (sql, cap) in QUERIES.repeat(3) {
        let x = std::iter::repeat_with(|| Ranked::random(rng, 60).values)
            .find(|x| !x.data_type().is_nested())
            .unwrap();
        let keys: ArrayRef =
            Arc::new(Int64Array::from_iter_values((0..60).map(|id: i64| (id + 1).ilog2().into())));
        let setup = Setup::random(rng);
        let [ours, stock] = [true, false].map(|rewrites| Setup { rewrites, ..setup }.context());
        for ctx in [&ours, &stock] {
            setup.register(ctx, "t", &with_ids(&[("k", &keys), ("x", &x)]));
        }
        assert_eq!(
            sorted_rows(&ours, sql).await,
            sorted_rows(&stock, sql).await,
            "{sql} {}",
            x.data_type()
        );
        let plan = explain(&ours, sql).await;
        match cap.filter(|_| !x.data_type().is_floating()) {
            Some(cap) => assert!(
                plan.contains(&format!("count_distinct_up_to(t.x, Int64({cap}))")),
                "{plan}"
            ),
            None => assert_eq!(plan, explain(&stock, sql).await),
        }
    }
}
