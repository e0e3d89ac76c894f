//! What SQL on files needs around DataFusion's planner.

mod letter_case;
mod ordering;
mod parameters;
mod paths;

use std::collections::HashMap;

use datafusion::arrow::datatypes::Fields;
use datafusion::common::{DataFusionError, Result, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement;
pub use ordering::check_order;
pub use parameters::Parameters;
pub use paths::mark_paths;

use crate::table::FileSchema;

/// As [`SessionState::statement_to_plan`], but an unquoted name finds a column in any letter case
/// if only one matches.
pub async fn plan_in_any_case(state: &SessionState, statement: Statement) -> Result<LogicalPlan> {
    // This opens the tables, whose columns are then known without another listing.
    let as_written = state.statement_to_plan(statement.clone()).await;
    if !state.config_options().sql_parser.enable_ident_normalization {
        return as_written;
    }
    let mut tables = HashMap::new();
    for name in state.resolve_table_references(&statement).unwrap_or_default() {
        tables.extend(columns_of(state, &name).await.map(|columns| (name, columns)));
    }
    let mut respelled = statement;
    let found = letter_case::respell(&mut respelled, &tables);
    let plan = match found.has_changed {
        true => match state.statement_to_plan(respelled).await {
            // The name was that of a column which a table function adds.
            Err(_) if as_written.is_ok() => as_written,
            plan => plan,
        },
        false => as_written,
    };
    plan.map_err(|error| match (error.find_root(), found.doubt) {
        (DataFusionError::Plan(problem), Some(doubt)) if problem.contains("Utf8") => {
            DataFusionError::Plan(format!("{problem}\n{doubt}"))
        }
        _ => error,
    })
}

async fn columns_of(state: &SessionState, name: &TableReference) -> Option<Fields> {
    let schema = state.schema_for_ref(name.clone()).ok()?;
    match schema.downcast_ref::<FileSchema>().filter(|files| files.location(name.table()).is_some())
    {
        Some(files) => files.last_columns(name.table()),
        None => Some(schema.table(name.table()).await.ok()??.schema().fields().clone()),
    }
}
