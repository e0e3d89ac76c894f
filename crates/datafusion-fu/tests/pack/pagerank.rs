//! `pagerank` against a dense power iteration.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array};
use datafusion::arrow::datatypes::{Float64Type, Int64Type};
use itertools::{Itertools, izip};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::pools::{pools, with_ids};
use crate::support::{Setup, explain, query, sorted_rows, sorted_rows_and_spills};

type Edge = (Option<usize>, Option<usize>, f64);

fn naive(edges: &[Edge], dangling: bool) -> BTreeMap<usize, f64> {
    let nodes = edges.iter().flat_map(|edge| [edge.0, edge.1]).flatten().unique().collect_vec();
    let count = nodes.len() as f64;
    let weight = |from, to| {
        edges.iter().filter(|e| (e.0, e.1) == (Some(from), Some(to))).map(|e| e.2).sum::<f64>()
    };
    let chance = |from, to| match nodes.iter().map(|other| weight(from, *other)).sum::<f64>() {
        0.0 => f64::from(dangling) / count,
        total => weight(from, to) / total,
    };
    let mut ranks: BTreeMap<_, _> = nodes.iter().map(|node| (*node, 1.0 / count)).collect();
    for _ in 0..100 {
        let next = |to| {
            0.3 / count
                + 0.7 * ranks.iter().map(|(from, rank)| rank * chance(*from, to)).sum::<f64>()
        };
        ranks = nodes.iter().map(|node| (*node, next(*node))).collect();
    }
    ranks
}

#[tokio::test]
async fn ranks_match_a_dense_iteration() {
    for (seed, pool) in pools().iter().chain(&pools()).enumerate() {
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        let (setup, rows) = (Setup::random(rng), rng.random_range(1..20));
        let (is_keyed, is_weighted, dangling): (bool, bool, bool) = rng.random();
        let (a, b) = (pool.draw(rng, rows), pool.draw(rng, rows));
        let graphs = (0..rows).map(|_| rng.random_range(0..3) * i64::from(is_keyed)).collect_vec();
        let weights =
            (0..rows).map(|_| if is_weighted { rng.random_range(0..4) } else { 1 }).collect_vec();
        let [g, w] = [&graphs, &weights].map(|n| Arc::new(Int64Array::from(n.clone())) as ArrayRef);
        let ctx = setup.context();
        setup.register(
            &ctx,
            "t",
            &with_ids(&[("a", &a.values), ("b", &b.values), ("g", &g), ("w", &w)]),
        );

        let (key, graph) = if is_keyed { ("g", ", graph => g") } else { ("0", "") };
        let weight = if is_weighted { ", weight => w" } else { "" };
        let sql = format!(
            "SELECT {key}, node, rank FROM pagerank(t, source => a, target => b, damping => 0.7, \
             dangling => {dangling}{graph}{weight})"
        );
        let mut got = Vec::new();
        for batch in query(&ctx, &sql).await {
            let (graphs, ranks) = (
                batch.column(0).as_primitive::<Int64Type>(),
                batch.column(2).as_primitive::<Float64Type>(),
            );
            got.extend(izip!(
                graphs.values().to_vec(),
                pool.ranks_of(batch.column(1)),
                ranks.values().to_vec()
            ));
        }
        got.sort_by_key(|(graph, node, _)| (*graph, *node));

        let edges = izip!(a.ranks, b.ranks, weights.iter().map(|w| *w as f64));
        let by_graph = graphs
            .into_iter()
            .zip(edges)
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(graph, _)| *graph);
        let expected = by_graph.flat_map(|(graph, edges)| {
            naive(&edges, dangling).into_iter().map(move |(node, rank)| (graph, Some(node), rank))
        });
        for (got, expected) in got.into_iter().zip_eq(expected) {
            let agrees =
                (got.0, got.1) == (expected.0, expected.1) && (got.2 - expected.2).abs() < 1e-8;
            assert!(agrees, "seed {seed}: {got:?} for {expected:?}; {setup:?} {sql}");
        }
    }
}

/// All point to node 0, which has no way out.
const STAR: &str = "pagerank((SELECT value AS a, 0 AS b FROM range(1, 200000)), source => a, target => b, damping => 0.2)";

#[tokio::test(flavor = "multi_thread")]
async fn a_large_graph_is_ranked_in_blocks() {
    let ctx = Setup { partitions: 2, ..Setup::default() }.context();
    let sql = format!("SELECT count(*), round(sum(rank), 6), round(max(rank), 6) FROM {STAR}");
    assert!(explain(&ctx, &sql).await.contains("FuPageRankExec"));
    // Of n nodes, the centre has (1 + 0.2 (n - 1)) / (n + 0.2 (n - 1)).
    assert_eq!(sorted_rows(&ctx, &sql).await, ["200000 | 1.0 | 0.16667"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn edges_past_the_pool_go_to_disk() {
    let edges = "(SELECT value % 11 AS a, nullif(value * value % 13, 4) AS b, value % 4 AS w \
        FROM range(150000))";
    for (weight, dangling) in [("", true), (", weight => w", false)] {
        let mut sums = BTreeMap::new();
        for i in 0..150_000 {
            let ends = (Some(i % 11), Some(i * i % 13).filter(|b| *b != 4));
            *sums.entry(ends).or_default() += if weight.is_empty() { 1.0 } else { (i % 4) as f64 };
        }
        let sums = sums.into_iter().map(|((a, b), weight)| (a, b, weight)).collect_vec();
        let expected = naive(&sums, dangling);
        let sql = format!(
            "SELECT node, rank FROM pagerank({edges}, source => a, target => b, damping => 0.7, \
             dangling => {dangling}{weight})"
        );
        let (rows, spilled) = sorted_rows_and_spills(&Setup::tight(1 << 19), &sql).await;
        assert!(spilled > 100_000 && rows.len() == expected.len(), "{spilled} {rows:?}");
        for (node, rank) in rows.iter().filter_map(|row| row.split_once(" | ")) {
            let rank: f64 = rank.parse().unwrap();
            assert!((rank - expected[&node.parse().unwrap()]).abs() < 1e-8, "{node}: {sql}");
        }
    }
}

#[tokio::test]
async fn nodes_past_the_pool_are_refused() {
    for operators in [true, false] {
        let ctx = Setup { operators, memory: Some(1 << 20), ..Setup::default() }.context();
        let error =
            ctx.sql(&format!("SELECT * FROM {STAR}")).await.unwrap().collect().await.unwrap_err();
        assert!(error.to_string().contains("Resources exhausted"), "{error}");
    }
}
