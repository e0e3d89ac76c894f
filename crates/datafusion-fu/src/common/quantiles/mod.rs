//! The quantile sketch, which depends on the multiset of values alone.

pub mod column;
mod counter;
pub mod histogram;
pub mod key;
mod select;
pub mod sketch;
