//! Tells how two rows, or two tables, differ.

mod change;
mod tuple;
mod values;

use datafusion::logical_expr::{Expr, lit};
use datafusion::prelude::make_array;

use crate::pack::Pack;

/// The scalar function `tuple_diff(old, new, ignored)`.
pub fn tuple_diff(old: Expr, new: Expr, ignored: &[&str]) -> Expr {
    tuple::udf().call(vec![old, new, make_array(ignored.iter().copied().map(lit).collect())])
}

pub(crate) fn add_to(pack: &mut Pack) {
    pack.scalars.push(tuple::udf());
    pack.docs.push(tuple::DOC);
}
