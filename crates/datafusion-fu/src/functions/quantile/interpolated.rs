//! `fu_percentile_cont`, which holds every value, and interpolates between the two nearest.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;

use super::exact::{all_keys, present_keys, select};
use super::rolling::Rolling;
use crate::common::quantiles::key::Floats;
use crate::udf::accumulators::Kept;
use crate::udf::{Aggregate, Call, Constant, FunctionSpec, Row, Types, constant};

pub(crate) static INTERPOLATED: Aggregate = Aggregate::new(
    FunctionSpec {
        name: "percentile_cont",
        usage: "percentile_cont(x, 0.5)",
        parameters: &[Row("x"), Constant("p")],
        counts: 2..=2,
        doc: None,
    },
    |call| Ok(Types { result: call.types()[0].clone(), kept: vec![DataType::Int64] }),
    |call, kept| {
        let p = probability(&call)?;
        Ok(all_keys(kept, move |kept| answer(kept, p, &call.types()[0])))
    },
)
.sliding(|call| {
    let (p, result) = (probability(call)?, call.types()[0].clone());
    Ok(Rolling::boxed(present_keys, move |keys| {
        as_result([interpolated(keys.len(), p, |around| around.map(|at| keys.at(at)))], &result)
    }))
});

fn probability(call: &Call) -> Result<f64> {
    let p = call.value(1).and_then(constant::fraction).filter(|p| (0.0..=1.0).contains(p));
    p.ok_or_else(|| call.misuse(1, "be a number from 0 to 1", "another value", ""))
}

/// Of `count` keys. `keys_at` gives those at two places in their order.
pub(super) fn interpolated(
    count: usize,
    p: f64,
    keys_at: impl FnOnce([usize; 2]) -> [i64; 2],
) -> Option<f64> {
    let place = p * count.checked_sub(1)? as f64;
    let [low, high] = keys_at([place.floor() as usize, place.ceil() as usize]).map(Floats::value);
    let weight = place.fract();
    Some(match high - low {
        _ if weight == 0.0 || low == high => low,
        distance if distance.is_finite() => low + distance * weight,
        _ => low * (1.0 - weight) + high * weight,
    })
}

fn as_result(values: impl IntoIterator<Item = Option<f64>>, result: &DataType) -> Result<ArrayRef> {
    Ok(cast(&(Arc::new(Float64Array::from_iter(values)) as ArrayRef), result)?)
}

fn answer(kept: &Kept, p: f64, result: &DataType) -> Result<ArrayRef> {
    let mut keys = kept.columns[0].as_primitive::<Int64Type>().values().to_vec();
    let quantiles = kept.groups().map(|rows| {
        let keys = &mut keys[rows];
        interpolated(keys.len(), p, |around| {
            select(keys, 0, &around[..=around[1] - around[0]]);
            around.map(|place| keys[place])
        })
    });
    as_result(quantiles, result)
}
