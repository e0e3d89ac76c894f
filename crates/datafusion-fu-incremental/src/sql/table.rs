//! A table that refreshes whenever it is read.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, exec_err, plan_datafusion_err, plan_err};
use datafusion::datasource::TableType;
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::prelude::SessionContext;
use futures::future::ready;
use futures::{StreamExt, stream};

use crate::common::lazy;
use crate::common::lazy::{Batches, Plan};
use crate::run::answer;
use crate::run::answer::Way;
use crate::run::plan::RunPlan;
use crate::run::refresh::Refresh;
use crate::run::results;
use crate::{Incremental, report};

/// A table that came to read itself would never end.
const MAX_DEPTH: usize = 8;
struct Depth(usize);

#[derive(Debug, Clone)]
pub(super) enum Content {
    Answer(Incremental),
    Status(Incremental),
    Published(String),
}

#[derive(Debug, Clone)]
pub(crate) struct IncrementalTable {
    pub(super) content: Content,
    schema: SchemaRef,
}

impl IncrementalTable {
    pub fn answer(run_plan: &RunPlan) -> Self {
        let mut job = run_plan.job.clone().rebuild(false);
        job.results = None;
        Self { content: Content::Answer(job), schema: Arc::clone(&run_plan.schema) }
    }

    pub(super) fn status(job: Incremental) -> Result<Self> {
        Ok(Self { content: Content::Status(job), schema: report::batch_of(&[])?.schema() })
    }

    pub(super) async fn published(location: &str, state: &SessionState) -> Result<Self> {
        let schema = results::newest(state, location).await?.schema();
        Ok(Self { content: Content::Published(location.to_owned()), schema })
    }

    async fn rows(self, state: SessionState) -> Result<Batches> {
        match &self.content {
            Content::Answer(job) => {
                let outcome = crate::run::execute::run(job, &state).await?;
                outcome.check_complete()?;
                self.check_columns(&outcome.refresh.run_plan.schema)?;
                Ok(answer::batches(&outcome.refresh, Way::FromState))
            }
            Content::Status(job) => {
                let refresh = Refresh::open(RunPlan::fresh(job, &state).await?, false).await?;
                Ok(stream::once(ready(refresh.report.to_batch())).boxed())
            }
            Content::Published(location) => {
                let table = results::newest(&state, location).await?;
                self.check_columns(&table.schema())?;
                let frame = SessionContext::new_with_state(state).read_table(table)?;
                Ok(frame.execute_stream().await?.boxed())
            }
        }
    }

    fn check_columns(&self, now: &SchemaRef) -> Result<()> {
        match now.fields() == self.schema.fields() {
            true => Ok(()),
            false => exec_err!(
                "incremental: the result's columns have changed since the table was created; \
                 create it again"
            ),
        }
    }
}

pub(super) fn state_of(session: &dyn Session) -> Result<&SessionState> {
    let state = session.as_any().downcast_ref();
    state.ok_or_else(|| plan_datafusion_err!("incremental: the session must be a SessionState"))
}

#[async_trait]
impl TableProvider for IncrementalTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let (table, mut state) = (self.clone(), state_of(session)?.clone());
        let depth = state.config().get_extension::<Depth>().map_or(0, |depth| depth.0);
        if depth == MAX_DEPTH {
            return plan_err!(
                "incremental: tables that read each other nest at most {MAX_DEPTH} deep; check \
                 that none reads itself"
            );
        }
        state.config_mut().set_extension(Arc::new(Depth(depth + 1)));
        let rows = lazy::partition(&self.schema, move |_| table.clone().rows(state.clone()));
        lazy::table(rows)?.scan(session, projection, filters, limit).await
    }
}
