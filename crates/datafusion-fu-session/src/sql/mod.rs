//! From text to parsed statements.

pub mod limits;
mod locations;
mod nesting;
pub mod refusals;
pub mod show;
mod split;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
pub use nesting::FlattenCoalesce;
pub use split::{Piece, Splitter};

/// Parses one statement that starts on `line` of its script.
pub fn parse(state: &SessionState, sql: &str, line: usize) -> Result<Statement> {
    let dialect = &state.config_options().sql_parser.dialect;
    state.sql_to_statement(sql, dialect).or_else(|error| match error.find_root() {
        // Again, so that the message counts lines as the script does.
        DataFusionError::SQL(..) => {
            let sql = "\n".repeat(line - 1) + sql;
            let again = || state.sql_to_statement(&sql, dialect);
            let parsed = locations::parse(state, &sql)?.map_or_else(again, Ok);
            parsed.map_err(|error| refusals::with_asof_hint(error, &sql))
        }
        _ => Err(error),
    })
}
