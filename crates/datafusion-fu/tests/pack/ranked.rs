//! `max_by`, `min_by`, and the dialect's `mode` and `quantile_disc`, against a naive model.

use std::cmp::Reverse;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::concat_batches;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, query};

#[tokio::test]
async fn picked_values_are_those_of_a_naive_model() {
    let pools = pools();
    for (seed, pool) in (0..).zip(pools.iter().chain(&pools)) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[1, 12, 150].choose(rng).unwrap();
        let (x, y) = (pool.draw(rng, count), Ranked::random(rng, count));
        let groups = rng.random_range(1..4).min(count);
        let setup = Setup::random(rng);
        let ctx = setup.context();
        setup.register(&ctx, "t", &with_ids(&[("x", &x.values), ("y", &y.values)]));
        let by = if groups > 1 {
            format!("GROUP BY id % {groups} ORDER BY min(id)")
        } else {
            String::new()
        };
        let sql = format!(
            "SELECT max_by(x, y), min_by(x, y), fu_mode(x), fu_quantile_disc(x, 0.25, false), max_by(x, y, 3) FROM t {by}"
        );
        let batches = query(&ctx, &sql).await;
        let got = concat_batches(&batches[0].schema(), &batches).unwrap();
        assert_eq!(got.num_rows(), groups);
        for group in 0..groups {
            let rows = || (group..count).step_by(groups);
            // The least `x` wins a tie, and a NULL loses it.
            let best = |sign: i64| {
                let rows = rows().filter_map(|row| Some((y.ranks[row]? as i64, x.ranks[row])));
                rows.sorted_by_key(|(y, x)| (sign * y, x.is_none(), *x)).map(|(_, x)| x)
            };
            let values = rows().filter_map(|row| x.ranks[row]).sorted().collect_vec();
            let mode = values.iter().dedup_with_count().min_by_key(|(n, _)| Reverse(*n));
            let expected = [
                best(-1).next().flatten(),
                best(1).next().flatten(),
                mode.map(|(_, value)| *value),
                values.get(values.len().div_ceil(4).max(1) - 1).copied(),
            ];
            let case = format!("seed {seed}: {setup:?} {}", got.schema());
            assert_eq!(
                [0, 1, 2, 3].map(|at| pool.ranks_of(got.column(at))[group]),
                expected,
                "{case}"
            );
            let lists = got.column(4).as_list::<i32>();
            let three = lists.is_valid(group).then(|| pool.ranks_of(&lists.value(group)));
            let expected = Some(best(-1).take(3).collect_vec()).filter(|all| !all.is_empty());
            assert_eq!(three, expected, "{case}");
        }
    }
}
