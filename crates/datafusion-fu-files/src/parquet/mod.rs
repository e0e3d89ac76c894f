//! Parquet files: their footers, and how they are scanned.

mod adapter;
mod file;
mod footer;
mod intervals;
mod pinned;
mod prune;
mod reader;
mod scan;
mod source;
mod summary;
#[cfg(test)]
mod tests;
mod units;

pub use file::ParquetFile;
pub use pinned::OnRead;
pub(crate) use scan::Scan;
pub(crate) use source::SoundReading;
