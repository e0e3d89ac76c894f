//! Tells how two rows, or two tables, differ.

mod change;
mod table;
mod tuple;
mod values;

use datafusion::logical_expr::{Expr, lit};
use datafusion::prelude::make_array;

use crate::planner::registry::Registry;
pub(crate) use table::Report;
pub use table::{Columns, Diff};

/// The scalar function `tuple_diff(old, new, ignored)`.
pub fn tuple_diff(old: Expr, new: Expr, ignored: &[&str]) -> Expr {
    tuple::udf().call(vec![old, new, make_array(ignored.iter().copied().map(lit).collect())])
}

pub(crate) fn add_to(registry: &mut Registry) {
    registry.scalars.push(tuple::udf());
    registry.docs.push(tuple::DOC);
    table::add_to(registry);
}
