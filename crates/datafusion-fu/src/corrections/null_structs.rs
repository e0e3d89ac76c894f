//! `get_field` does not look at whether the struct is NULL, and `nullif` and `CASE` leave the fields
//! of a struct that they make NULL. <https://github.com/apache/datafusion/issues/25120>

use datafusion::arrow::array::{Array, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, ScalarUDF};

use super::walk::{Changed, Context, is_call};
use crate::udf::Internal;

pub(super) fn with_null_fields(expr: Expr, context: &Context) -> Changed {
    let makes_nulls = matches!(expr, Expr::Case(_)) || is_call(&expr, "nullif");
    Ok(match makes_nulls && matches!(context.type_of(&expr), DataType::Struct(_)) {
        true => Transformed::yes(udf().call(vec![expr])),
        false => Transformed::no(expr),
    })
}

/// `fu_null_fields(s)` is `s`, in which every field of a NULL is NULL.
pub(super) fn udf() -> ScalarUDF {
    Internal::udf(
        "fu_null_fields",
        Some(1),
        |call| Ok(Field::clone(&call.arg_fields[0])),
        |call| {
            let records = call.args[0].to_array(call.number_rows)?;
            let Some(nulls) = records.nulls().cloned() else { return Ok(records) };
            Ok(take(
                &records,
                &UInt32Array::new((0..records.len() as u32).collect(), Some(nulls)),
                None,
            )?)
        },
    )
}
