//! Runs the real binary.

mod csv;
mod diff;
mod examples;
mod formats;
mod incremental;
mod json;
#[cfg(unix)]
mod manual;
mod paths;
mod process;
mod s3;
mod scripts;
#[cfg(unix)]
mod shell;
mod suites;
mod support;
#[cfg(unix)]
mod system;
mod tables;
mod why;
mod writing;
