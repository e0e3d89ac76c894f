//! `DISTINCT` and sliding frames against a model that looks at each group or frame on its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::{Setup, lines, query};

fn list(items: impl IntoIterator<Item = i64>) -> String {
    format!("[{}]", items.into_iter().join(", "))
}

/// Each call's arguments after `x`, and its answer for values in ascending order.
type Model = (&'static str, &'static str, fn(&[i64]) -> String);

fn or_null(value: Option<impl ToString>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

const MODELS: [Model; 8] = [
    ("streaming_median", "", |x| or_null(x.get(x.len().saturating_sub(1) / 2))),
    ("streaming_quantile", ", [0.25, 1]", |x| {
        or_null(x.last().map(|last| list([x[x.len().div_ceil(4) - 1], *last])))
    }),
    ("quantiles", ", [0.5]", |x| {
        let middle = |_| (x[(x.len() - 1) / 2] + x[x.len() / 2]) as f64 / 2.0;
        or_null(x.first().map(middle).map(|median| format!("[{median:?}]")))
    }),
    ("max_n", ", 3", |x| list(x.iter().rev().take(3).copied())),
    ("array_agg_limit", ", 2", |x| list(x.iter().take(2).copied())),
    ("count_distinct_up_to", ", 5", |x| x.iter().dedup().take(5).count().to_string()),
    ("session_count", ", 2", |x| {
        (x.windows(2).filter(|pair| pair[1] - pair[0] > 2).count() + x.len().min(1)).to_string()
    }),
    ("count_each", "", |x| {
        let counts = x.iter().dedup_with_count().map(|(count, value)| format!("{value}: {count}"));
        format!("{{{}}}", counts.format(", "))
    }),
];

fn answers(
    values: impl Iterator<Item = Option<i64>>,
    is_distinct: bool,
    used: &[&Model],
) -> String {
    let mut values = values.flatten().sorted().collect_vec();
    if is_distinct {
        values.dedup();
    }
    used.iter().map(|(_, _, model)| model(&values)).join(" | ")
}

#[tokio::test]
async fn distinct_values_and_sliding_frames_match_a_model() {
    for seed in 0..40 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (count, spread) = (*[0, 5, 60, 500].choose(&mut rng).unwrap(), rng.random_range(1..90));
        let keys = (0..count).map(|_| rng.random_range(0..2)).collect_vec();
        let values = (0..count).map(|_| rng.random_bool(0.8).then(|| rng.random_range(0..spread)));
        let values = values.collect_vec();
        let columns: [(_, ArrayRef); 3] = [
            ("i", Arc::new(Int64Array::from_iter_values(0..count as i64))),
            ("k", Arc::new(Int64Array::from(keys.clone()))),
            ("x", Arc::new(Int64Array::from(values.clone()))),
        ];
        let setup = Setup::random(&mut rng);
        let ctx = setup.context();
        setup.register(&ctx, "t", &RecordBatch::try_from_iter(columns).unwrap());
        let x = *["x", "x::SMALLINT", "arrow_cast(x, 'Dictionary(Int16, Int64)')"]
            .choose(&mut rng)
            .unwrap();
        let used = MODELS.choose_multiple(&mut rng, 3).collect_vec();
        let calls = |distinct: &str, rest: &str| {
            let call = |(name, more, _): &&Model| format!("{name}({distinct} {x}{more}) {rest}");
            used.iter().map(call).join(", ")
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        keys.iter().zip(&values).for_each(|(k, x)| groups.entry(*k).or_default().push(*x));

        let sql = format!("SELECT {} FROM t GROUP BY k ORDER BY k", calls("DISTINCT", ""));
        let expected = groups.values().map(|own| answers(own.iter().copied(), true, &used));
        assert_eq!(lines(&query(&ctx, &sql).await), expected.collect_vec(), "{seed}: {sql}");

        let sql = format!("SELECT {} FROM t", calls("DISTINCT", "FILTER (WHERE k = 1)"));
        let expected = answers(groups.get(&1).into_iter().flatten().copied(), true, &used);
        assert_eq!(lines(&query(&ctx, &sql).await), [expected], "{seed}: {sql}");

        let (from, to): (i64, i64) =
            *[(-2, 0), (-1, 3), (2, 4), (-9, -3), (-150, 10), (0, 1000)].choose(&mut rng).unwrap();
        let bound =
            |n: i64| format!("{} {}", n.abs(), if n < 0 { "PRECEDING" } else { "FOLLOWING" });
        let over = format!(
            "OVER (PARTITION BY k ORDER BY i ROWS BETWEEN {} AND {})",
            bound(from),
            bound(to)
        );
        let is_distinct = rng.random_bool(0.3);
        let calls = calls(if is_distinct { "DISTINCT" } else { "" }, &over);
        let sql = format!("SELECT {calls} FROM t ORDER BY k, i");
        let expected = groups.values().flat_map(|own| {
            (0..own.len() as i64).map(|row| {
                let frame = (row + from..=row + to)
                    .filter_map(|at| own.get(at.try_into().ok()?..)?.first());
                answers(frame.copied(), is_distinct, &used)
            })
        });
        assert_eq!(lines(&query(&ctx, &sql).await), expected.collect_vec(), "{seed}: {sql}");
    }
}

#[tokio::test]
async fn a_rolling_median_is_exact_past_the_sketchs_buckets() {
    let value = |row: i64| row * 7919 % 10_007;
    let sql = "SELECT streaming_median(value * 7919 % 10007)
        OVER (ORDER BY value ROWS BETWEEN 4999 PRECEDING AND CURRENT ROW) FROM range(12000) ORDER BY value";
    let got = lines(&query(&Setup::default().context(), sql).await);
    for row in (0..12_000_i64).step_by(97) {
        let frame = ((row - 4999).max(0)..=row).map(value).sorted().collect_vec();
        assert_eq!(got[row as usize], frame[(frame.len() - 1) / 2].to_string(), "{row}");
    }
}
