//! Quantiles: exact ones, and those of a sketch that depends on the multiset of values alone.

mod accumulator;
mod answer;
mod column;
mod counter;
mod exact;
mod function;
mod groups;
mod histogram;
mod key;
mod ps;
mod sketch;
mod stored;

use datafusion::prelude::Expr;

use crate::planner::registry::Registry;
use crate::udf::doc::{FunctionDoc, FunctionKind};
use function::Kind;

/// The aggregate `streaming_quantile(x, p)`. `p` is a constant from 0 to 1, or a list of them.
pub fn streaming_quantile(x: Expr, p: Expr) -> Expr {
    Kind::Quantile.udaf().call(vec![x, p])
}

/// The aggregate `streaming_median(x)`.
pub fn streaming_median(x: Expr) -> Expr {
    Kind::Median.udaf().call(vec![x])
}

/// The aggregate `streaming_quantile_bounds(x, p)`.
pub fn streaming_quantile_bounds(x: Expr, p: Expr) -> Expr {
    Kind::Bounds.udaf().call(vec![x, p])
}

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&exact::QUANTILES);
    stored::add_to(registry);
    registry.aggregates.extend(Kind::ALL.map(Kind::udaf));
    registry.docs.push(FunctionDoc {
        name: Kind::Quantile.name(),
        kind: FunctionKind::Aggregate,
        syntax: "streaming_quantile(x, p)\nstreaming_quantile(x, [p, ...])",
        description: "Gives the value at rank `max(1, ceil(N * p))`, in the type of `x`. `x` is a \
            number, decimal, date, time, timestamp or duration. NULLs are skipped, and no values \
            give NULL. `p` is a constant from 0 to 1, and counts as its shortest decimal form.\n\n\
            The answer is exact up to 2,048 distinct values, and for `p` = 0 and 1. Past that it is \
            close, need not occur in the data, and is still the same on every run.",
        example: "SELECT streaming_quantile(x, [0, 0.75, 1]) AS q\n\
            FROM (VALUES (10), (20), (30), (1000)) v(x)",
        result: "q\n[10, 30, 1000]",
    });
    registry.docs.push(FunctionDoc {
        name: Kind::Sketch.name(),
        kind: FunctionKind::Aggregate,
        syntax: "quantile_sketch(x)",
        description: "Gives the sketch behind `streaming_quantile` as bytes, to store, merge with \
            `quantile_sketch_merge` and read with `sketch_quantile`. The same values give the same \
            bytes, which every later release reads. No values give NULL.",
        example: "SELECT sketch_quantile(quantile_sketch(value), 0.5) AS median FROM range(1, 11)",
        result: "median\n5.0",
    });
    registry.docs.push(FunctionDoc {
        name: Kind::Median.name(),
        kind: FunctionKind::Aggregate,
        syntax: "streaming_median(x)",
        description: "Gives `streaming_quantile(x, 0.5)`. Of two middle values that is the lower.",
        example: "SELECT streaming_median(x) AS median FROM (VALUES (1), (2)) v(x)",
        result: "median\n1",
    });
    registry.docs.push(FunctionDoc {
        name: Kind::Bounds.name(),
        kind: FunctionKind::Aggregate,
        syntax: "streaming_quantile_bounds(x, p)\nstreaming_quantile_bounds(x, [p, ...])",
        description: "Gives `{low, high}`, which always hold both the exact quantile and \
            `streaming_quantile`'s answer.",
        example: "SELECT streaming_quantile_bounds(value, 0.5) AS bounds FROM range(1, 100001)",
        result: "bounds\n{low: 49920, high: 50175}",
    });
}
