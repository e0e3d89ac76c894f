//! How functions and operators get into a plan.

pub mod operators;
pub mod options;
pub mod registry;
pub mod rule;
pub mod table_function;
pub mod unbounded;
