//! Typed reads for Apache DataFusion. A predicate or projection is an ordinary Rust closure: the
//! compiler checks it, and the engine runs it, reading as little Parquet as it can.
//!
//! ```
//! use datafusion_fu_typed::datafusion::prelude::*;
//! use datafusion_fu_typed::serde::Deserialize;
//! use datafusion_fu_typed::{ReadTyped, Row, pred, proj};
//!
//! #[derive(Row, Deserialize)]
//! #[serde(crate = "datafusion_fu_typed::serde")] // unless you depend on serde yourself
//! struct Flight {
//!     carrier: String,
//!     origin: String,
//!     arr_delay: Option<i64>,
//! }
//!
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! # let path = "../../examples/data/flights.parquet";
//! let late = 600;
//! let carriers: Vec<String> = SessionContext::new()
//!     .read_typed::<Flight>(path).await?
//!     .filter(pred!(|f: &Flight| f.origin == "JFK" && f.arr_delay.is_some_and(|d| d > late)))?
//!     .select(proj!(|f: &Flight| f.carrier))?
//!     .collect().await?;
//! assert!(carriers.contains(&"HA".to_owned()));
//! # Ok::<(), datafusion::error::DataFusionError>(())
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The manual's page `docs/typed.md` lists what a closure may contain.

#![warn(missing_docs)]

mod bind;
mod closure;
mod decimal;
mod decode;
mod frame;
#[expect(missing_docs, reason = "public only for the macros")]
mod lower;
mod parquet;
mod rust_filter;
#[expect(missing_docs, reason = "Shape is public only for the macros")]
mod shape;

pub use closure::{Pred, Proj};
pub use datafusion_fu::Dedup;
/// Derives [`Row`](trait@Row) for a struct with named fields, or an enum whose variants hold no
/// data. It follows serde's `rename` and `rename_all`, and a variant's `alias` and `other`. It
/// refuses the attributes with which a value could differ from its column.
pub use datafusion_fu_macros::Row;
/// Makes a [`Pred`] of a closure, as in `pred!(|p: &Play| p.ms > min && !p.skipped)`.
///
/// Whatever does not mention the row runs once, here. As in Rust, `None` is less than any `Some`,
/// so `p.rating < Some(3.0)` keeps the rows without a rating.
pub use datafusion_fu_macros::pred;
/// Makes a [`Proj`] of a closure that gives a value, a tuple or a [`Row`](trait@Row) struct, as in
/// `proj!(|p: &Play| (p.user.name, p.ms / 1000))`. Fields need no `clone`.
pub use datafusion_fu_macros::proj;
pub use frame::{IntoTyped, ReadTyped, TypedFrame};
pub use shape::Row;
pub use {chrono, datafusion, rust_decimal, serde};

/// What the macros expand to. Not part of the public interface.
#[doc(hidden)]
pub mod __private {
    pub use datafusion::logical_expr::Operator;

    pub use crate::lower::*;
    pub use crate::shape::{Member, Scalar, Shape, Variant};
}
