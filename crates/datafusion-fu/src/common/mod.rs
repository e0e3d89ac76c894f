//! Algorithms on Arrow arrays. They know nothing of functions or plans.

pub mod canonical;
pub mod group_values;
pub mod kernels;
pub mod key_encoding;
pub mod probability;
pub mod quantiles;
pub mod random;
pub mod suggest;
pub mod types;
pub mod units;
pub mod zones;
