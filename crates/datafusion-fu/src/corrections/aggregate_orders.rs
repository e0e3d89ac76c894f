//! An aggregate that has no use for its `ORDER BY` gets those columns as further arguments. So
//! `count` skips the rows where they are NULL, and others panic. `any_value` ignores the order.

use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::Transformed;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{AggregateUDF, Expr};

use super::walk::{Changed, Context};

const ORDERED: [&str; 5] = ["array_agg", "string_agg", "first_value", "last_value", "nth_value"];

pub(super) fn only_where_used(mut expr: Expr, _: &Context) -> Changed {
    let Expr::AggregateFunction(call) = &mut expr else { return Ok(Transformed::no(expr)) };
    if call.params.order_by.is_empty() || !ignores_order(&call.func) {
        return Ok(Transformed::no(expr));
    }
    if call.func.name() == "any_value" {
        call.func = first_value_udaf();
        call.params.null_treatment = Some(NullTreatment::IgnoreNulls);
    } else {
        call.params.order_by.clear();
    }
    Ok(Transformed::yes(expr))
}

/// Only DataFusion's own are known to.
fn ignores_order(function: &AggregateUDF) -> bool {
    static OWN: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(all_default_aggregate_functions);
    !ORDERED.contains(&function.name())
        && !function.supports_within_group_clause()
        && OWN.iter().any(|own| **own == *function)
}
