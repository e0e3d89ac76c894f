//! Stored states of an aggregation. They are a cache: losing them costs only time.

mod aggregation;
mod cache;
mod canary;
pub(crate) mod frames;
mod packing;
mod pieces;
mod tree;

pub(crate) use aggregation::Aggregation;
pub(crate) use cache::{Cache, Outlook, Stored};
pub(crate) use tree::{Node, cover};

pub(crate) const CACHE: &str = "cache";
/// Starts the name of a source's list of columns, which its key ends.
pub(crate) const COLUMNS: &str = "columns-";
/// The extension of a window's list of nodes.
pub(crate) const USED: &str = "used";
