//! Decodes flat columns from untrusted bytes. It knows Parquet and Arrow, and nothing of plans.

mod chunk;
mod codec;
mod page;
mod plain;
mod rle;
mod selection;
mod snappy;
mod types;

use datafusion::parquet::errors::ParquetError;

pub use chunk::Encoded;
pub(crate) use chunk::{Chunk, Fetched, open};
pub(crate) use codec::{Compressed, decompress_together};
pub(crate) use selection::Rows;
pub use selection::Selection;
pub(crate) use snappy::LANES;
pub(crate) use types::is_decodable;

pub(crate) fn damaged(problem: &str) -> ParquetError {
    ParquetError::General(problem.to_owned())
}

/// A number in groups of seven bits, and how many bytes it takes.
fn varint(bytes: &[u8]) -> Option<(u32, usize)> {
    let length = bytes.iter().take(5).position(|byte| *byte < 0x80)? + 1;
    let value = bytes[..length].iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f));
    Some((value.try_into().ok()?, length))
}
