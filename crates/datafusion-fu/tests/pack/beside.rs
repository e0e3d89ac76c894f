//! Our operators with DataFusion's functions beside ours, against a naive model.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::pools::{Ranked, with_ids};
use crate::support::{Setup, query, sorted_rows, sorted_rows_and_spills};

fn numbers(rng: &mut StdRng, count: usize, below: i64) -> (Vec<Option<i64>>, ArrayRef) {
    let mut number = || rng.random_bool(0.85).then(|| rng.random_range(0..below));
    let values = (0..count).map(|_| number()).collect_vec();
    (values.clone(), Arc::new(Int64Array::from(values)))
}

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

#[tokio::test]
async fn window_functions_beside_sessionize() {
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[0, 1, 30, 150].choose(rng).unwrap();
        let [(k, keys), (ts, times), (v, values)] =
            [6, 40, 9].map(|below| numbers(rng, count, below));
        let (nulls_first, offset) = (rng.random(), rng.random_range(-2..4_i8) as isize);
        let mut expected = Vec::new();
        for key in k.iter().unique() {
            let place = |row: &usize| (ts[*row].is_none() != nulls_first, ts[*row], count - row);
            let rows = k.iter().positions(|other| other == key).sorted_by_key(place).collect_vec();
            for (at, row) in rows.iter().enumerate() {
                let so_far = || rows[..=at].iter();
                let session = |gap| {
                    let times = so_far().filter_map(|row| ts[*row]).tuple_windows();
                    cell(ts[*row].map(|_| 1 + times.filter(|(a, b)| b - a > gap).count()))
                };
                let shifted =
                    |by| at.checked_add_signed(by).and_then(|at| rows.get(at)).map(|row| v[*row]);
                let cells = [
                    row.to_string(),
                    cell(shifted(-offset).flatten()),
                    session(2),
                    cell(shifted(offset).unwrap_or(Some(-1))),
                    cell(rows[..at].iter().rev().find_map(|row| v[*row])),
                    (at + 1).to_string(),
                    cell(so_far().filter_map(|row| v[*row]).sum1::<i64>()),
                    session(5),
                ];
                expected.push(cells.join(" | "));
            }
        }
        expected.sort();

        let setup = Setup { operators: true, ..Setup::random(rng) };
        let ctx = setup.context();
        setup.register(&ctx, "t", &with_ids(&[("k", &keys), ("ts", &times), ("v", &values)]));
        query(&ctx, "SET fu.allow_fallback = false").await;
        // The words of the last cannot tell the times apart.
        let time = [
            "ts",
            "ts::DECIMAL(38, 20)",
            "ts::DECIMAL(30, 0) + '1000000000000000000000'::DECIMAL(30, 0)",
        ];
        let (key, time) =
            (["k", "k::DOUBLE", "k::TEXT"].choose(rng).unwrap(), time.choose(rng).unwrap());
        let sql = format!(
            "SELECT id, lag(v, {offset}) OVER w, sessionize(ts, 2) OVER w, lead(v, {offset}, -1) OVER w, \
             lag(v) IGNORE NULLS OVER w AS known, row_number() OVER w, sum(v) OVER w, sessionize(ts, 5) OVER w \
             FROM (SELECT id, {key} AS k, {time} AS ts, v FROM t) \
             WINDOW w AS (PARTITION BY k ORDER BY ts NULLS {}, id DESC ROWS UNBOUNDED PRECEDING)",
            if nulls_first { "FIRST" } else { "LAST" }
        );
        assert_eq!(sorted_rows(&ctx, &sql).await, expected, "seed {seed}: {setup:?} {sql}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_that_is_too_large_to_load_still_has_its_lag() {
    let sql = "SELECT max(s), sum(ts - previous) FROM (SELECT ts, sessionize(ts, 1) OVER w AS s, lag(ts) OVER w AS previous \
        FROM (SELECT value % 1 AS k, value + value / 1000 AS ts FROM range(60000)) WINDOW w AS (PARTITION BY k ORDER BY ts))";
    let (rows, spilled) = sorted_rows_and_spills(&Setup::tight(1 << 20), sql).await;
    assert_eq!((rows, spilled > 0), (vec![format!("60 | {}", 59_999 + 59)], true));
}

#[tokio::test]
async fn distinct_and_ordered_aggregates_beside_ours_and_alone() {
    for seed in 0..100 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let count = *[0, 1, 30, 150].choose(rng).unwrap();
        let [(k, keys), (o, order), (v, values)] =
            [8, 20, 9].map(|below| numbers(rng, count, below));
        let mut any = std::iter::repeat_with(|| Ranked::random(rng, count));
        // SQL's DISTINCT takes a map's entries in their order.
        let x = any.find(|x| !x.values.data_type().to_string().contains("Map")).unwrap();
        let of_key = |key| {
            let rows = k.iter().positions(|other| other == key);
            let rows = rows.sorted_by_key(|row| (o[*row].is_none(), o[*row], *row)).collect_vec();
            let known = || rows.iter().filter_map(|row| v[*row]);
            let odd = rows.iter().rev().filter(|row| *row % 2 == 1).join("-");
            let cells = [
                known().unique().count().min(3).to_string(),
                rows.iter().filter_map(|row| x.ranks[*row]).unique().count().to_string(),
                cell(known().unique().sum1::<i64>()),
                format!("[{}]", rows.iter().map(|row| cell(v[*row])).join(", ")),
                cell(Some(odd).filter(|odd| !odd.is_empty())),
                cell(known().next().map(|_| known().unique().sorted().rev().join(""))),
                format!("[{}]", rows[0]),
                cell(rows.last().map(|row| format!("[{row}]"))),
            ];
            cells.join(" | ")
        };
        let expected = k.iter().unique().map(of_key).sorted().collect_vec();

        let setup = Setup { operators: true, rewrites: false, ..Setup::random(rng) };
        let ctx = setup.context();
        datafusion_fu::corrections::register(&ctx).unwrap();
        let table = with_ids(&[("k", &keys), ("o", &order), ("v", &values), ("x", &x.values)]);
        setup.register(&ctx, "t", &table);
        query(&ctx, "SET fu.allow_fallback = false").await;
        // Apart, since DataFusion refuses orders that conflict.
        let each = [
            "count_distinct_up_to(v, 3) AS a, count(DISTINCT x) AS b, sum(DISTINCT v) AS c, \
             array_agg(v ORDER BY o, id) AS d, \
             string_agg(id::TEXT, '-' ORDER BY o DESC, id DESC) FILTER (WHERE id % 2 = 1) AS e, \
             first_value([id] ORDER BY o, id) AS g, last_value([id] ORDER BY o, id) AS h",
            "streaming_median(v) AS m, string_agg(DISTINCT text, '' ORDER BY text DESC) AS f",
        ];
        let [left, right] = each.map(|calls| {
            format!("(SELECT coalesce(k, -1) AS k, {calls} FROM (SELECT *, v::TEXT AS text FROM t) GROUP BY 1)")
        });
        // The filter keeps `m` from being pruned.
        let mut sql = format!(
            "SELECT a, b, c, d, e, f, g, h FROM {left} l JOIN {right} r USING (k) WHERE coalesce(m, 0) >= 0"
        );
        if rng.random() {
            query(&ctx, "SET fu.rewrite_aggregates = true").await;
            sql = sql.replace("count_distinct_up_to(v, 3)", "least(count(DISTINCT v), 3)");
            sql = sql.replace("streaming_median(v)", "count(*)");
        }
        let plan = sorted_rows(&ctx, &format!("EXPLAIN {sql}")).await.concat();
        assert_eq!(plan.matches("FuAggregateExec").count(), 2, "seed {seed}: {plan}");
        assert_eq!(
            sorted_rows(&ctx, &sql).await,
            expected,
            "seed {seed}: {setup:?} {}",
            table.schema()
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn distinct_and_ordered_aggregates_spill() {
    let sql = "SELECT sum(a), sum(b), sum(c[1]), sum(d[1]) FROM (SELECT count_distinct_up_to(n, 2) AS a, \
        count(DISTINCT (n % 3)::TEXT) AS b, array_agg(n ORDER BY n DESC) AS c, first_value([n] ORDER BY n DESC) AS d \
        FROM (SELECT value % 8000 AS k, value / 8000 AS n FROM range(40000)) GROUP BY k)";
    let ctx = Setup::tight(6 << 20);
    query(&ctx, "SET fu.rewrite_dedup = false").await;
    let (rows, spilled) = sorted_rows_and_spills(&ctx, sql).await;
    assert_eq!((rows, spilled > 0), (vec!["16000 | 24000 | 32000 | 32000".to_owned()], true));
}
