//! Samples that keep all or none of a key's rows.

mod function;
pub(crate) mod listed;
mod sampler;

use datafusion::prelude::Expr;

use crate::pack::Pack;
use crate::reference::{FunctionDoc, FunctionKind};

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
    function::udf().call([key, rate].into_iter().chain(salt).collect())
}

pub(crate) fn add_to(pack: &mut Pack) {
    listed::add_to(pack);
    pack.scalars.push(function::udf());
    pack.docs.push(FunctionDoc {
        name: function::NAME,
        kind: FunctionKind::Scalar,
        syntax: "sample_by_key(key, rate)\nsample_by_key(key, rate, salt)",
        description: "True for the share `rate` of all keys, so that a filter keeps all or none of \
            a key's rows, in every table alike. `key` has any type; several columns go in \
            parentheses. `rate` is a constant from 0 to 1, and a smaller sample lies within a \
            larger one. `salt` is constant text, by default `''`; each salt gives an independent \
            sample. NULL is a key like any other, so the result is never NULL.",
        example: "SELECT id FROM (VALUES (1), (2), (3), (4), (5), (6)) t(id) \
            WHERE sample_by_key(id, 0.5) ORDER BY id",
        result: "id\n1\n3\n5",
    });
}
