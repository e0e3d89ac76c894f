//! The quantile sketch against sorting.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::arrow::datatypes::{DataType, Float64Type, TimeUnit};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};

use crate::support::pools::with_ids;
use crate::support::{Setup, lines, query, sorted_rows};

const PERCENTS: [usize; 6] = [0, 1, 7, 50, 95, 100];
const PS: &str = "[0, 0.01, 0.07, 0.5, 0.95, 1]";

fn rank(count: usize, percent: usize) -> usize {
    (count * percent).div_ceil(100).max(1)
}

#[tokio::test]
async fn is_exact_up_to_2048_distinct_values() {
    let types = [
        DataType::Int64,
        DataType::UInt64,
        DataType::Decimal128(38, 5),
        DataType::Decimal256(70, 30),
        DataType::Float64,
        DataType::Duration(TimeUnit::Nanosecond),
        DataType::Dictionary(DataType::Int32.into(), DataType::Int64.into()),
    ];
    for (seed, data_type) in (0..28).zip(types.iter().cycle()) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let low = if data_type == &DataType::UInt64 { 0 } else { -(1 << 53) };
        let pool: Vec<i64> =
            (0..2048).map(|_| rng.random_range(low..1 << 53) >> rng.random_range(0..50)).collect();
        let setup = Setup { batch_size: *[50, 8192].choose(rng).unwrap(), ..Setup::random(rng) };
        // Groups that stay in the log, that get a sketch, and that get buckets.
        let mut keys = [vec![0; 3], vec![1; 500], vec![2; 9000]].concat();
        keys.shuffle(rng);
        let values: Vec<_> = keys
            .iter()
            .map(|_| pool.choose(rng).copied().filter(|_| rng.random_bool(0.95)))
            .collect();

        let expected = (0..3).map(|group| {
            let in_group = keys.iter().zip(&values).filter(|(key, _)| **key == group);
            let mut sorted: Vec<i64> = in_group.filter_map(|(_, value)| *value).collect();
            sorted.sort_unstable();
            format!(
                "{group} | {:?}",
                PERCENTS.map(|percent| sorted[rank(sorted.len(), percent) - 1])
            )
        });
        let expected: Vec<_> = expected.collect();

        let (keys, ctx): (ArrayRef, _) = (Arc::new(Int64Array::from(keys)), setup.context());
        setup.register(
            &ctx,
            "t",
            &with_ids(&[("k", &keys), ("x", &cast(&Int64Array::from(values), data_type).unwrap())]),
        );
        let table = setup.vary_stock_aggregation(&ctx, rng).await;
        let sql =
            format!("SELECT k, streaming_quantile(x, {PS})::BIGINT[] FROM {table} GROUP BY k");
        assert_eq!(sorted_rows(&ctx, &sql).await, expected, "seed {seed}: {setup:?} {data_type}");
    }
}

#[tokio::test]
async fn is_close_bounded_and_repeatable_on_many_values() {
    type Shape = fn(f64) -> f64;
    let shapes: [(Shape, DataType); 5] = [
        (|u| u * 200.0 - 100.0, DataType::Float64),
        (|u| 1e9 + u, DataType::Float64),
        (|u| if u < 0.001 { f64::INFINITY } else { -u.ln() }, DataType::Float32),
        (|u| (1.0 / (u * u + 1e-12)).floor(), DataType::Int64),
        (|u| (1.7e15 + u * 1e12).floor(), DataType::Decimal128(30, 0)),
    ];
    let rng = &mut StdRng::seed_from_u64(0);
    for (shape, data_type) in shapes {
        let mut values: Vec<f64> = (0..30_000).map(|_| shape(rng.random())).collect();
        let mut answers = Vec::new();
        for (partitions, grouping) in [(1, ""), (5, ""), (3, "GROUP BY id >= 0")] {
            values.shuffle(rng);
            let setup = Setup { partitions, batch_size: 1000, ..Setup::default() };
            let ctx = setup.context();
            setup.register(
                &ctx,
                "t",
                &with_ids(&[(
                    "x",
                    &cast(&Float64Array::from(values.clone()), &data_type).unwrap(),
                )]),
            );
            let sql = format!(
                "SELECT b['low']::DOUBLE AS low, q::DOUBLE, b['high']::DOUBLE AS high FROM (SELECT unnest(qs) AS q, unnest(bs) AS b FROM \
                 (SELECT streaming_quantile(x, {PS}) AS qs, streaming_quantile_bounds(x, {PS}) AS bs FROM t {grouping}))"
            );
            let batches = query(&ctx, &sql).await;
            answers.push(concat_batches(&batches[0].schema(), &batches).unwrap());
        }
        assert!(answers.iter().all(|answer| *answer == answers[0]), "{:?}", lines(&answers));

        if data_type == DataType::Float32 {
            values.iter_mut().for_each(|value| *value = f64::from(*value as f32));
        }
        values.sort_by(f64::total_cmp);
        for (row, percent) in PERCENTS.into_iter().enumerate() {
            let [low, answer, high] =
                [0, 1, 2].map(|c| answers[0].column(c).as_primitive::<Float64Type>().value(row));
            let index = rank(values.len(), percent) - 1;
            assert!(
                (low..=high).contains(&values[index]) && (low..=high).contains(&answer),
                "{data_type} {percent}"
            );
            let slack = if percent % 100 == 0 { 0 } else { values.len() / 200 };
            assert!(
                (values[index - slack]..=values[index + slack]).contains(&answer),
                "{data_type} {percent}"
            );
        }
    }
}

#[tokio::test]
async fn groups_whose_rows_alternate_get_the_answers_that_they_get_alone() {
    let rng = &mut StdRng::seed_from_u64(0);
    for data_type in [DataType::Float64, DataType::Int32, DataType::Decimal128(30, 2)] {
        // The groups have ranges of their own, which widen, and a few values far outside them.
        let value = |id: i32| {
            let spread = if rng.random_bool(0.01) { 1e6 } else { f64::from(id) };
            f64::from(id % 3 * 10_000) + rng.random_range(-1.0..1.0) * spread
        };
        let values = Float64Array::from_iter_values((0..30_000).map(value));
        let setup = Setup { partitions: 2, batch_size: 1000, ..Setup::default() };
        let ctx = setup.context();
        setup.register(&ctx, "t", &with_ids(&[("x", &cast(&values, &data_type).unwrap())]));
        let answers = format!("streaming_quantile(x, {PS})");
        let mut alone = Vec::new();
        for group in 0..3 {
            let sql = format!("SELECT {group}, {answers} FROM t WHERE id % 3 = {group}");
            alone.extend(lines(&query(&ctx, &sql).await));
        }
        let sql = format!("SELECT id % 3, {answers} FROM t GROUP BY 1 ORDER BY 1");
        assert_eq!(lines(&query(&ctx, &sql).await), alone, "{data_type}");
    }
}

#[tokio::test]
async fn a_growing_window_ends_on_the_aggregate() {
    let (ctx, x) = (Setup::default().context(), "sin(value) * value");
    let window = format!(
        "SELECT streaming_median({x}) OVER (ORDER BY value) FROM range(6000) ORDER BY value DESC LIMIT 1"
    );
    assert_eq!(
        sorted_rows(&ctx, &window).await,
        sorted_rows(&ctx, &format!("SELECT streaming_median({x}) FROM range(6000)")).await
    );
}
