//! The function pack that Apache DataFusion lacks: keep the latest row per key, cut sessions,
//! sample by key, diff tables, count distinct values up to a cap, take repeatable quantiles, and
//! see why a row was filtered out. [`reference`] lists these and the rest of Apache DataFu.
//!
//! One call adds it to a session:
//!
//! ```
//! use datafusion::prelude::*;
//!
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! let ctx = SessionContext::new();
//! datafusion_fu::register_all(&ctx)?;
//!
//! ctx.sql("CREATE TABLE logins(name TEXT, ts INT) AS VALUES ('a', 1), ('a', 2), ('b', 1)").await?;
//! let latest = ctx.sql("SELECT * FROM dedup(logins, key => name, latest => ts)").await?;
//! assert_eq!(latest.count().await?, 2);
//! # Ok::<(), datafusion::error::DataFusionError>(())
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`DataFrameExt`] and [`expr_fn`] offer the same jobs without SQL text.

#![warn(missing_docs)]

mod aggregate;
mod assert;
mod collect;
mod constant;
mod dataframe;
mod dedup;
mod dice;
mod diff;
mod distinct;
#[doc(hidden)]
pub mod engine;
mod enrich;
mod equal;
mod function;
mod geo;
mod hashing;
mod install;
mod keep;
mod kernels;
mod key_bytes;
mod lists;
mod operator;
mod options;
mod pack;
mod pagerank;
mod probability;
mod quantile;
mod range_join;
pub mod reference;
mod sample;
mod sessions;
#[cfg(feature = "sqllogictest")]
pub mod sqllogictest;
mod statistics;
mod suggest;
mod table_function;
mod text;
mod types;
mod unbounded;
mod units;

pub use dataframe::DataFrameExt;
pub use dedup::Dedup;
pub use diff::Diff;
pub use install::{SessionStateBuilderExt, register_all};
pub use sessions::Sessions;
pub use table_function::expand_table_arguments;

/// The pack's functions as [`Expr`](datafusion::prelude::Expr) builders.
pub mod expr_fn {
    pub use crate::diff::tuple_diff;
    pub use crate::distinct::count_distinct_up_to;
    pub use crate::enrich::check;
    pub use crate::quantile::{streaming_median, streaming_quantile, streaming_quantile_bounds};
    pub use crate::sample::sample_by_key;
    pub use crate::sessions::{session_count, sessionize};
}
