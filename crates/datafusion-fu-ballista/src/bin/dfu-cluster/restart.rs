//! An executor replaces its own process: Ballista's threads and state cannot be reset within one.

use std::process::Command;

use datafusion_fu_session::Stacks;

use crate::Outcome;

/// Ballista starts the threads of its tasks itself, so only this reaches their stacks.
const STACK_VARIABLE: &str = "RUST_MIN_STACK";
const REJOIN_VARIABLE: &str = "DFU_EXECUTOR_REJOINS";

/// So that an executor can run the deepest statement that `dfu` admits.
pub fn with_deep_stacks() -> Outcome {
    if cfg!(unix) && std::env::var_os(STACK_VARIABLE).is_none() {
        return with_variable(STACK_VARIABLE, &Stacks::for_threads(1).worker.to_string());
    }
    Ok(())
}

pub fn to_rejoin() -> Outcome {
    with_variable(REJOIN_VARIABLE, "1")
}

pub fn is_rejoining() -> bool {
    std::env::var_os(REJOIN_VARIABLE).is_some()
}

fn with_variable(name: &str, value: &str) -> Outcome {
    let mut same = Command::new(std::env::current_exe()?);
    same.args(std::env::args_os().skip(1)).env(name, value);
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(&mut same);
    #[cfg(not(unix))]
    let error = std::io::ErrorKind::Unsupported;
    Err(format!("the executor cannot restart itself ({error}); start it again").into())
}
