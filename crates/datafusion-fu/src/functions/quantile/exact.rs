//! `quantiles`, which holds every value.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::Accumulator;
use itertools::Itertools;

use super::ps;
use super::rolling::Rolling;
use crate::common::kernels::{doubles, list_type, lists_with};
use crate::common::probability::Probability;
use crate::common::quantiles::key::Floats;
use crate::udf::accumulators::{AggregateSpec, AllRows, Kept, Rows};
use crate::udf::{Aggregate, Call, Constant, Doc, FunctionSpec, Row, Types};

const MAX_POINTS: usize = 1_000_001;

pub(super) static QUANTILES: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "quantiles",
        usage: "quantiles(x, [0.5, 0.99])",
        parameters: &[Row("x"), Constant("p")],
        counts: 2..=2,
        doc: Some(Doc {
            syntax: "quantiles(x, [p, ...])\nquantiles(x, n)",
            description: "Gives exact quantiles of numbers, as a list of doubles. Each is the value \
                at rank `ceil(N * p)`, or its mean with the next where `N * p` is whole (estimator \
                R-2; DataFusion's `percentile_cont` is R-7). A whole `n` above 1 asks for `n` evenly spaced \
                points from the least to the greatest, so 5 means quartiles. NULLs are skipped, and \
                no values give NULL. It holds every value; `streaming_quantile` does not.",
            example: "SELECT quantiles(value, 5) AS quartiles FROM range(1, 11)",
            result: "quartiles\n[1.0, 3.0, 5.5, 8.0, 10.0]",
        }),
    },
    |call| {
        call.expect_number(0)?;
        Ok(Types { result: list_type(DataType::Float64), kept: vec![DataType::Int64] })
    },
    |call, kept| {
        let ps = probabilities(&call)?;
        Ok(all_keys(kept, move |kept| answer(&call, kept, &ps)))
    },
)
.sliding(frame);

fn frame(call: &Call) -> Result<Box<dyn Accumulator>> {
    let ps = probabilities(call)?;
    Ok(Rolling::boxed(present_keys, move |keys| {
        let count = keys.len() as u64;
        let value = |rank: u64| Floats::value(keys.at(rank as usize - 1));
        let quantile = |p: &Probability| value(p.rank(count)).midpoint(value(p.rank_above(count)));
        let all = Float64Array::from_iter_values(ps.iter().filter(|_| count > 0).map(quantile));
        lists_with([all.len()], Arc::new(all), Some(vec![count > 0].into()))
    }))
}

/// The keys of the values that are not NULL.
pub(super) fn present_keys(values: &ArrayRef) -> Result<Vec<i64>> {
    Ok(doubles(values)?.iter().flatten().map(Floats::key).collect())
}

fn probabilities(call: &Call) -> Result<Vec<Probability>> {
    Ok(match call.count(1) {
        Ok(Some(points @ 2..=MAX_POINTS)) => {
            (0..points as u64).map(|point| Probability::ratio(point, points as u64 - 1)).collect()
        }
        Ok(Some(points @ 2..)) => {
            return Err(call.misuse(
                1,
                &format!("ask for at most {MAX_POINTS} points"),
                points,
                "",
            ));
        }
        _ => ps::of(call)?,
    })
}

/// Keeps each value that is not NULL, as a key that sorts as it does.
pub(super) fn all_keys(
    kept: Vec<DataType>,
    answer: impl Fn(&Kept) -> Result<ArrayRef> + Send + Sync + 'static,
) -> AggregateSpec {
    let prepare = |arguments: &[ArrayRef]| {
        let keys = doubles(&arguments[0])?.unary::<_, Int64Type>(Floats::key);
        let nulls = keys.nulls().cloned();
        Rows::without(vec![Arc::new(keys)], nulls)
    };
    let buffer = AllRows::new(kept, 2 * size_of::<i64>());
    AggregateSpec::new(prepare, buffer, answer)
}

fn answer(call: &Call, kept: &Kept, ps: &[Probability]) -> Result<ArrayRef> {
    let lengths = kept.groups().map(|rows| if rows.is_empty() { 0 } else { ps.len() });
    call.check_items(lengths.clone().sum(), "ask for fewer quantiles")?;
    let mut keys = kept.columns[0].as_primitive::<Int64Type>().values().to_vec();
    let (mut quantiles, mut places) = (Vec::new(), Vec::new());
    for rows in kept.groups().filter(|rows| !rows.is_empty()) {
        let (keys, count) = (&mut keys[rows.clone()], rows.len() as u64);
        let pairs =
            ps.iter().map(|p| [p.rank(count), p.rank_above(count)].map(|rank| rank as usize - 1));
        places.clear();
        places.extend(pairs.clone().flatten());
        places.sort_unstable();
        places.dedup();
        select(keys, 0, &places);
        quantiles.extend(
            pairs.map(|[low, high]| Floats::value(keys[low]).midpoint(Floats::value(keys[high]))),
        );
    }
    let nulls = kept.groups().map(|rows| !rows.is_empty()).collect_vec();
    lists_with(lengths, Arc::new(Float64Array::from(quantiles)), Some(nulls.into()))
}

/// Puts the right key at each of the ascending `places`. `keys` begins at the place `start`.
pub(super) fn select(keys: &mut [i64], start: usize, places: &[usize]) {
    let middle = places.len() / 2;
    if let Some(place) = places.get(middle) {
        let (lower, _, higher) = keys.select_nth_unstable(place - start);
        select(lower, start, &places[..middle]);
        select(higher, place + 1, &places[middle + 1..]);
    }
}
