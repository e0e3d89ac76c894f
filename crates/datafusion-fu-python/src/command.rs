//! `dfu`, as the wheel's console script.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use pyo3::prelude::*;

/// Takes over the signals of the process, which should then exit with the status that this gives.
#[pyfunction]
pub fn main(py: Python<'_>, words: Vec<OsString>) -> u8 {
    let code = py.detach(|| {
        let matches = datafusion_fu_cli::parse(datafusion_fu_cli::command(), words);
        datafusion_fu_cli::run(&matches, None)
    });
    // Only a Rust program does this as it exits.
    std::io::stdout().flush().ok();
    (0..=u8::MAX).find(|status| ExitCode::from(*status) == code).unwrap_or(1)
}
