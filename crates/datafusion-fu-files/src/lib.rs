//! Paths as tables for Apache DataFusion, and writes to them that are all or nothing.
//!
//! ```
//! use datafusion::prelude::SessionContext;
//! use datafusion_fu_files::{FileSchema, sql};
//!
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! let ctx = SessionContext::new();
//! FileSchema::register(&ctx, &[])?;
//! sql(&ctx, "COPY (SELECT 1 AS id, 'eu' AS region) TO 'sales/' PARTITIONED BY (region)").await?.collect().await?;
//! assert_eq!(sql(&ctx, "SELECT * FROM 'sales/' WHERE region = 'eu'").await?.count().await?, 1);
//! # Ok::<(), datafusion::error::DataFusionError>(())
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The feature `s3` adds a registry of object stores that opens any bucket with the usual AWS
//! variables.

#![warn(missing_docs)]

mod conform;
pub mod encode;
mod error;
mod ipc;
mod listing;
mod location;
mod lossless;
mod names;
mod options;
mod parquet;
mod partitions;
mod portable;
#[cfg(feature = "s3")]
mod s3;
mod schema;
mod source;
mod sql;
mod statement;
mod table;
mod text;
mod values;
mod write;

pub use conform::with_nulls_shown;
pub use error::{FileError, Warnings};
pub use listing::{FolderListing, StandardInput, check_has_files, published, would_change};
pub use location::{KEYS_GO_IN_VARIABLES, Location, Remote, local_path};
pub use lossless::{fits, read_as, with_leaves};
pub use names::has_format;
pub use partitions::{PartitionFolder, partition_values};
pub use portable::{
    Run, SMALL_PATH_BYTES, scan_for_executors, scan_on_arrival, stand_in, unproven_bytes,
};
#[cfg(feature = "s3")]
pub use s3::Stores;
pub use schema::merge_columns;
pub use source::is_unread;
pub use sql::{Parameters, check_order, mark_paths, plan_in_any_case};
pub use statement::{keep_order, prepare_to_run, sql, statement_to_plan};
pub use table::{
    FileSchema, Inferred, NamedTable, ReadOptions, RemoteInference, Snapshot, TextColumns,
    TextFolder, as_listing, has_inferred_types, looks_like_path, parquet_files, paths_read,
    readers, replace_schema, with_types,
};
pub use text::without_doubts;
pub use write::{
    Executors, PendingWrites, StageFilesExec, TargetTable, Upload, recover, write_file,
};

pub use self::parquet::{OnRead, ParquetFile};

/// The internal functions that plans on files may call, for a session or a process that is sent them.
pub fn functions() -> impl Iterator<Item = std::sync::Arc<datafusion::logical_expr::ScalarUDF>> {
    lossless::functions().into_iter().chain(encode::functions::functions())
}
