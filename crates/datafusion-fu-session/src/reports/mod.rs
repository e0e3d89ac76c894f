//! Results as text for people to read.

pub mod diff;
pub mod incremental;
pub mod profile;
mod report;
mod values;
pub mod why;

pub use report::Report;
