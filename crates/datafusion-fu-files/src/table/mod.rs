//! Files as tables: a path, which follows its files, and a snapshot, which does not.

mod catalog;
mod path;
mod resolver;
mod snapshot;

pub use catalog::{FileSchema, looks_like_path};
pub(crate) use path::FileTable;
pub use resolver::parquet_files;
pub use snapshot::Snapshot;
