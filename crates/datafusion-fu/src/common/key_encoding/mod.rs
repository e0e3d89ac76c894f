//! A stored encoding of keys, on which sampling hashes and session ids rest.

mod encoder;
pub(crate) mod encoding;

pub(crate) use encoder::encoder;
