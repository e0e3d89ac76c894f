//! The pack's one notion of equality: 0.0 equals -0.0, every NaN equals every other and sorts above
//! infinity, and no encoding changes an answer.

mod canonical;
mod function;
mod numbering;

pub(crate) use canonical::{
    canonical, canonical_type, has_lookalikes, needs_rewriting, order_within, sorted_within,
};
pub(crate) use function::{canonical_expr, is_canonical};
pub(crate) use numbering::Numbering;

use crate::pack::Pack;

pub(crate) fn add_to(pack: &mut Pack) {
    pack.scalars.push(function::udf());
}
