//! The `range_join` rewrite against DataFusion's joins.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, explain, sorted_rows};

const CONDITIONS: [&str; 5] = [
    "a.lo BETWEEN b.lo AND b.hi",
    "b.lo > a.lo AND b.lo < a.hi",
    "a.lo <= b.hi AND b.lo < a.hi",
    "a.k = b.k AND a.lo BETWEEN b.lo AND b.hi",
    "b.hi >= a.hi AND (a.id + b.id) % 3 > 0 AND b.lo <= a.hi",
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
    for seed in 0..120 {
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
        let sql = format!("SELECT {columns} FROM a {join} JOIN b ON {on}");
        assert!(explain(&ours, &sql).await.contains("FuRangeJoinExec"), "{sql}");
        assert!(!explain(&stock, &sql).await.contains("FuRangeJoinExec"), "{sql}");
        assert_eq!(
            sorted_rows(&ours, &sql).await,
            sorted_rows(&stock, &sql).await,
            "seed {seed}: {setup:?} {sql}"
        );
    }
}

#[tokio::test]
async fn an_index_past_the_pool_names_the_way_out() {
    let sql = "SELECT count(*) FROM range(200000) a JOIN range(200000) b ON a.value BETWEEN b.value AND b.value + 1";
    let error =
        Setup::tight(1 << 20).sql(sql).await.unwrap().collect().await.unwrap_err().to_string();
    assert!(
        error.contains("Resources exhausted") && error.contains("fu.rewrite_range_join"),
        "{error}"
    );
}
