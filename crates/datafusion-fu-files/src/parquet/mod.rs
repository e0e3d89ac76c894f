//! Parquet files: their footers, and how they are scanned.

mod file;
mod prune;
mod scan;
mod units;

pub use file::ParquetFile;
pub(crate) use file::{common_fields, format};
pub(crate) use scan::Scan;
