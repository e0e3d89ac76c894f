//! `length` of a list counts the characters of the list as text.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_nested::expr_fn::array_length;
use datafusion::logical_expr::{Expr, cast};

use super::walk::{Changed, Context};
use crate::common::types::item_of;

pub(super) fn in_items(expr: Expr, context: &Context) -> Changed {
    if let Expr::ScalarFunction(call) = &expr
        && call.name() == "character_length"
        && let [list] = &call.args[..]
        && item_of(&context.type_of(list)).is_some()
    {
        return Ok(Transformed::yes(cast(array_length(list.clone()), DataType::Int32)));
    }
    Ok(Transformed::no(expr))
}
