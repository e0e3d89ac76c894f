//! Quantiles: exact ones, and those of a sketch that depends on the multiset of values alone.

mod accumulator;
mod answer;
mod exact;
mod function;
mod groups;
mod interpolated;
mod log;
mod ordered_set;
mod ps;
mod rolling;
mod stored;

use datafusion::prelude::Expr;

use crate::planner::registry::Registry;
pub(crate) use function::QUANTILE;
use function::{BOUNDS, MEDIAN, SKETCH};
pub(crate) use interpolated::INTERPOLATED;

/// The aggregate `streaming_quantile(x, p)`. `p` is a constant from 0 to 1, or a list of them.
pub fn streaming_quantile(x: Expr, p: Expr) -> Expr {
    QUANTILE.udaf().call(vec![x, p])
}

/// The aggregate `streaming_median(x)`.
pub fn streaming_median(x: Expr) -> Expr {
    MEDIAN.udaf().call(vec![x])
}

/// The aggregate `streaming_quantile_bounds(x, p)`.
pub fn streaming_quantile_bounds(x: Expr, p: Expr) -> Expr {
    BOUNDS.udaf().call(vec![x, p])
}

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&exact::QUANTILES);
    registry.add(&INTERPOLATED);
    registry.add(&ordered_set::DISCRETE);
    registry.add(&ordered_set::CONTINUOUS);
    stored::add_to(registry);
    for function in [&QUANTILE, &SKETCH, &MEDIAN, &BOUNDS] {
        registry.add(function);
    }
}
