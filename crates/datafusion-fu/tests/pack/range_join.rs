//! The `range_join` rewrite against DataFusion's joins.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, explain, sorted_rows, sorted_rows_and_spills};

const CONDITIONS: [&str; 12] = [
    "a.lo BETWEEN b.lo AND b.hi",
    "b.lo > a.lo AND b.lo < a.hi",
    "a.lo <= b.hi AND b.lo < a.hi",
    "a.k = b.k AND a.lo BETWEEN b.lo AND b.hi",
    "b.hi >= a.hi AND (a.id + b.id) % 3 > 0 AND b.lo <= a.hi",
    "a.lo >= b.lo AND (a.lo < b.hi OR b.hi IS NULL)",
    "(b.lo IS NULL OR b.lo <= a.lo) AND (b.hi IS NULL OR a.lo <= b.hi)",
    "a.k = b.k AND a.lo BETWEEN coalesce(b.lo, a.lo) AND coalesce(b.hi, a.hi)",
    "coalesce(a.lo <= b.hi, true) AND (b.lo <= a.hi) IS NOT FALSE",
    "a.k > 2 OR b.k = 1 AND a.id < b.id OR a.lo BETWEEN b.lo AND b.hi",
    "a.lo > b.lo AND a.lo < CASE WHEN b.k = 1 THEN a.hi ELSE b.hi END",
    "a.lo > b.lo AND a.lo < CASE WHEN a.k = 1 THEN b.hi ELSE a.hi END",
];

const JOINS: [(&str, &str); 8] = [
    ("a.id, b.id, b.hi", "INNER"),
    ("a.id, b.id", "LEFT"),
    ("b.id, a.lo", "RIGHT"),
    ("a.id, b.id", "FULL"),
    ("a.id", "LEFT SEMI"),
    ("a.id", "LEFT ANTI"),
    ("b.id", "RIGHT SEMI"),
    ("count(*)", "LEFT"),
];

/// Starts and ends: of very mixed widths, or a type's edge values in any order.
fn ends(rng: &mut StdRng, kind: usize, edges: &[Ranked], rows: usize) -> [ArrayRef; 2] {
    let types = [DataType::Int64, DataType::Float64, DataType::Timestamp(TimeUnit::Second, None)];
    if let Some(pool) = edges.get(kind) {
        return [(); 2].map(|()| pool.draw(rng, rows).values);
    }
    let starts: Vec<i64> = (0..rows).map(|_| rng.random_range(-300..300)).collect();
    let ends = starts
        .iter()
        .map(|start| start + (rng.random_range(0..600) >> rng.random_range(0..10)))
        .collect();
    [starts, ends]
        .map(|values| cast(&Int64Array::from(values), &types[kind % types.len()]).unwrap())
}

#[tokio::test]
async fn answers_are_stocks() {
    let mut edges = pools();
    edges.retain(|pool| {
        pool.values.data_type().is_numeric() || pool.values.data_type().is_temporal()
    });
    for seed in 0..200 {
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        let setup = Setup { operators: true, ..Setup::random(rng) };
        let (ours, stock) =
            (setup.context(), Setup { rewrites: false, ..Setup::default() }.context());
        for name in ["a", "b"] {
            let rows = rng.random_range(1..70);
            let [lo, hi] = ends(rng, seed % (2 * edges.len()), &edges, rows);
            let keys = (0..rows).map(|_| Some(rng.random_range(0..4)).filter(|key| *key > 0));
            let keys: ArrayRef = Arc::new(keys.collect::<Int64Array>());
            let table = with_ids(&[("lo", &lo), ("hi", &hi), ("k", &keys)]);
            setup.register(&ours, name, &table);
            Setup::default().register(&stock, name, &table);
        }
        let ((columns, join), on) = (JOINS.choose(rng).unwrap(), CONDITIONS.choose(rng).unwrap());
        let sql = match rng.random_bool(0.2) {
            true => format!("SELECT id FROM a WHERE k = 1 OR EXISTS (SELECT 1 FROM b WHERE {on})"),
            false => format!("SELECT {columns} FROM a {join} JOIN b ON {on}"),
        };
        assert!(explain(&ours, &sql).await.contains("FuRangeJoinExec"), "{sql}");
        assert!(!explain(&stock, &sql).await.contains("FuRangeJoinExec"), "{sql}");
        assert_eq!(
            sorted_rows(&ours, &sql).await,
            sorted_rows(&stock, &sql).await,
            "seed {seed}: {setup:?} {sql}"
        );
    }
}

/// A key, a start and an end, which is open if NULL.
type Span = [Option<i64>; 3];

fn spans(rng: &mut StdRng, rows: usize) -> Vec<Span> {
    let span = |_| {
        let (lo, width) = (rng.random_range(0..40_000), 1 << rng.random_range(0..6));
        [rng.random_range(0..3), lo, lo + width].map(|x| (!rng.random_bool(0.002)).then_some(x))
    };
    (0..rows).map(span).collect()
}

/// The rows of each kind of join, from the pairs that match.
fn naive(pairs: &[(usize, usize)], counts: [usize; 2]) -> Vec<(&'static str, Vec<String>)> {
    let mut matched = counts.map(|count| vec![false; count]);
    pairs.iter().for_each(|(a, b)| (matched[0][*a], matched[1][*b]) = (true, true));
    let ids = |side: usize, wanted: bool| matched[side].iter().positions(move |is| *is == wanted);
    let texts = |side, wanted| ids(side, wanted).map(|id| id.to_string()).collect_vec();
    let full = (pairs.iter().map(|(a, b)| format!("{a} | {b}")))
        .chain(ids(0, false).map(|a| format!("{a} | NULL")))
        .chain(ids(1, false).map(|b| format!("NULL | {b}")));
    let marked =
        |side: usize| (0..counts[side]).filter(|id| *id < 9 || matched[side][*id]).collect_vec();
    let marked = |side| marked(side).iter().map(usize::to_string).collect();
    vec![
        ("a.id, b.id FROM a FULL JOIN b ON ?", full.collect()),
        ("a.id FROM a LEFT SEMI JOIN b ON ?", texts(0, true)),
        ("a.id FROM a LEFT ANTI JOIN b ON ?", texts(0, false)),
        ("b.id FROM a RIGHT SEMI JOIN b ON ?", texts(1, true)),
        ("b.id FROM a RIGHT ANTI JOIN b ON ?", texts(1, false)),
        ("id FROM a WHERE id < 9 OR EXISTS (SELECT 1 FROM b WHERE ?)", marked(0)),
        ("id FROM b WHERE id < 9 OR EXISTS (SELECT 1 FROM a WHERE ?)", marked(1)),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_match_a_naive_model_in_memory_and_past_it() {
    for (seed, memory) in [None, Some(300_000), Some(300_000)].into_iter().enumerate() {
        let (rng, is_keyed) = (&mut StdRng::seed_from_u64(seed as u64), seed == 2);
        let (a, b) = (spans(rng, 3000), spans(rng, 3500));
        let meet = |[a_key, point, _]: Span, [b_key, lo, hi]: Span| {
            Some((!is_keyed || a_key? == b_key?) && lo? <= point? && (hi.is_none() || point < hi))
        };
        let mut pairs = Vec::new();
        for (i, a) in a.iter().enumerate() {
            pairs.extend(b.iter().positions(|b| meet(*a, *b) == Some(true)).map(|j| (i, j)));
        }
        let setup = Setup { partitions: 1 + seed, batch_size: 64, memory, ..Setup::default() };
        let ctx = setup.context();
        for (name, rows) in [("a", &a), ("b", &b)] {
            let [k, lo, hi] = [0, 1, 2]
                .map(|at| Arc::new(Int64Array::from_iter(rows.iter().map(|r| r[at]))) as ArrayRef);
            setup.register(&ctx, name, &with_ids(&[("k", &k), ("lo", &lo), ("hi", &hi)]));
        }
        let key = if is_keyed { "a.k = b.k AND " } else { "" };
        let on = format!("{key}b.lo <= a.lo AND (a.lo < b.hi OR b.hi IS NULL)");
        for (sql, mut expected) in naive(&pairs, [a.len(), b.len()]) {
            let sql = format!("SELECT {}", sql.replace('?', &on));
            let (rows, spilled) = sorted_rows_and_spills(&ctx, &sql).await;
            expected.sort();
            assert!(rows == expected, "seed {seed}: {sql}");
            assert_eq!(spilled > 0, memory.is_some(), "seed {seed}: {sql}");
        }
    }
}

#[tokio::test]
async fn one_match_is_enough_for_a_semi_join() {
    let ctx = Setup::default().context();
    for [a, b] in [[40_000, 50_000], [50_000, 40_000]] {
        // Each of the two billion pairs matches.
        let sql = format!(
            "SELECT count(*) FROM range({a}) a LEFT SEMI JOIN range({b}) b \
             ON a.value BETWEEN b.value - 50000 AND b.value + 50000"
        );
        assert_eq!(sorted_rows(&ctx, &sql).await, [a.to_string()]);
    }
}
