//! `fu_canonical(x)`: lets DataFusion's grouping and sorting follow the pack's equality.

use datafusion::arrow::datatypes::Field;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, ScalarUDF};

use super::Internal;
use crate::common::canonical::{canonical, canonical_type, needs_rewriting};

pub(crate) fn udf() -> ScalarUDF {
    Internal::udf(
        "fu_canonical",
        Some(1),
        |call| Ok(Field::new("", canonical_type(call.arg_fields[0].data_type()), true)),
        |call| canonical(&call.args[0].to_array(call.number_rows)?),
    )
}

/// `expr` in canonical form, or `expr` itself where its type has only one form.
pub(crate) fn canonical_expr(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(match needs_rewriting(&expr.get_type(schema)?) {
        true => udf().call(vec![expr]),
        false => expr,
    })
}
