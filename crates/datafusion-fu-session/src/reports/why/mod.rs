//! Which steps of a query drop, merge or multiply how many rows.
//!
//! A query is cut into an outline: runs of joins and filters, which `enrich` explains row by row,
//! and the operations between them, whose rows are counted.

mod analysis;
mod count;
mod draw;
mod examples;
mod fan_out;
mod lookup;
mod misses;
mod names;
mod operation;
mod outline;
mod reasons;
mod rows;
mod runner;
mod verify;

pub use analysis::{Analysis, FanOut, Funnel, Kind, Reason, Step};
pub use count::analyze;
pub use verify::{Verdict, verify};
