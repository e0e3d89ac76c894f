use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use datafusion_fu_incremental::Gc;
use itertools::Itertools;
use rand::Rng;
use rand::seq::{IndexedRandom, IteratorRandom};

use crate::queries::SPLITTABLE;
use crate::support::{STATE, World};

#[tokio::test(flavor = "multi_thread")]
async fn random_histories_match_recomputation_and_read_only_what_changed() {
    let cases = std::env::var("CASES").map_or(8, |cases| cases.parse().unwrap());
    for seed in 0..cases {
        let mut world = World::new(seed).with_days(0..9, 12).await;
        let mut sql = *SPLITTABLE.choose(&mut world.rng).unwrap();
        let (mut start, mut length) = (0, world.rng.random_range(1..10));
        // For each query, the states of days that it has read.
        let mut known = BTreeMap::<&str, HashSet<String>>::new();
        let mut is_known_exact = true;
        for _ in 0..14 {
            let (day, rows) =
                (start + world.rng.random_range(0..length), world.rng.random_range(0..20));
            let file = world.files.keys().skip(1).choose(&mut world.rng).cloned();
            match world.rng.random_range(0..9) {
                0 => world.add(day, "late", rows).await,
                1 => world.add(day, "a", rows).await,
                2 if file.is_some() => world.remove(&file.unwrap()).await,
                3 => sql = SPLITTABLE.choose(&mut world.rng).unwrap(),
                4 => {
                    (start, length) =
                        (world.rng.random_range(-3..12), world.rng.random_range(1..14))
                }
                5 => {
                    let gc = Gc::new(STATE).keep_used_within(Duration::ZERO).grace(Duration::ZERO);
                    is_known_exact &= gc.run(&world.context()).await.is_err();
                }
                _ => {
                    world.add(start + length, "a", rows).await;
                    start += 1;
                }
            }
            world.partitions = world.rng.random_range(1..5);
            world.batch_size = *[2, 7, 8192].choose(&mut world.rng).unwrap();
            let days = start..=start + length - 1;
            let (reused, read) = world.check(sql, days.clone()).await;

            let mut states = BTreeMap::<_, String>::new();
            for (path, (day, _)) in world.files.iter().filter(|(_, (day, _))| days.contains(day)) {
                let tag =
                    object_store::ObjectStoreExt::head(&world.store, &path.as_str().into()).await;
                *states.entry(day).or_default() += &format!("{path} {:?}", tag.unwrap().e_tag);
            }
            let known = known.entry(sql).or_default();
            let unknown =
                states.values().filter(|state| known.insert((*state).clone())).collect_vec();
            assert_eq!(reused + read, states.len(), "seed {seed}");
            assert!(
                read <= unknown.len() || !is_known_exact,
                "seed {seed}: {sql} read {read} days"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn many_groups_spill_under_a_memory_limit() {
    let mut world = World::new(1);
    world.users = 20_000;
    let mut world = world.with_days(0..4, 15_000).await;
    (world.memory, world.batch_size) = (Some(1 << 20), 256);
    let sql = "SELECT count(*), sum(n * n), sum(m * u), max(s) FROM \
        (SELECT u, count(*) AS n, avg(f) * count(f) AS m, max(s) AS s FROM events GROUP BY u)";
    let sql = sql.replace("avg(f) * count(f)", "round(avg(f) * count(f) * 4)");
    assert_eq!(world.check(&sql, 0..=3).await, (0, 4));
    assert_eq!(world.check(&sql, 1..=3).await, (3, 0));
}
