//! The pack's own operators, which a physical rule swaps in for DataFusion's ones.
//!
//! All of them split their input by a hash of the key into buckets that fit the CPU's cache, and
//! then work on one bucket at a time. Buckets go to disk when the memory pool runs out, and one
//! that is too large to load is split again, or sorted or aggregated on disk.

pub mod aggregate;
mod build_probe;
mod context;
pub mod intervals;
pub mod keyed;
mod limit;
mod lookups;
pub mod matching;
mod memory;
mod once;
pub mod opaque;
mod partitioned;
pub mod portable;
mod radix;
pub mod scan;
mod share;
mod sort;
mod spill;
mod statistics;
mod store;
mod stream;
mod wrapper;

pub(crate) use build_probe::{BuildProbeExec, BuildSide, Probe};
pub(crate) use context::OperatorContext;
pub(crate) use lookups::{Found, Lookup, looked_up};
pub(crate) use memory::Reservation;
pub(crate) use once::in_parallel;
pub(crate) use partitioned::{
    Batches, Operator, OperatorState, PartitionedExec, Spread, consume_all, output_of,
};
pub(crate) use radix::{BUCKETS, BucketRange, parts_of};
pub(crate) use share::ShareInputs;
pub(crate) use sort::sorted;
pub(crate) use spill::Spill;
pub(crate) use statistics::{FILTERED, estimated, statistics_of};
pub(crate) use store::{Store, Writer};
pub(crate) use stream::{Plan, in_batches, sorted_source};
pub(crate) use wrapper::{Choose, WrapRule, declined, unwrapped};
