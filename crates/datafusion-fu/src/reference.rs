//! The function reference, as data: `docs/functions.md` and the shell's help are made from it.

pub use crate::planner::table_function::{ArgumentKind, NamedArgument, TableSignature};
use crate::register::REGISTRY;
pub use crate::udf::doc::{FunctionDoc, FunctionKind};

/// Every public function of the pack, job by job.
pub fn functions() -> &'static [FunctionDoc] {
    &REGISTRY.docs
}

/// The parameters of each table function.
pub fn table_signatures() -> impl Iterator<Item = TableSignature> {
    REGISTRY.table_functions.iter().map(|function| function.signature())
}
