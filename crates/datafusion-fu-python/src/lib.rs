//! `datafusion_fu._native`: the session of `dfu` for Python. The package in `python/` gives it its
//! public face.

#![warn(clippy::print_stdout, clippy::print_stderr)]

mod command;
mod connection;
mod diff;
mod engine;
mod error;
mod export;
mod import;
mod incremental;
mod jobs;
mod query;
mod report;
mod runtime;
mod scope;
mod syntax;
mod task;
mod why;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::{
        command::main, connection::Connection, diff::Diff, export::Batches, import::Table,
        incremental::Outcome, jobs::table_functions, query::Query, runtime::shut_down,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
