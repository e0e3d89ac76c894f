//! A cast of a list to text leaves its NULLs out, so that `[NULL]` and `[]` become one value.

use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::util::display::FormatOptions;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Cast, Expr, ScalarUDF, TryCast, lit};

use super::walk::{Changed, Context};
use crate::common::types::item_of;
use crate::udf::Internal;

pub(super) fn with_nulls(expr: Expr, context: &Context) -> Changed {
    if let Expr::Cast(Cast { expr: list, field }) | Expr::TryCast(TryCast { expr: list, field }) =
        &expr
        && spells_a_list(&context.type_of(list), field.data_type())
    {
        let (of_type, is_try) =
            (ScalarValue::try_from(field.data_type())?, matches!(expr, Expr::TryCast(_)));
        return Ok(Transformed::yes(udf().call(vec![*list.clone(), lit(of_type), lit(is_try)])));
    }
    Ok(Transformed::no(expr))
}

fn spells_a_list(from: &DataType, to: &DataType) -> bool {
    item_of(from)
        .is_some_and(|item| item_of(to).map_or(to.is_string(), |to| spells_a_list(item, to)))
}

/// `fu_list_text(l, example, is_try)` casts `l` to the type of `example`.
pub(super) fn udf() -> ScalarUDF {
    Internal::named_as_argument(
        "fu_list_text",
        Some(3),
        |call| Ok(Field::new("", call.arg_fields[1].data_type().clone(), true)),
        |call| {
            let safe = ScalarValue::try_from_array(&call.args[2].to_array(1)?, 0)? == true.into();
            let format_options = FormatOptions::new().with_null("NULL");
            let lists = call.args[0].to_array(call.number_rows)?;
            Ok(cast_with_options(
                &lists,
                call.return_type(),
                &CastOptions { safe, format_options },
            )?)
        },
    )
}
