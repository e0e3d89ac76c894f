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

/// The aggregate `count_distinct_up_to(x, cap)`.
pub fn count_distinct_up_to(x: Expr, cap: Expr) -> Expr {
    function::COUNT_DISTINCT_UP_TO.udaf().call(vec![x, cap])
}

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&function::COUNT_DISTINCT_UP_TO);
    let place = Place::Before("single_distinct_aggregation_to_group_by");
    registry.rules.push((place, Arc::new(rewrite::CAP_DISTINCT_COUNTS)));
}
