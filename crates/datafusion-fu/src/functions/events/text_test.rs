//! `fu_is_text(x, text)`: `x = text`, the usual condition of a step.
//!
//! Arrow's comparison branches on each row, which is slow where the answer is hard to predict.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, MAX_INLINE_VIEW_LEN, Scalar,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF,
};

use crate::common::kernels::{strict_cast, texts};
use crate::udf::Internal;

pub(super) fn udf() -> ScalarUDF {
    Internal::udf("fu_is_text", Some(2), |_| Ok(Field::new("", DataType::Boolean, true)), run)
}

/// `condition` with this function wherever it compares a column of views with text.
pub(super) fn with_text_tests(condition: Expr, schema: &DFSchema) -> Result<Expr> {
    let replace = |part: Expr| match part {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
            if left.try_as_col().is_some()
                && left.get_type(schema).is_ok_and(|own| own == DataType::Utf8View)
                && right
                    .as_literal()
                    .is_some_and(|text| text.data_type().is_string() && !text.is_null()) =>
        {
            Ok(Transformed::yes(udf().call(vec![*left, *right])))
        }
        other => Ok(Transformed::no(other)),
    };
    condition.transform_up(replace).data()
}

fn run(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let (values, text) = (call.args[0].to_array(call.number_rows)?, call.args[1].to_array(1)?);
    let wanted =
        texts(&text)?.views().first().copied().filter(|view| *view as u32 <= MAX_INLINE_VIEW_LEN);
    Ok(Arc::new(match (values.as_string_view_opt(), wanted) {
        // A short text lies whole in its view, which is padded with zeros.
        (Some(values), Some(wanted)) => {
            let views = &values.views()[..];
            let are_equal = BooleanBuffer::collect_bool(views.len(), |row| views[row] == wanted);
            BooleanArray::new(are_equal, values.nulls().cloned())
        }
        _ => eq(
            &values,
            &Scalar::new(strict_cast(&text.slice(0, text.len().min(1)), values.data_type())?),
        )?,
    }))
}
