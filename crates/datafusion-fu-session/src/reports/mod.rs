//! Results as text for people to read.

mod chart;
pub mod diff;
pub mod incremental;
pub mod why;
