//! Stored states of an aggregation. They are a cache: losing them costs only time.

mod aggregation;
mod cache;
mod canary;
pub(crate) mod frames;
mod pieces;
mod tree;

pub(crate) use aggregation::Aggregation;
pub(crate) use cache::{Cache, Stored};
pub(crate) use tree::{Node, cover};

pub(crate) const CACHE: &str = "cache";
/// The extension of a window's list of nodes.
pub(crate) const USED: &str = "used";
