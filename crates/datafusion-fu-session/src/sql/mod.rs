//! From text to parsed statements.

pub mod describe;
pub mod limits;
mod locations;
mod nesting;
pub mod refusals;
pub mod show;
mod split;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion_fu::dialect;
pub use nesting::FlattenCoalesce;
pub use split::{Piece, Splitter};

pub fn parse(state: &SessionState, sql: &str) -> Result<Statement> {
    dialect::parse(state, sql).or_else(|error| match error.find_root() {
        DataFusionError::SQL(..) => locations::parse(state, sql)?.ok_or(error),
        _ => Err(error),
    })
}
