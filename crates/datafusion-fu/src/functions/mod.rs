//! The functions, a folder or file for each job. None imports another.

pub mod assert;
pub mod dedup;
pub mod diff;
pub mod distinct;
pub mod enrich;
pub mod events;
pub mod geo;
pub mod hashing;
pub mod lists;
pub mod pagerank;
pub mod profile;
pub mod quantile;
pub mod range_join;
pub mod sample;
pub mod statistics;
pub mod text;
