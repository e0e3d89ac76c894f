//! `dfu why SQL`

use std::io::Write;
use std::process::ExitCode;

use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;
use datafusion_fu::DataFrameExt;
use datafusion_fu_session::Failure;
use datafusion_fu_session::Session;
use datafusion_fu_session::output::Format;
use datafusion_fu_session::reports::why;

use crate::console;
use crate::options::Options;

#[derive(clap::Args)]
pub struct Why {
    /// A query that filters by joins and WHERE
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// Also run the query itself, and prove that its rows are the kept ones
    #[arg(long)]
    verify: bool,
    /// How many dropped rows to show for each check
    #[arg(long, value_name = "N", default_value_t = 3)]
    examples: u16,
}

impl Why {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        let session = Session::new(&options.session())?;
        let query = self.query(&session).await?;
        let steps = datafusion_fu_session::collect(query.clone().enrich_summary()?).await?;
        let is_report = options.format() == Format::Table;
        let mut text = String::new();
        if is_report {
            text += &why::funnel(&steps);
            if self.examples > 0 && steps.num_rows() > 0 && !query.schema().fields().is_empty() {
                text += &why::examples(&query, &steps, self.examples).await?;
            }
        }
        console::end_progress();
        if is_report {
            std::io::stdout().write_all(text.as_bytes())?;
        } else {
            super::print(session.context().read_batch(steps)?, options).await?;
        }
        if !self.verify {
            return Ok(ExitCode::SUCCESS);
        }
        let verdict = why::verify(query).await;
        let verdict =
            verdict.map_err(|failure| failure.at("--verify could not run the query itself"))?;
        console::end_progress();
        match is_report {
            true => writeln!(std::io::stdout(), "\n{verdict}")?,
            false => console::say(&verdict.to_string()),
        }
        Ok(ExitCode::from(u8::from(!verdict.agrees())))
    }

    async fn query(&self, session: &Session) -> Result<DataFrame, Failure> {
        use LogicalPlan::{Analyze, Copy, Ddl, DescribeTable, Dml, Explain, Statement};
        match session.plan(self.sql.trim_start_matches('\u{feff}'), 1).await? {
            Analyze(_) | Copy(_) | Ddl(_) | DescribeTable(_) | Dml(_) | Explain(_)
            | Statement(_) => {
                let message = "why: takes a query, got another kind of statement; pass its SELECT";
                Err(Failure::Error(message.to_owned()))
            }
            plan => Ok(DataFrame::new(session.context().state(), plan)),
        }
    }
}
