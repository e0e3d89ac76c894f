//! The SQL session of `dfu`, for any program. It prints nothing and has no process-wide state.
//!
//! ```
//! use datafusion_fu_session::{Session, SessionOptions, collect};
//!
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! let session = Session::new(&SessionOptions { threads: 2, ..Default::default() })?;
//! let rows = collect(session.sql("SELECT streaming_median(value) FROM range(9)", 1).await?).await?;
//! assert_eq!(rows.num_rows(), 1);
//! # Ok::<(), datafusion::error::DataFusionError>(())
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A deeply nested statement needs threads with the sizes of [`Stacks`].

#![warn(missing_docs, clippy::print_stdout, clippy::print_stderr)]

mod errors;
mod execution;
mod failure;
mod memory;
mod options;
pub mod output;
mod printable;
mod progress;
pub mod reports;
mod secrets;
mod session;
mod sql;
mod tables;

pub use errors::function_hint;
pub use execution::{collect, start};
pub use failure::Failure;
pub use memory::{LockedFolder, Pool, SpillFolder, Stacks, default_limit};
pub use options::{MAX_THREADS, Observer, Remote, SessionOptions, parse_size};
pub use progress::Progress;
pub use secrets::Secrets;
pub use session::{Session, models};
pub use sql::{Piece, Splitter};
