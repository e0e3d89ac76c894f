//! How a job is run from Rust.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::prelude::{DataFrame, SessionContext};

use crate::job::Incremental;
use crate::report::Report;
use crate::run::execute::Outcome;
use crate::run::plan::RunPlan;
use crate::run::refresh::Refresh;
use crate::sql::IncrementalTable;

impl Incremental {
    /// Writes nothing. The frame refreshes whenever it is executed, and the report says what a
    /// refresh would read now.
    pub async fn plan(&self, ctx: &SessionContext) -> Result<(DataFrame, Report)> {
        let refresh = Refresh::open(RunPlan::fresh(self, &ctx.state()).await?, false).await?;
        let table = IncrementalTable::answer(&refresh.run_plan);
        Ok((ctx.read_table(Arc::new(table))?, refresh.report.clone()))
    }

    /// Brings the state up to date, and publishes if asked to.
    pub async fn run(&self, ctx: &SessionContext) -> Result<Outcome> {
        crate::run::execute::run(self, &ctx.state()).await
    }
}
