//! `wilson_interval`, the confidence interval of a share.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Float64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::{Itertools, izip};
use statrs::function::erf::erfc_inv;

use crate::common::kernels::{doubles, record_of, record_type};
use crate::udf::{Call, Doc, FunctionSpec, Row, Scalar};

pub(super) static WILSON_INTERVAL: Scalar = Scalar::new(
    FunctionSpec {
        name: "wilson_interval",
        usage: "wilson_interval(clicks, views, 0.05)",
        parameters: &[Row("successes"), Row("trials"), Row("alpha")],
        counts: 3..=3,
        doc: Some(Doc {
            syntax: "wilson_interval(successes, trials, alpha)",
            description: "Gives `{lower, upper}`, Wilson's two-sided interval for the share of \
                successes at confidence `1 - alpha`. As in DataFu, exactly one success makes \
                `lower` `-ln(1 - alpha) / trials`, one failure does the like for `upper`, and no \
                trials give `{0, 0}`.",
            example: "SELECT round(wilson_interval(500, 1000, 0.05)['lower'], 4) AS lower",
            result: "lower\n0.4691",
        }),
    },
    |call| {
        (0..3).try_for_each(|index| call.expect_number(index))?;
        Ok(record_type([("lower", DataType::Float64), ("upper", DataType::Float64)]))
    },
    run,
);

fn run(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let numbers: Vec<_> = arguments.iter().map(doubles).try_collect()?;
    let (mut lowers, mut uppers) = (Vec::new(), Vec::new());
    let mut last = (f64::NAN, f64::NAN);
    for row in izip!(&numbers[0], &numbers[1], &numbers[2]) {
        let (mut lower, mut upper) = (0.0, 0.0);
        if let (Some(successes), Some(trials), Some(alpha)) = row {
            check(call, successes, trials, alpha)?;
            if alpha != last.0 {
                last = (alpha, std::f64::consts::SQRT_2 * erfc_inv(alpha));
            }
            if trials > 0.0 {
                (lower, upper) = (
                    lower_end(successes, trials, last),
                    1.0 - lower_end(trials - successes, trials, last),
                );
            }
        }
        lowers.push(lower);
        uppers.push(upper);
    }
    let nulls =
        numbers.iter().fold(None, |nulls, of| NullBuffer::union(nulls.as_ref(), of.nulls()));
    let column = |values: Vec<f64>| Arc::new(Float64Array::new(values.into(), nulls.clone())) as _;
    record_of([("lower", column(lowers)), ("upper", column(uppers))], nulls.clone())
}

fn check(call: &Call, successes: f64, trials: f64, alpha: f64) -> Result<()> {
    if !(0.0..f64::INFINITY).contains(&trials) {
        Err(call.bad_row(1, "be finite and at least 0", trials, ""))
    } else if !(0.0..=trials).contains(&successes) {
        Err(call.bad_row(0, &format!("be from 0 to the {trials} trials"), successes, ""))
    } else if !(alpha > 0.0 && alpha < 1.0) {
        Err(call.bad_row(2, "lie between 0 and 1", alpha, "write 0.05 for 95% confidence"))
    } else {
        Ok(())
    }
}

fn lower_end(successes: f64, trials: f64, (alpha, z): (f64, f64)) -> f64 {
    if successes == 0.0 {
        return 0.0;
    }
    if successes == 1.0 {
        // A huge `alpha` would take it past the share itself.
        return (-(-alpha).ln_1p()).min(1.0) / trials;
    }
    let spread = z * (z * z + 4.0 * successes * (1.0 - successes / trials)).sqrt();
    ((2.0 * successes + z * z - spread) / (2.0 * (trials + z * z))).max(0.0)
}
