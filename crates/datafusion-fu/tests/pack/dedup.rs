//! `dedup` against a naive model, and its rewrites against DataFusion.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, explain, lines, sorted_rows};

#[tokio::test]
async fn keeps_the_rows_that_a_naive_model_keeps() {
    for seed in 0..120 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[0, 1, 40, 150].choose(rng).unwrap();
        let [k1, k2, o1, o2, payload] = [(); 5].map(|()| Ranked::random(rng, count));
        let columns = [("k1", &k1), ("k2", &k2), ("o1", &o1), ("o2", &o2), ("payload", &payload)];
        let table = with_ids(&columns.map(|(name, column)| (name, &column.values)));
        let (two_keys, latest, n) =
            (rng.random(), rng.random(), *[1, 1, 2, 3, 11].choose(rng).unwrap());

        let mut by_key = BTreeMap::<_, Vec<usize>>::new();
        for row in 0..count {
            by_key
                .entry((k1.ranks[row], k2.ranks[row].filter(|_| two_keys)))
                .or_default()
                .push(row);
        }
        let all = lines(std::slice::from_ref(&table));
        let mut expected = Vec::new();
        for rows in by_key.values_mut() {
            // `None` is least, so NULL loses in both directions. Ties go to the least id.
            let merit = |rank: Option<usize>| {
                rank.map(|rank| if latest { rank as i64 } else { -(rank as i64) })
            };
            rows.sort_by_key(|row| (Reverse((merit(o1.ranks[*row]), merit(o2.ranks[*row]))), *row));
            expected.extend(rows.iter().take(n).map(|row| all[*row].clone()));
        }
        expected.sort();

        let setup = Setup::random(rng);
        let ctx = setup.context();
        setup.register(&ctx, "t", &table);
        let key = if two_keys { "(k1, k2)" } else { "k1" };
        let order = if latest { "latest" } else { "earliest" };
        let sql = format!("SELECT * FROM dedup(t, key => {key}, {order} => (o1, o2), n => {n})");
        assert_eq!(
            sorted_rows(&ctx, &sql).await,
            expected,
            "seed {seed}: {setup:?} {sql} {}",
            table.schema()
        );
    }
}

/// Ascending times make every row a candidate, so pruning runs again and again.
#[tokio::test]
async fn pruning_keeps_the_winners() {
    for (n, order, operators) in
        [(1, "ts", true), (3, "ts", false), (20, "ts", true), (2, "text", true)]
    {
        let ctx = Setup { batch_size: 100, operators, ..Setup::default() }.context();
        let events = "SELECT value % 50 AS k, value AS ts, 'the same long prefix ' || (100000 + value) AS text FROM range(30000)";
        let sql = format!(
            "SELECT count(*), min(ts), max(text) FROM dedup(({events}), key => k, latest => {order}, n => {n})"
        );
        let expected = format!("{} | {} | the same long prefix 129999", 50 * n, 30000 - 50 * n);
        assert_eq!(sorted_rows(&ctx, &sql).await, [expected]);
    }
}

#[tokio::test]
async fn ties_fall_the_same_way_in_every_setup() {
    let rng = &mut StdRng::seed_from_u64(1);
    for pool in pools() {
        let keys: ArrayRef = Arc::new(Int64Array::from_iter_values((0..60).map(|row| row % 20)));
        let table = with_ids(&[("k", &keys), ("v", &pool.draw(rng, 60).values)]);
        let mut answers = Vec::new();
        for setup in [Setup::default(), Setup::random(rng), Setup::random(rng)] {
            let ctx = setup.context();
            setup.register(&ctx, "t", &table);
            answers
                .push(sorted_rows(&ctx, "SELECT k, v FROM dedup(t, key => k, latest => k)").await);
        }
        assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
    }
}

#[tokio::test]
async fn rewrites_give_stock_answers() {
    for seed in 0..80 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let [k, o] = [(); 2].map(|()| {
            loop {
                let column = Ranked::random(rng, 60);
                if !column.values.data_type().is_nested() {
                    break column.values;
                }
            }
        });
        let table = with_ids(&[("k", &k), ("o", &o)]);
        let direction = ["", "DESC", "ASC NULLS FIRST", "DESC NULLS LAST"].choose(rng).unwrap();
        let test =
            ["rn = 1", "rn <= 3", "rn < 3", "rn = 2", "rn BETWEEN 2 AND 12", "rn <= 2 AND id > 20"]
                .choose(rng)
                .unwrap();
        let sql = match seed % 3 {
            0 => format!("SELECT DISTINCT ON (k) id FROM t ORDER BY k, o {direction}, id"),
            _ => format!(
                "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY o {direction}, id ROWS UNBOUNDED PRECEDING) AS rn FROM t) WHERE {test}"
            ),
        };
        let setup = Setup::random(rng);
        let [ours, stock] = [true, false].map(|rewrites| Setup { rewrites, ..setup }.context());
        setup.register(&ours, "t", &table);
        setup.register(&stock, "t", &table);
        assert_eq!(
            sorted_rows(&ours, &sql).await,
            sorted_rows(&stock, &sql).await,
            "seed {seed}: {sql} {}",
            table.schema()
        );
        let is_rewritten = explain(&ours, &sql).await.contains("fu_top_rows");
        assert_eq!(is_rewritten, !k.data_type().is_floating(), "seed {seed}: {sql}");
        assert!(!explain(&stock, &sql).await.contains("fu_top_rows"));
    }
}

#[tokio::test]
async fn rewrite_needs_no_sort_and_is_idempotent() {
    let ctx = Setup::default().context();
    let sql = "SELECT * FROM (VALUES (1, 2), (3, 4)) t(k, ts) QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) = 1";
    let plan = explain(&ctx, sql).await;
    assert!(!plan.contains("Sort") && !plan.contains("WindowAgg"), "{plan}");
    let once = ctx.sql(sql).await.unwrap().into_optimized_plan().unwrap();
    assert_eq!(ctx.state().optimize(&once).unwrap().to_string(), once.to_string());
}

#[tokio::test]
async fn rewrite_declines_what_it_cannot_speed_up() {
    let ctx = Setup::default().context();
    ctx.sql("CREATE TABLE t(k INT, ts INT) AS VALUES (1, 1)").await.unwrap();
    let stream = "CREATE UNBOUNDED EXTERNAL TABLE s(k INT, ts INT) STORED AS CSV WITH ORDER (k, ts) LOCATION 'unread.csv'";
    ctx.sql(stream).await.unwrap();
    for sql in [
        "SELECT * FROM s QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) = 1",
        "SELECT DISTINCT ON (k) * FROM s ORDER BY k, ts",
        "SELECT * FROM t QUALIFY rank() OVER (PARTITION BY k ORDER BY ts) = 1",
        "SELECT * FROM t QUALIFY row_number() OVER (ORDER BY ts) = 1",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) > 1",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) = 1 OR k = 2",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) <= 1000000",
    ] {
        let plan = ctx.sql(sql).await.unwrap().into_optimized_plan().unwrap().to_string();
        assert!(!plan.contains("fu_top_rows"), "{plan}");
    }
}
