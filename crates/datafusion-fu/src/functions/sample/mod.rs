//! Samples: of keys, of a group's values, and of a table's rows.

mod datafu;
mod drawn;
mod exact;
mod function;
pub(crate) mod listed;
mod sampler;
mod unseeded;

use datafusion::prelude::Expr;

use crate::planner::registry::Registry;
pub(crate) use drawn::some_values;
pub use exact::SampleExact;

/// Whether `key` is in the sample that keeps the share `rate` of all keys.
///
/// `rate` is a constant from 0 to 1. Each constant `salt` gives an independent sample, and `None`
/// is the same as `''`.
///
/// ```
/// use datafusion::prelude::{col, lit};
/// use datafusion_fu::expr_fn::sample_by_key;
///
/// let one_user_in_a_hundred = sample_by_key(col("user_id"), lit(0.01), None);
/// ```
pub fn sample_by_key(key: Expr, rate: Expr, salt: Option<Expr>) -> Expr {
    function::SAMPLE_BY_KEY.udf().call([key, rate].into_iter().chain(salt).collect())
}

pub(crate) fn add_to(registry: &mut Registry) {
    listed::add_to(registry);
    registry.add(&function::SAMPLE_BY_KEY);
    registry.add(&datafu::SAMPLE_BY_KEY);
    drawn::add_to(registry);
    exact::add_to(registry);
}
