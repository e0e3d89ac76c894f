//! The function reference, as data: `docs/functions.md` and the shell's help are made from it.

use crate::register::REGISTRY;
pub use crate::udf::doc::{FunctionDoc, FunctionKind};

/// Every public function of the pack, job by job.
pub fn functions() -> &'static [FunctionDoc] {
    &REGISTRY.docs
}
