//! Paths as tables for Apache DataFusion, and writes to them that are all or nothing.

#![warn(missing_docs)]

mod catalog;
pub mod encode;
mod error;
mod listing;
mod location;
mod names;
mod parquet;
mod partitions;
mod resolver;
mod schema;
mod statement;
mod table;
mod text;
mod write;

pub use catalog::{FileSchema, looks_like_path};
pub use error::{FileError, Warnings};
pub use listing::{check_committed, check_folder_is_committed, check_has_files, would_change};
pub use location::{KEYS_GO_IN_VARIABLES, Location, Remote, is_s3, local_path};
pub use names::{TABLE_LOGS, has_format, is_stray, partition_of, unescaped};
pub use schema::merge_columns;
pub use statement::{prepare_to_run, statement_to_plan};
pub use write::{PendingWrites, Upload, recover, write_file};
