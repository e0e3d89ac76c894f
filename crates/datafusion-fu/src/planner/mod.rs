//! How functions and operators get into a plan.

pub mod hint;
pub mod nesting;
pub mod operators;
pub mod options;
pub mod rebuild;
pub mod registry;
pub mod rule;
pub mod scan;
pub mod syntax;
pub mod table_function;
pub mod unbounded;
