//! `map_entries` panics unless a map's parts are named `key` and `value`, and a value may be NULL.
//! Arrow's own builders name them `keys` and `values`.

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::tree_node::Transformed;
use datafusion::functions_nested::expr_fn::map_entries;
use datafusion::logical_expr::{Expr, cast};

use super::walk::{Changed, Context};

pub(super) fn of_usual_map(expr: Expr, context: &Context) -> Changed {
    if let Expr::ScalarFunction(call) = &expr
        && call.name() == "map_entries"
        && let [map] = &call.args[..]
        && let DataType::Map(entries, is_sorted) = context.type_of(map)
        && let DataType::Struct(parts) = entries.data_type()
        && let [key, value] = &parts[..]
    {
        let usual = Fields::from(vec![
            Field::new("key", key.data_type().clone(), false),
            Field::new("value", value.data_type().clone(), true),
        ]);
        if *parts != usual {
            let entries = Field::new_struct(entries.name(), usual, false);
            let map = cast(map.clone(), DataType::Map(entries.into(), is_sorted));
            return Ok(Transformed::yes(map_entries(map)));
        }
    }
    Ok(Transformed::no(expr))
}
