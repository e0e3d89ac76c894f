//! `to_char` takes a strftime format, so PostgreSQL's `'YYYY-MM-DD'` is printed as it stands.

use datafusion::common::plan_err;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::Expr;

use super::walk::{Changed, Context};

pub(super) fn check(expr: Expr, context: &Context) -> Changed {
    if let Expr::ScalarFunction(call) = &expr
        && let ("to_char", [value, format]) = (call.name(), &call.args[..])
        && let Some(format) = format.as_literal().and_then(|format| format.try_as_str().flatten())
        && !format.is_empty()
        && !format.contains('%')
        // These take `'pretty'` and `'ISO8601'`.
        && !matches!(context.type_of(value), datafusion::arrow::datatypes::DataType::Duration(_))
    {
        return plan_err!(
            "to_char: the format must have strftime fields, got '{format}'; write it as in '%Y-%m-%d %H:%M:%S'"
        );
    }
    Ok(Transformed::no(expr))
}
