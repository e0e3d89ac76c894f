//! Random samples: fair across partitions, and repeatable with a seed.
//!
//! A count may stray 6.5 deviations, which a fair draw does once in 10^10 times.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use crate::support::pools::{pools, with_ids};
use crate::support::{Setup, lines, query, sorted_rows};

const GROUPS: usize = 3000;

/// Each group `k` has four rows, and `place` tells which partition a row is in.
fn four_places(operators: bool) -> SessionContext {
    let setup = Setup { partitions: 4, batch_size: GROUPS, operators, ..Setup::default() };
    let column = |of: fn(usize) -> usize| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values((0..4 * GROUPS).map(|row| of(row) as i64)))
    };
    let ctx = setup.context();
    setup.register(
        &ctx,
        "t",
        &with_ids(&[("k", &column(|row| row % GROUPS)), ("place", &column(|row| row / GROUPS))]),
    );
    ctx
}

/// `ids` gives `draws` ids, which should come from each place by its share.
async fn assert_fair(ctx: &SessionContext, ids: &str, draws: usize, shares: [f64; 4]) {
    let sql = format!("SELECT count(*) FROM ({ids}) GROUP BY id / {GROUPS} ORDER BY id / {GROUPS}");
    let counts =
        lines(&query(ctx, &sql).await).iter().map(|n| n.parse::<f64>().unwrap()).collect_vec();
    assert_eq!(counts.iter().sum::<f64>(), draws as f64, "{ids}");
    for (count, share) in counts.iter().zip_eq(shares) {
        let mean = draws as f64 * share;
        assert!((count - mean).abs() < 6.5 * (mean * (1.0 - share)).sqrt(), "{ids}: {counts:?}");
    }
}

#[tokio::test]
async fn every_partition_gets_its_share() {
    let (even, weighted) = ([0.25; 4], [0.1, 0.2, 0.3, 0.4]);
    for (operators, seed) in [true, false].into_iter().cartesian_product(["", ", 7"]) {
        let ctx = four_places(operators);
        for (call, grouping, draws, shares) in [
            ("reservoir_sample(id, 2", "GROUP BY k", 2 * GROUPS, even),
            ("reservoir_sample(id, 2000", "", 2000, even),
            ("weighted_sample(id, place + 1, 1", "GROUP BY k", GROUPS, weighted),
            ("sample_with_replacement(id, 6", "GROUP BY k", 6 * GROUPS, even),
            ("sample_with_replacement(id, 2000", "", 2000, even),
        ] {
            let ids = format!(
                "SELECT unnest(s) AS id FROM (SELECT {call}{seed}) AS s FROM t {grouping})"
            );
            assert_fair(&ctx, &ids, draws, shares).await;
        }
        let exact = format!(
            "SELECT id FROM sample_exact(t, rate => 0.2{})",
            seed.replace('7', "seed => 7")
        );
        assert_fair(&ctx, &exact, 4 * GROUPS / 5, even).await;
        let of_list = format!(
            "SELECT array_weighted_sample(array_agg(id ORDER BY id), [1, 2, 3, 4], 1{seed})[1] AS id FROM t GROUP BY k"
        );
        assert_fair(&ctx, &of_list, GROUPS, weighted).await;
    }
}

#[tokio::test]
async fn draws_with_replacement_are_independent() {
    for seed in ["", ", 7"] {
        let repeats = format!(
            "SELECT (s[1] - s[2] + 4 * {GROUPS}) % (4 * {GROUPS}) AS id \
             FROM (SELECT sample_with_replacement(id, 2{seed}) AS s FROM t GROUP BY k)"
        );
        assert_fair(&four_places(true), &repeats, GROUPS, [0.25; 4]).await;
    }
}

#[tokio::test]
async fn a_seed_draws_the_same_in_any_order() {
    for (seed, pool) in pools().iter().enumerate() {
        let rng = &mut StdRng::seed_from_u64(seed as u64);
        let rows = with_ids(&[("x", &pool.draw(rng, 60).values)]);
        let mut answers = Vec::new();
        for _ in 0..2 {
            let (setup, mut order) = (Setup::random(rng), (0..60).collect_vec());
            order.shuffle(rng);
            let ctx = setup.context();
            setup.register(
                &ctx,
                "t",
                &take_record_batch(&rows, &UInt32Array::from(order)).unwrap(),
            );
            let sql = "SELECT reservoir_sample(x, 5, 1), weighted_sample(x, id % 4 + 1, 5, 1), \
                sample_with_replacement(x, 5, 1) FROM t GROUP BY id % 3 ORDER BY id % 3";
            let batches = query(&ctx, sql).await;
            let lists = (0..3).flat_map(|c| {
                batches.iter().flat_map(move |b| b.column(c).as_list::<i32>().iter())
            });
            let drawn = lists.map(|list| pool.ranks_of(&list.unwrap())).collect_vec();
            assert!(drawn.iter().all(|ranks| ranks.iter().flatten().count() == 5));
            answers.push((
                drawn,
                sorted_rows(&ctx, "SELECT id FROM sample_exact(t, rate => 0.2, seed => 1)").await,
            ));
        }
        assert_eq!(answers[0], answers[1], "seed {seed}: {}", pool.values.data_type());
    }
}
