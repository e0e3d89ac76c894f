//! `dfu why SQL`

use std::process::ExitCode;

use datafusion_fu::DataFrameExt;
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
    /// How many dropped rows to show for each check
    #[arg(long, value_name = "N", default_value_t = 3)]
    examples: u16,
}

impl Why {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        let reads_standard_input = !self.query.is_standard_input();
        let session = Session::new(&SessionOptions { reads_standard_input, ..options.session() })?;
        let query = session.query(&self.query.read()?).await?;
        let steps = datafusion_fu_session::collect(query.clone().enrich_summary()?).await?;
        let mut verdict = None;
        if self.verify {
            let at = |failure: Failure| failure.at("--verify could not run the query itself");
            verdict = Some(why::verify(query.clone()).await.map_err(at)?);
        }
        if options.format().is_for_people() {
            let mut report = why::funnel(&steps);
            if self.examples > 0 && steps.num_rows() > 0 && !query.schema().fields().is_empty() {
                why::examples(&mut report, &query, &steps, self.examples).await?;
            }
            verdict.iter().for_each(|verdict| report.paragraph(verdict.to_string()));
            super::print_report(&report, options)?;
        } else {
            super::print(session.context().read_batch(steps)?, options).await?;
            verdict.iter().for_each(|verdict| console::say(&verdict.to_string()));
        }
        Ok(ExitCode::from(u8::from(verdict.is_some_and(|verdict| !verdict.agrees()))))
    }
}
