//! `dfu profile TABLE`

use std::process::ExitCode;

use datafusion::prelude::col;
use datafusion_fu::DataFrameExt;
use datafusion_fu_session::reports::profile::report;
use datafusion_fu_session::{Failure, Session};

use super::input;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Profile {
    /// A file, glob or folder, a name given with --table, a query or a .sql file
    // The flag --table has the plain name.
    #[arg(value_name = "TABLE")]
    input: String,
    /// Be exact for columns of up to this many distinct values [default: 10000, or 1000 past 200 fields]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cap: Option<u64>,
}

impl Profile {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        let session = Session::new(&options.session())?;
        let input = input::open(&session, &self.input, "query").await?;
        let columns = input.rows.schema().fields().len();
        let profile = match self.cap {
            Some(cap) => input.rows.profile_with_cap(cap)?,
            None => input.rows.profile()?,
        };
        let profile = profile.sort_by(vec![col("position")])?;
        if options.format().is_for_people() {
            super::print_report(&report(&input.name, columns, profile).await?, options)?;
        } else {
            super::print(profile, options).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
