//! The function pack that Apache DataFusion lacks: keep the latest row per key, cut sessions,
//! count funnels and retention, apply change logs, join as of a time, fill gaps, sample by key,
//! diff tables, count distinct values up to a cap, take repeatable quantiles, and
//! see why a row was filtered out. [`reference`](mod@reference) lists these and the rest of Apache
//! DataFu.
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
//! [`DataFrameExt`] and [`expr_fn`] offer the same jobs without SQL text. [`corrections`] has
//! DataFusion itself give right answers to plain SQL, and [`dialect`] adds the everyday SQL of other engines.

#![warn(missing_docs)]

// The layers are `common` < `udf` < `exec` < `planner` < `functions` < `corrections` < `dialect`:
// each imports only from below.
mod common;
pub mod corrections;
mod dataframe;
pub mod dialect;
pub mod distributed;
mod exec;
mod functions;
mod planner;
pub mod reference;
mod register;
#[cfg(feature = "sqllogictest")]
pub mod sqllogictest;
mod udf;

pub use dataframe::DataFrameExt;
pub use functions::dedup::Dedup;
pub use functions::diff::{Columns, Diff};
pub use functions::events::asof::AsofJoin;
pub use functions::events::changes::Changes;
pub use functions::events::funnel::Funnel;
pub use functions::events::gaps::FillGaps;
pub use functions::events::retention::Retention;
pub use functions::events::sessions::Sessions;
pub use functions::pagerank::PageRank;
pub use functions::sample::SampleExact;
#[cfg(feature = "opennlp")]
pub use functions::text::models::Models;
pub use functions::text::tf_idf::TfIdf;
pub use planner::table_function::ordered_by;
#[cfg(feature = "opennlp")]
pub use register::allow_models;
pub use register::{SessionStateBuilderExt, expand_table_arguments, register_all};

/// The parts that `enrich` makes of a query, for reports such as that of `dfu why`.
pub mod trace {
    pub use crate::functions::enrich::rewrite::{
        Checked, Clause, Naming, Pairing, Scope, leftmost_path, readable_sql, subquery_of,
    };
    pub use crate::functions::enrich::trace::Trace;
}

/// The pack's functions as [`Expr`](datafusion::prelude::Expr) builders.
pub mod expr_fn {
    pub use crate::functions::diff::tuple_diff;
    pub use crate::functions::distinct::count_distinct_up_to;
    pub use crate::functions::enrich::check;
    pub use crate::functions::events::sessions::{session_count, sessionize};
    pub use crate::functions::quantile::{
        streaming_median, streaming_quantile, streaming_quantile_bounds,
    };
    pub use crate::functions::sample::sample_by_key;
}
