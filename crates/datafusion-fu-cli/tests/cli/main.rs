//! Runs the real binary.

mod csv;
mod dialect;
mod diff;
mod diff_reports;
mod diff_types;
mod examples;
mod folders;
mod formats;
mod incremental;
mod join_filters;
mod json;
#[cfg(unix)]
mod letter_case;
mod manual;
mod parameters;
mod paths;
mod process;
mod profile;
mod readers;
mod s3;
mod scripts;
#[cfg(unix)]
mod shell;
mod spellings;
mod suites;
mod support;
#[cfg(unix)]
mod system;
mod tables;
mod text_sources;
mod why;
mod writing;
