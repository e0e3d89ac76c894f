//! The subcommands. Each gets the shared flags, and runs with progress and Ctrl-C handled.

mod diff;
mod incremental;
mod input;
mod profile;
mod query;
mod test;
mod why;

use std::io::Write;
use std::process::ExitCode;

use datafusion::prelude::DataFrame;
use datafusion_fu_session::Failure;
use datafusion_fu_session::reports::Report;

use crate::options::Options;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compare two tables; exits 0 if they are equal, 1 if they differ and 2 on an error
    Diff(diff::Diff),
    /// Refresh a GROUP BY over a window of days, reading only the days that changed
    #[command(subcommand)]
    Incremental(incremental::Incremental),
    /// Describe each column of a table: its NULLs, distinct values, range and histogram
    Profile(profile::Profile),
    /// Run sqllogictest files, each in a session of its own
    Test(test::Test),
    /// Show which joins and filters of a query drop how many rows; exits 1 if --verify fails
    Why(why::Why),
}

impl Command {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        match self {
            Self::Diff(diff) => diff.run(options).await,
            Self::Incremental(action) => action.run(options).await,
            Self::Profile(profile) => profile.run(options).await,
            Self::Test(test) => test.run(options).await,
            Self::Why(why) => why.run(options).await,
        }
    }

    /// The exit status when `run` returns an error.
    pub fn error_status(&self) -> u8 {
        match self {
            Self::Diff(_) | Self::Incremental(_) | Self::Why(_) => 2,
            Self::Profile(_) | Self::Test(_) => 1,
        }
    }
}

async fn print(rows: DataFrame, options: &Options) -> Result<(), Failure> {
    let printer = crate::console::printer(options.format(), "--format csv");
    printer
        .print(datafusion_fu_session::start(rows).await?, crate::console::Stdout::new())
        .await
        .map(drop)
}

fn print_report(report: &Report, options: &Options) -> Result<(), Failure> {
    crate::console::end_progress();
    Ok(std::io::stdout().write_all(report.render(options.format()).as_bytes())?)
}
