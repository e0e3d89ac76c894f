//! Parquet files: their footers, and how they are scanned.

mod adapter;
mod file;
mod footer;
mod intervals;
mod leaves;
mod pinned;
mod prune;
mod reader;
mod scan;
mod source;
mod summary;
#[cfg(test)]
mod tests;
mod units;
mod uuids;

pub use file::ParquetFile;
pub use pinned::OnRead;
pub(crate) use scan::Scan;
pub(crate) use source::SoundReading;
pub(crate) use uuids::{Uuids, with_uuids};
