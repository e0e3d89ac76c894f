//! `dfu`: SQL on Parquet, CSV and JSON files, with the datafusion-fu function pack.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let matches = datafusion_fu_cli::parse(datafusion_fu_cli::command(), std::env::args_os());
    datafusion_fu_cli::run(&matches, None)
}
