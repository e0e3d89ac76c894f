//! Tables in memory, in place of DataFusion's, which the memory pool does not count and which a
//! failed statement leaves half changed.

mod changes;
mod table;

use std::sync::Arc;

pub use changes::plan_changes;
use datafusion::common::{exec_err, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::CreateMemoryTable;
use datafusion::prelude::{DataFrame, SessionContext};
use table::MemoryTable;

/// Runs `CREATE TABLE`. A table that it replaces stays until the new one is complete.
pub async fn create(ctx: &SessionContext, statement: CreateMemoryTable) -> Result<()> {
    let CreateMemoryTable {
        name,
        constraints,
        input,
        if_not_exists,
        or_replace,
        column_defaults,
        temporary,
    } = statement;
    match (ctx.table_exist(name.clone())?, if_not_exists, or_replace) {
        _ if temporary => return not_impl_err!("Temporary tables not supported"),
        (true, true, true) => return exec_err!("'IF NOT EXISTS' cannot coexist with 'REPLACE'"),
        (true, true, false) => return Ok(()),
        (true, false, false) => return exec_err!("Table '{name}' already exists"),
        _ => {}
    }
    let state = ctx.state();
    // Optimizing settles the columns' types.
    let schema = Arc::clone(state.optimize(&input)?.schema().inner());
    for (index, field) in schema.fields().iter().enumerate() {
        if schema.index_of(field.name())? != index {
            return plan_err!(
                "{name} would have two columns called \"{}\"; rename one with AS",
                field.name()
            );
        }
    }
    let table = MemoryTable::new(&name, schema, constraints, column_defaults, state.runtime_env());
    let rows =
        datafusion_fu_files::prepare_to_run(DataFrame::new(state, Arc::unwrap_or_clone(input)))
            .await?;
    table.insert(crate::execution::start(rows).await?, false).await?;
    ctx.deregister_table(name.clone())?;
    ctx.register_table(name, Arc::new(table)).map(drop)
}
