//! Digests of bytes, and hashes that put near vectors together.

#[cfg(feature = "hashes")]
mod digest;
mod lsh;

use crate::planner::registry::Registry;

pub(crate) fn add_to(registry: &mut Registry) {
    #[cfg(feature = "hashes")]
    registry.add(&digest::HASH_HEX);
    lsh::add_to(registry);
}
