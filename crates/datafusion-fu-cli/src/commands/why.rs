//! `dfu why SQL`

use std::process::ExitCode;

use datafusion_fu_session::reports::why;
use datafusion_fu_session::{Failure, Session, SessionOptions};

use super::query::QuerySource;
use crate::console;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Why {
    #[command(flatten)]
    query: QuerySource,
    /// Also run the query itself, and prove that its rows are the kept ones
    #[arg(long)]
    verify: bool,
    /// How many dropped rows to show for each step
    #[arg(long, value_name = "N", default_value_t = 3)]
    examples: u16,
}

impl Why {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        let reads_standard_input = !self.query.is_standard_input();
        let session = Session::new(&SessionOptions { reads_standard_input, ..options.session() })?;
        let query = session.query(&self.query.read()?).await?;
        let is_report = options.format().is_for_people();
        let analysis = why::analyze(&query, if is_report { self.examples } else { 0 }).await?;
        let mut verdict = None;
        if self.verify {
            let at = |error| Failure::from(error).at("--verify could not run the query itself");
            verdict = Some(why::verify(&query).await.map_err(at)?);
        }
        if is_report {
            let mut report = analysis.report()?;
            verdict.iter().for_each(|verdict| report.paragraph(verdict.to_string()));
            super::print_report(&report, options)?;
        } else {
            super::print(session.context().read_batch(analysis.rows()?)?, options).await?;
            verdict.iter().for_each(|verdict| console::say(&verdict.to_string()));
        }
        Ok(ExitCode::from(u8::from(verdict.is_some_and(|verdict| !verdict.agrees()))))
    }
}
