//! A Parquet scan for Apache DataFusion that decodes only the rows that can matter.
//!
//! [`ScanSource`] takes the place of DataFusion's `ParquetSource` in a plan, and gives the same
//! rows, less some that the plan's filter would drop. An operator right above it can take its
//! [`RowGroups`] instead of its batches, and then decides itself which rows are decoded.

mod decode;
mod fetch;
mod file;
mod filter;
mod morsel;
mod open;
mod panics;
mod part;
mod projection;
mod prune;
mod queue;
mod ranges;
mod row_group;
mod scanner;
mod source;
pub mod sync;
#[cfg(test)]
mod tests;

pub use decode::{Encoded, Selection};
pub use filter::rows_with;
pub use panics::without_panic;
pub use projection::Projection;
pub use queue::{Piece, RowGroups};
pub use row_group::{Cursor, RowGroup};
pub use source::{Hooks, ScanSource};
