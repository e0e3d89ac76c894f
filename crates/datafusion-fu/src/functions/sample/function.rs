//! `sample_by_key` as a scalar function.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::sampler::Sampler;
use crate::udf::{Call, Constant, Doc, FunctionSpec, Row, Scalar};

pub(super) static SAMPLE_BY_KEY: Scalar = Scalar::new(
    FunctionSpec {
        name: "sample_by_key",
        usage: "sample_by_key((region, id), 0.05, 'trial')",
        parameters: &[Row("key"), Constant("rate"), Constant("salt")],
        counts: 2..=3,
        doc: Some(Doc {
            syntax: "sample_by_key(key, rate)\nsample_by_key(key, rate, salt)",
            description: "True for the share `rate` of all keys, so that a filter keeps all or none of \
                a key's rows, in every table alike. `key` has any type; several columns go in \
                parentheses. `rate` is a constant from 0 to 1, and a smaller sample lies within a \
                larger one. `salt` is constant text, by default `''`; each salt gives an independent \
                sample. NULL is a key like any other, so the result is never NULL.",
            example: "SELECT id FROM (VALUES (1), (2), (3), (4), (5), (6)) t(id) \
                WHERE sample_by_key(id, 0.5) ORDER BY id",
            result: "id\n1\n3\n5",
        }),
    },
    |_| Ok(DataType::Boolean),
    run,
)
.never_null();

fn run(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let sampler = Sampler::new(rate(call, 1)?, call.text(2)?.unwrap_or_default());
    Ok(Arc::new(BooleanArray::new(sampler.keeps(&arguments[0])?, None)))
}

pub(super) fn rate(call: &Call, index: usize) -> Result<f64> {
    let rate = call.number(index, "be a number from 0 to 1", |rate| (0.0..=1.0).contains(&rate))?;
    Ok(rate.unwrap_or_default())
}
