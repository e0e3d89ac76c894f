//! `fu_percentile_cont`, which holds every value, and interpolates between the two nearest.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;

use super::exact::{all_keys, select};
use super::key::Floats;
use crate::udf::accumulators::{AggregateSpec, Kept};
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
    start,
);

fn start(call: Call, kept: Vec<DataType>) -> Result<AggregateSpec> {
    let p = call.value(1).and_then(constant::fraction).filter(|p| (0.0..=1.0).contains(p));
    let p = p.ok_or_else(|| call.misuse(1, "be a number from 0 to 1", "another value", ""))?;
    Ok(all_keys(kept, move |kept| answer(kept, p, &call.types()[0])))
}

fn answer(kept: &Kept, p: f64, result: &DataType) -> Result<ArrayRef> {
    let mut keys = kept.columns[0].as_primitive::<Int64Type>().values().to_vec();
    let quantiles = kept.groups().map(|rows| {
        let place = p * rows.len().checked_sub(1)? as f64;
        let (keys, around) = (&mut keys[rows], [place.floor() as usize, place.ceil() as usize]);
        select(keys, 0, &around[..=around[1] - around[0]]);
        let ([low, high], weight) = (around.map(|place| Floats::value(keys[place])), place.fract());
        Some(match high - low {
            _ if weight == 0.0 || low == high => low,
            distance if distance.is_finite() => low + distance * weight,
            _ => low * (1.0 - weight) + high * weight,
        })
    });
    Ok(cast(&(Arc::new(quantiles.collect::<Float64Array>()) as ArrayRef), result)?)
}
