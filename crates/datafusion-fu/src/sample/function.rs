//! `sample_by_key` as a scalar function.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::sampler::Sampler;
use crate::constant::{self, describe};

pub(super) const NAME: &str = "sample_by_key";
const EXAMPLE: &str = "sample_by_key(user_id, 0.01, 'trial')";
/// The arguments after the key.
const CONSTANTS: [&str; 2] = ["rate", "salt"];

pub(super) fn udf() -> Arc<ScalarUDF> {
    static UDF: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
        Arc::new(SampleByKey(Signature::variadic_any(Volatility::Immutable)).into())
    });
    Arc::clone(&UDF)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SampleByKey(Signature);

impl ScalarUDFImpl for SampleByKey {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        check_count(call.arg_fields.len())?;
        check_known(call.scalar_arguments)?;
        Ok(Field::new(NAME, DataType::Boolean, false).into())
    }

    // By now constant expressions have their values.
    fn simplify(&self, arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        for (name, argument) in CONSTANTS.iter().zip(arguments.iter().skip(1)) {
            constant::logical(NAME, name, argument, EXAMPLE)?;
        }
        check_known(&arguments.iter().map(Expr::as_literal).collect::<Vec<_>>())?;
        Ok(ExprSimplifyResult::Original(arguments))
    }

    // These two keep the optimizer from moving a repeated `$1 / 100` into a column.
    fn short_circuits(&self) -> bool {
        true
    }

    fn conditional_arguments<'a>(&self, all: &'a [Expr]) -> Option<(Vec<&'a Expr>, Vec<&'a Expr>)> {
        all.split_first().map(|(key, constants)| (vec![key], constants.iter().collect()))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        check_count(call.args.len())?;
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(Arc::new(BooleanArray::new_null(0))));
        }
        let rate = rate(&one_value("rate", &call.args[1])?)?;
        let salt_value = call.args.get(2).map(|salt| one_value("salt", salt)).transpose()?;
        let sampler = Sampler::new(rate, salt_value.as_ref().map_or(Ok(""), salt)?);
        Ok(match &call.args[0] {
            ColumnarValue::Array(keys) => {
                ColumnarValue::Array(Arc::new(BooleanArray::new(sampler.keeps(keys)?, None)))
            }
            ColumnarValue::Scalar(key) => {
                ColumnarValue::Scalar(sampler.keeps(&key.to_array()?)?.value(0).into())
            }
        })
    }
}

fn check_count(arguments: usize) -> Result<()> {
    if !(2..=3).contains(&arguments) {
        return plan_err!(
            "{NAME}: takes a key, a rate and an optional salt, got {arguments} argument(s); put \
             several key columns in parentheses, as in sample_by_key((region, id), 0.01)"
        );
    }
    Ok(())
}

/// Checks those arguments whose values are known.
fn check_known(arguments: &[Option<&ScalarValue>]) -> Result<()> {
    arguments.get(1).copied().flatten().map(rate).transpose()?;
    arguments.get(2).copied().flatten().map(salt).transpose()?;
    Ok(())
}

/// The value of a constant, which arrives as a whole array when called through the FFI.
fn one_value(name: &str, argument: &ColumnarValue) -> Result<ScalarValue> {
    let array = match argument {
        ColumnarValue::Scalar(value) => return Ok(value.clone()),
        ColumnarValue::Array(array) => array,
    };
    let others = array.len() - 1;
    if array.slice(0, others).to_data() != array.slice(1, others).to_data() {
        return exec_err!(
            "{NAME}: {name} must be a constant, got several values; write a value, as in {EXAMPLE}"
        );
    }
    ScalarValue::try_from_array(array, 0)
}

fn rate(value: &ScalarValue) -> Result<f64> {
    match constant::fraction(value) {
        Some(rate @ 0.0..=1.0) => Ok(rate),
        _ => plan_err!(
            "{NAME}: rate must be a number from 0 to 1, got {}; write 0.05 for 5%",
            describe(value)
        ),
    }
}

fn salt(value: &ScalarValue) -> Result<&str> {
    match value.try_as_str() {
        Some(Some(salt)) => Ok(salt),
        _ => plan_err!(
            "{NAME}: salt must be text, got {}; write it in quotes, as in {EXAMPLE}",
            describe(value)
        ),
    }
}
