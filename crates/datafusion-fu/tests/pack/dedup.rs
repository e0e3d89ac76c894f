//! `dedup` against a naive model, and its rewrites against DataFusion.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::prelude::SessionContext;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, pools, with_ids};
use crate::support::{Setup, explain, lines, query, sorted_rows, sorted_rows_and_spills};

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

#[tokio::test]
async fn runs_of_one_key_keep_their_best_row() {
    for seed in 0..40 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (longest, key_count) = (*[9, 30, 400].choose(rng).unwrap(), rng.random_range(2..200));
        let mut run = |_| vec![rng.random_range(0..key_count); rng.random_range(1..longest)];
        let keys = (0..).flat_map(&mut run).take(1500).collect_vec();
        let times = Ranked::random(rng, keys.len());
        let mut best = BTreeMap::new();
        for (row, key) in keys.iter().enumerate() {
            // Ties go to the least id.
            let merit = (times.ranks[row], Reverse(row));
            best.entry(key).and_modify(|best| *best = merit.max(*best)).or_insert(merit);
        }
        let expected = best.values().map(|(_, row)| row.0.to_string()).sorted().collect_vec();

        let setup = Setup { batch_size: *[200, 8192].choose(rng).unwrap(), ..Setup::random(rng) };
        let (ctx, column) = (setup.context(), Arc::new(Int64Array::from(keys.clone())) as ArrayRef);
        setup.register(&ctx, "t", &with_ids(&[("k", &column), ("ts", &times.values)]));
        let sql = "SELECT id FROM dedup(t, key => k, latest => ts)";
        assert_eq!(sorted_rows(&ctx, sql).await, expected, "seed {seed}: {setup:?}");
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
    for seed in 0..120 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let [k, o] = [(); 2].map(|()| flat(rng, 60).values);
        let table = with_ids(&[("k", &k), ("o", &o)]);
        let direction = ["", "DESC", "ASC NULLS FIRST", "DESC NULLS LAST"].choose(rng).unwrap();
        let test = TESTS.choose(rng).unwrap();
        let sql = match seed % 4 {
            1 => format!(
                "SELECT * FROM (SELECT *, rank() OVER w AS rn, dense_rank() OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY o {direction} ROWS UNBOUNDED PRECEDING)) WHERE {test}"
            ),
            0 => format!("SELECT DISTINCT ON (k) id FROM t ORDER BY k, o {direction}, id"),
            _ => format!(
                "SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY o {direction}, id ROWS UNBOUNDED PRECEDING) AS rn FROM t) WHERE {test}"
            ),
        };
        let setup = Setup::random(rng);
        let [ours, stock] = [true, false].map(|rewrites| Setup { rewrites, ..setup }.context());
        // Uncorrected, DISTINCT ON groups -0.0 with 0.0, and then prefers the rows that have -0.0.
        if seed % 4 == 0 && k.data_type().is_floating() {
            datafusion_fu::corrections::register(&ours).unwrap();
            datafusion_fu::corrections::register(&stock).unwrap();
        }
        setup.register(&ours, "t", &table);
        setup.register(&stock, "t", &table);
        assert_eq!(
            sorted_rows(&ours, &sql).await,
            sorted_rows(&stock, &sql).await,
            "seed {seed}: {sql} {}",
            table.schema()
        );
        assert!(explain(&ours, &sql).await.contains("fu_top_"), "seed {seed}: {sql}");
        assert!(!explain(&stock, &sql).await.contains("fu_top_"));
    }
}

const TESTS: [&str; 10] = [
    "rn = 1",
    "rn <= 3",
    "rn < 3",
    "rn = 2",
    "rn BETWEEN 2 AND 12",
    "rn <= 2 AND id > 20",
    "rn IN (1, 3)",
    "rn IN (2, 3, 5, NULL, 7)",
    "rn < 2.5",
    "rn = 1 OR (rn::INT <= 4 AND id > 30)",
];

/// A session with the corrections, under which plain SQL has the pack's equality.
fn corrected(setup: Setup, table: &RecordBatch) -> SessionContext {
    let ctx = setup.context();
    datafusion_fu::corrections::register(&ctx).unwrap();
    setup.register(&ctx, "t", table);
    ctx
}

/// SQL compares no maps, and the rewrites take no nested floats.
fn flat(rng: &mut StdRng, count: usize) -> Ranked {
    let mut all = std::iter::repeat_with(|| Ranked::random(rng, count));
    all.find(|column| !column.values.data_type().is_nested()).unwrap()
}

#[tokio::test]
async fn ranks_and_nth_values_are_those_of_a_naive_model() {
    for seed in 0..100 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[0, 1, 40, 150].choose(rng).unwrap();
        let ([k, o1, o2], v) = ([(); 3].map(|()| flat(rng, count)), flat(rng, count));
        let columns = [("k", &k), ("o1", &o1), ("o2", &o2), ("v", &v)];
        let table = with_ids(&columns.map(|(name, column)| (name, &column.values)));
        let (descending, nulls_first): (bool, bool) = (rng.random(), rng.random());
        let place = |rank: Option<usize>| match rank {
            Some(rank) => rank as i64 * if descending { -1 } else { 1 },
            None => {
                if nulls_first {
                    i64::MIN
                } else {
                    i64::MAX
                }
            }
        };
        let place = |row: usize| (place(o1.ranks[row]), place(o2.ranks[row]));
        let group = |row: usize| {
            let ranks = &k.ranks;
            (0..count).filter(move |other| ranks[*other] == ranks[row])
        };
        let direction = ["ASC", "DESC"][usize::from(descending)].to_owned()
            + [" NULLS LAST", " NULLS FIRST"][usize::from(nulls_first)];
        let order = format!("ORDER BY o1 {direction}, o2 {direction}");
        let setup = Setup::random(rng);
        let ctx = corrected(setup, &table);

        let (dense, n) = (rng.random(), *[1, 1, 2, 3, 11].choose(rng).unwrap());
        let ranked = (0..count).filter_map(|row| {
            let before = group(row).map(place).filter(|other| *other < place(row)).collect_vec();
            let ranks = (before.len() + 1, before.iter().unique().count() + 1);
            (if dense { ranks.1 } else { ranks.0 } <= n)
                .then(|| format!("{row} | {} | {}", ranks.0, ranks.1))
        });
        let ranks = format!(
            "SELECT id, rank() OVER w AS r, dense_rank() OVER w AS d FROM t \
             WINDOW w AS (PARTITION BY k {order} ROWS UNBOUNDED PRECEDING) QUALIFY {} <= {n}",
            if dense { "d" } else { "r" }
        );

        let ends = (0..count).filter(|row| group(*row).next() == Some(*row)).map(|row| {
            let rows = group(row).sorted_by_key(|row| (place(*row), *row)).collect_vec();
            let with_value = rows.iter().find(|row| v.ranks[**row].is_some());
            let odd = rows.iter().rfind(|row| *row % 2 == 1);
            let ends = [rows.first(), rows.last(), with_value, odd];
            let ends = ends.map(|row| row.map_or("NULL".to_owned(), usize::to_string));
            format!("{} | {}", ends.join(" | "), rows.len())
        });
        let first_values = format!(
            "SELECT first_value(id {order}, id), last_value(id {order}, id), \
             first_value(CASE WHEN v IS NOT NULL THEN id END {order}, id) IGNORE NULLS, \
             last_value(id {order}, id) FILTER (WHERE id % 2 = 1), count(*) FROM t GROUP BY k"
        );
        let nth = |rows: &[usize]| {
            let rows = rows.iter().sorted_by_key(|row| (place(**row), **row)).collect_vec();
            let odd = rows.iter().filter(|row| **row % 2 == 1).nth(n - 1);
            let picks = [rows.get(n - 1), rows.get(n), rows.iter().nth_back(n - 1), odd];
            picks.iter().map(|row| row.map_or("NULL".to_owned(), |row| row.to_string())).join(" | ")
        };
        let groups = (0..count).map(|row| group(row).collect_vec()).unique();
        let nth_values = format!(
            "SELECT array_agg(id {order}, id)[{n}], nth_value(id, {n} + 1 {order}, id), \
             array_agg(id {order}, id)[-{n}], \
             nth_value(id, {n} {order}, id) FILTER (WHERE id % 2 = 1) FROM t"
        );
        for (sql, marker, expected) in [
            (
                format!("{nth_values} GROUP BY k"),
                "fu_nth_row",
                groups.map(|rows| nth(&rows)).sorted().collect_vec(),
            ),
            (nth_values, "fu_nth_row", vec![nth(&(0..count).collect_vec())]),
            (ranks, "fu_top_peers", ranked.sorted().collect_vec()),
            (first_values, "fu_nth_row", ends.sorted().collect_vec()),
        ] {
            let schema = table.schema();
            assert_eq!(
                sorted_rows(&ctx, &sql).await,
                expected,
                "seed {seed}: {setup:?} {sql} {schema}"
            );
            assert!(count == 0 || explain(&ctx, &sql).await.contains(marker), "{sql}");
        }
    }
}

/// Each of 50 keys has 600 rows, in ascending runs of three that tie.
#[tokio::test]
async fn pruning_and_spilling_keep_the_ties() {
    let events = "SELECT value % 50 AS k, value / 150 AS ts, 'the same long prefix ' || (1000 + value / 150) AS text FROM range(30000)";
    for (function, order, n, runs) in [
        ("rank", "ts", 1, 1),
        ("rank", "text", 7, 3),
        ("dense_rank", "ts", 7, 7),
        ("dense_rank", "text", 2, 2),
    ] {
        let ctx = Setup { batch_size: 100, operators: n != 2, ..Setup::default() }.context();
        let sql = format!(
            "SELECT count(*), min(ts), max(text) FROM (SELECT * FROM ({events}) QUALIFY {function}() OVER (PARTITION BY k ORDER BY {order} DESC) <= {n})"
        );
        let expected = format!("{} | {} | the same long prefix 1199", 150 * runs, 200 - runs);
        assert_eq!(sorted_rows(&ctx, &sql).await, [expected]);
    }
    let sql = "SELECT count(*), min(ts) FROM (SELECT value % 30000 AS k, value / 60000 AS ts FROM range(120000) \
        QUALIFY rank() OVER (PARTITION BY value % 30000 ORDER BY value / 60000 DESC) = 1)";
    let (rows, spilled) = sorted_rows_and_spills(&Setup::tight(3 << 20), sql).await;
    assert_eq!((rows, spilled > 0), (vec!["60000 | 1".to_owned()], true));
}

#[tokio::test]
async fn a_wide_row_is_read_through_narrow_structs() {
    let ctx = Setup { partitions: 2, ..Setup::default() }.context();
    let columns = (0..200).map(|column| format!("value * 1000 + {column} AS c{column}")).join(", ");
    query(&ctx, &format!("CREATE TABLE t AS SELECT value % 2 AS k, {columns} FROM range(4)")).await;
    let row = |value: usize| {
        format!("{} | {}", value % 2, (0..200).map(|c| value * 1000 + c).join(" | "))
    };
    let last_values =
        (0..200).map(|column| format!("last_value(c{column} ORDER BY c7)")).join(", ");
    for sql in [
        "SELECT * FROM dedup(t, key => k, latest => c7)",
        "SELECT * FROM t QUALIFY rank() OVER (PARTITION BY k ORDER BY c7 DESC) = 1",
        &format!("SELECT k, {last_values} FROM t GROUP BY k"),
    ] {
        assert_eq!(sorted_rows(&ctx, sql).await, [row(2), row(3)]);
        // Four in each of the two plans.
        assert_eq!(explain(&ctx, sql).await.matches("fu_fields(").count(), 8, "{sql}");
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
        "SELECT * FROM t QUALIFY rank() OVER (PARTITION BY k ORDER BY 1) = 1",
        "SELECT * FROM t QUALIFY percent_rank() OVER (PARTITION BY k ORDER BY ts) <= 1",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) NOT IN (1, 2, 3, 4)",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY (SELECT ts FROM t)) = 1",
        "SELECT first_value(ts ORDER BY ts) FROM s GROUP BY k",
        "SELECT first_value(ts ORDER BY ts) FROM t GROUP BY ROLLUP (k)",
        "SELECT nth_value(ts, 1000000 ORDER BY ts) FROM t GROUP BY k",
        "SELECT * FROM t QUALIFY row_number() OVER (ORDER BY ts) = 1",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) > 1",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) = 1 OR k = 2",
        "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY k ORDER BY ts) <= 1000000",
    ] {
        let plan = ctx.sql(sql).await.unwrap().into_optimized_plan().unwrap().to_string();
        assert!(!plan.contains("fu_top_") && !plan.contains("fu_nth_row"), "{plan}");
    }
}
