//! Runs the real binary.

mod csv;
mod formats;
mod json;
mod paths;
mod process;
mod scripts;
mod suites;
mod support;
