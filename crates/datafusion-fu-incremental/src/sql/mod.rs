//! `CREATE EXTERNAL TABLE ... STORED AS INCREMENTAL`, and `incremental_status`.

mod options;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{
    Session, TableFunctionArgs, TableFunctionImpl, TableProvider, TableProviderFactory,
};
use datafusion::common::{Result, TableReference, plan_err};
use datafusion::logical_expr::{CreateExternalTable, Expr};
use datafusion::prelude::SessionContext;
use futures::FutureExt;

pub(crate) use table::IncrementalTable;
use table::{Content, state_of};

use crate::report::{Report, Watcher};
use crate::run::plan::RunPlan;

const FORMAT: &str = "INCREMENTAL";
const STATUS: &str = "incremental_status";

/// Adds `STORED AS INCREMENTAL` and `incremental_status` to `ctx`, unless the host has its own.
///
/// ```sql
/// CREATE EXTERNAL TABLE m STORED AS INCREMENTAL LOCATION 'state/'
/// OPTIONS ('fu.window' 'last 30 days', 'fu.query' 'SELECT k, count(*) FROM events GROUP BY k');
/// SELECT * FROM m;
/// SELECT * FROM incremental_status('m');
/// ```
pub fn register(ctx: &SessionContext) {
    let state = ctx.state_ref();
    let mut state = state.write();
    state.table_factories_mut().entry(FORMAT.to_owned()).or_insert(Arc::new(Factory));
    if !state.table_functions().contains_key(STATUS) {
        state.register_udtf(STATUS, Arc::new(Status));
    }
}

#[derive(Debug)]
struct Factory;

#[async_trait]
impl TableProviderFactory for Factory {
    async fn create(
        &self,
        session: &dyn Session,
        statement: &CreateExternalTable,
    ) -> Result<Arc<dyn TableProvider>> {
        let CreateExternalTable { schema, table_partition_cols, order_exprs, .. } = statement;
        let is_bare = schema.fields().is_empty()
            && table_partition_cols.is_empty()
            && order_exprs.is_empty()
            && !statement.unbounded;
        let ([location], true) = (&statement.locations[..], is_bare) else {
            return plan_err!(
                "incremental: the table takes one LOCATION and its OPTIONS, and gets its columns \
                 from the query; remove the rest"
            );
        };
        let state = state_of(session)?;
        if statement.options.is_empty() {
            return Ok(Arc::new(IncrementalTable::published(location, state).await?));
        }
        let job = options::job(location, &statement.options)?;
        Ok(Arc::new(IncrementalTable::answer(&RunPlan::fresh(&job, state).await?)))
    }
}

#[derive(Debug)]
struct Status;

impl TableFunctionImpl for Status {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let name = match call.exprs() {
            [Expr::Column(name)] => Some(name.quoted_flat_name()),
            [name] => name.as_literal().and_then(|name| name.try_as_str()?).map(str::to_owned),
            _ => None,
        };
        let Some(name) = name.map(TableReference::from) else {
            return plan_err!("{STATUS}: takes one table's name; write {STATUS}('daily')");
        };
        let schema = state_of(call.session())?.schema_for_ref(name.clone())?;
        let table = schema.table(name.table()).now_or_never().transpose()?.flatten();
        match table.as_ref().and_then(|table| table.downcast_ref::<IncrementalTable>()) {
            Some(IncrementalTable { content: Content::Answer(job), .. }) => {
                Ok(Arc::new(IncrementalTable::status(job.clone())?))
            }
            _ => plan_err!(
                "{STATUS}: {name} is no table STORED AS {FORMAT} with an fu.query; check the name"
            ),
        }
    }
}

/// Calls `watcher` after each day that any run in this session reads, those that SQL starts too.
pub fn on_progress(ctx: &SessionContext, watcher: impl Fn(&Report) + Send + Sync + 'static) {
    ctx.state_ref().write().config_mut().set_extension(Arc::new(Watcher(Some(Arc::new(watcher)))));
}
