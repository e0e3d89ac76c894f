//! `check(label, test)`, which names a test for `enrich` and is just that test anywhere else.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};
use itertools::Itertools;

use crate::common::types::decoded;
use crate::udf::constant;

const EXAMPLE: &str = "check('active account', a.active)";

pub(super) fn udf() -> Arc<ScalarUDF> {
    static UDF: LazyLock<Arc<ScalarUDF>> =
        LazyLock::new(|| Arc::new(Check(Signature::user_defined(Volatility::Immutable)).into()));
    Arc::clone(&UDF)
}

/// `test`, which [`DataFrameExt::enrich`](crate::DataFrameExt::enrich) reports as `label`.
pub fn check(label: impl Into<String>, test: Expr) -> Expr {
    udf().call(vec![lit(label.into()), test])
}

/// `expr` without its calls of `check`, and the labels of the outermost ones.
pub(super) fn unlabelled(expr: Expr) -> Result<(Expr, Vec<String>)> {
    let mut labels = Vec::new();
    let strip = |part: Expr| match part {
        Expr::ScalarFunction(mut call) if call.func == udf() && call.args.len() == 2 => {
            labels.push(label_text(&call.args[0])?);
            Ok(Transformed::yes(unlabelled(call.args.swap_remove(1))?.0))
        }
        Expr::Alias(alias) => {
            let (test, inner) = unlabelled(*alias.expr)?;
            labels.extend(inner);
            Ok(Transformed::yes(test))
        }
        other => Ok(Transformed::no(other)),
    };
    let expr = expr.transform_down(strip).data()?;
    Ok((expr, labels))
}

fn label_text(label: &Expr) -> Result<String> {
    let value = constant::logical("check", "label", label, EXAMPLE)?;
    match value.as_ref().and_then(|value| value.try_as_str()?) {
        Some(text) => Ok(text.to_owned()),
        None => plan_err!(
            "check: label must be text that is known at planning, got {}; write {EXAMPLE}",
            value.as_ref().map_or(label.to_string(), constant::describe)
        ),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Check(Signature);

impl ScalarUDFImpl for Check {
    fn name(&self) -> &str {
        "check"
    }

    fn documentation(&self) -> Option<&Documentation> {
        static SHOWN: LazyLock<Documentation> =
            LazyLock::new(|| super::docs::CHECK.documentation());
        Some(&SHOWN)
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        match types {
            [label, test]
                if (label.is_string() || label.is_null())
                    && matches!(decoded(test), DataType::Boolean | DataType::Null) =>
            {
                Ok(vec![label.clone(), DataType::Boolean])
            }
            _ => plan_err!(
                "check: takes a text label and a BOOLEAN test, got ({}); write {EXAMPLE}",
                types.iter().join(", ")
            ),
        }
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("check has return_field_from_args")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let nullable = call.arg_fields.last().is_none_or(|test| test.is_nullable());
        Ok(Arc::new(Field::new("check", DataType::Boolean, nullable)))
    }

    fn simplify(&self, mut args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        label_text(&args[0])?;
        Ok(ExprSimplifyResult::Simplified(args.swap_remove(1)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(1))
    }
}
