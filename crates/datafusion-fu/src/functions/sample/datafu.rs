//! `datafu_sample_by_key`, which keeps the very keys that DataFu's `SampleByKey` keeps.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_empty_array};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::Result;
use sha1::{Digest, Sha1};

use super::function::rate;
use crate::common::kernels::{longs, texts, unpacked};
use crate::udf::{Call, Constant, Doc, FunctionSpec, Row, Scalar};

pub(super) static SAMPLE_BY_KEY: Scalar = Scalar::new(
    FunctionSpec {
        name: "datafu_sample_by_key",
        usage: "datafu_sample_by_key((region, id), 0.05, 'salt')",
        parameters: &[Row("key"), Constant("rate"), Constant("salt")],
        counts: 3..=3,
        doc: Some(Doc {
            syntax: "datafu_sample_by_key(key, rate, salt)",
            description: "True for exactly the keys that DataFu's `SampleByKey` keeps; use it to \
                carry on an existing sample, and `sample_by_key` for a new one. Several keys go in \
                parentheses. Give each the type it had in Pig, since an `INT` and a `BIGINT` can \
                hash differently: text, bytes, a boolean, a signed integer or a float. A NULL in \
                the key gives NULL.",
            example: "SELECT datafu_sample_by_key('k', 0.23, 'edge') AS kept",
            result: "kept\ntrue",
        }),
    },
    |call| hashes(call, &new_empty_array(&call.types()[0]), true).map(|_| DataType::Boolean),
    run,
);

fn run(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (rate, salt) = (rate(call, 1)?, of_text(call.text(2)?.unwrap_or_default()));
    let key = unpacked(&arguments[0])?;
    let keeps = |hash: i32| {
        let digest = Sha1::digest([salt.to_be_bytes(), hash.to_be_bytes()].as_flattened());
        let first = i32::from_be_bytes(std::array::from_fn(|index| digest[index]));
        (f64::from(first) / f64::from(i32::MAX) + 1.0) / 2.0 <= rate
    };
    let kept: BooleanBuffer = hashes(call, &key, true)?.into_iter().map(keeps).collect();
    let parts = key.as_struct_opt().map_or(&[][..], |keys| keys.columns());
    let nulls = parts.iter().fold(key.logical_nulls(), |nulls, part| {
        NullBuffer::union(nulls.as_ref(), part.logical_nulls().as_ref())
    });
    Ok(Arc::new(BooleanArray::new(kept, nulls)))
}

fn combined(hash: i32, next: i32) -> i32 {
    hash.wrapping_mul(31).wrapping_add(next)
}

fn of_text(text: &str) -> i32 {
    text.encode_utf16().map(i32::from).fold(0, combined)
}

fn of_long(long: i64) -> i32 {
    (long ^ (long >> 32)) as i32
}

/// Java's `hashCode`. The outermost struct is the list of keys, and one within it is a Pig tuple.
fn hashes(call: &Call, key: &ArrayRef, is_outermost: bool) -> Result<Vec<i32>> {
    use DataType::*;
    let key = unpacked(key)?;
    // Java has one NaN.
    let double = |x: &f64| if x.is_nan() { 0x7ff8 << 48 } else { x.to_bits().cast_signed() };
    let float = |x: &f32| if x.is_nan() { 0x7fc0 << 16 } else { x.to_bits().cast_signed() };
    Ok(match key.data_type() {
        Null => vec![0; key.len()],
        Boolean => key.as_boolean().values().iter().map(|x| if x { 1231 } else { 1237 }).collect(),
        Int8 | Int16 | Int32 => longs(&key)?.values().iter().map(|x| *x as i32).collect(),
        Int64 => longs(&key)?.values().iter().copied().map(of_long).collect(),
        Float32 => key.as_primitive::<Float32Type>().values().iter().map(float).collect(),
        Float64 => {
            key.as_primitive::<Float64Type>().values().iter().map(double).map(of_long).collect()
        }
        text if text.is_string() => {
            texts(&key)?.iter().map(|x| of_text(x.unwrap_or_default())).collect()
        }
        bytes if bytes.is_binary() => {
            let of_bytes =
                |x: &[u8]| x.iter().map(|byte| i32::from(byte.cast_signed())).fold(1, combined);
            cast(&key, &LargeBinary)?
                .as_binary::<i64>()
                .iter()
                .map(|x| of_bytes(x.unwrap_or_default()))
                .collect()
        }
        Struct(_) => {
            let mut all = vec![if is_outermost { 0 } else { 17 }; key.len()];
            for field in key.as_struct().columns() {
                let nulls = field.logical_nulls();
                for (row, hash) in hashes(call, field, false)?.into_iter().enumerate() {
                    if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                        all[row] = combined(all[row], hash);
                    }
                }
            }
            all
        }
        other => {
            let rule = "be text, bytes, a boolean, a signed integer or a float";
            return Err(call.misuse(0, rule, other, "cast it to the type that it had in Pig"));
        }
    })
}
