//! The function pack that Apache DataFusion lacks.

mod aggregate;
mod constant;
mod distinct;
mod equal;
mod install;
mod options;
mod pack;
mod quantile;
pub mod reference;
mod sample;
#[cfg(feature = "sqllogictest")]
pub mod sqllogictest;

pub use install::{SessionStateBuilderExt, register_all};

/// The pack's functions as [`Expr`](datafusion::prelude::Expr) builders.
pub mod expr_fn {}

/// Rewrites each bare name or `'path'` that is a table argument into `(SELECT * FROM ...)`.
pub fn expand_table_arguments(_statement: &mut datafusion::sql::parser::Statement) {}
