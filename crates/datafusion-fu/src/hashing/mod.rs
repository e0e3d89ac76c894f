//! Digests of bytes, and hashes that put near vectors together.

#[cfg(feature = "hashes")]
mod digest;
mod lsh;

use crate::pack::Pack;

pub(crate) fn add_to(pack: &mut Pack) {
    #[cfg(feature = "hashes")]
    digest::HASH_HEX.add_to(pack);
    lsh::add_to(pack);
}
