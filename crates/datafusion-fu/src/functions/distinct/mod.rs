//! Counts distinct values, but no further than a cap.

mod accumulator;
mod counter;
mod function;
mod pairs;
mod rewrite;
mod uses;

use std::sync::Arc;

use datafusion::prelude::Expr;

use crate::planner::registry::{Place, Registry};
use crate::udf::doc::{FunctionDoc, FunctionKind};

/// The aggregate `count_distinct_up_to(x, cap)`.
pub fn count_distinct_up_to(x: Expr, cap: Expr) -> Expr {
    function::udaf().call(vec![x, cap])
}

pub(crate) fn add_to(registry: &mut Registry) {
    registry.aggregates.push(function::udaf());
    let place = Place::Before("single_distinct_aggregation_to_group_by");
    registry.rules.push((place, Arc::new(rewrite::CapDistinctCounts)));
    registry.docs.push(FunctionDoc {
        name: function::NAME,
        kind: FunctionKind::Aggregate,
        syntax: "count_distinct_up_to(x, cap)",
        description: "Gives exactly `least(count(DISTINCT x), cap)`, holding at most `cap` values \
            per group. `x` has any type, and `(a, b)` counts pairs. NULLs are skipped, but a pair \
            of NULLs counts. `cap` is a constant of at least 1.",
        example: "SELECT count_distinct_up_to(value, 3) AS n FROM range(10)",
        result: "n\n3",
    });
}
