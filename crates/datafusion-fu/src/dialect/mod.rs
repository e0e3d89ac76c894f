//! The everyday SQL of DuckDB and PostgreSQL, as `dfu` speaks it on top of DataFusion's.
//!
//! ```
//! use datafusion::execution::SessionStateBuilder;
//! use datafusion::prelude::SessionContext;
//! use datafusion_fu::{SessionStateBuilderExt, dialect};
//!
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! let builder = SessionStateBuilder::new_with_default_features().with_fu();
//! let ctx = SessionContext::new_with_state(dialect::with_dialect(builder).build());
//! let mut state = ctx.state();
//! let mut statement = dialect::parse(&state, "SELECT year(DATE '2026-01-31') ORDER BY ALL")?;
//! datafusion_fu::expand_table_arguments(&mut statement);
//! dialect::prepare(&mut state, &mut statement)?;
//! assert_eq!(state.statement_to_plan(statement).await?.schema().fields().len(), 1);
//! # Ok::<(), datafusion::error::DataFusionError>(())
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! All of it is gone once a statement is planned. What remains are DataFusion's own nodes and
//! functions, and some named `fu_...`, which every session with the pack has.

mod aliases;
mod functions;
mod nodes;
mod parse;
mod syntax;
mod types;

use std::sync::Arc;

pub use aliases::{Alias, aliases};
use datafusion::common::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::sql::parser::Statement;
pub(crate) use functions::add_to;
pub use parse::{parse, parse_expr, parse_tokens, tokenize};

pub use crate::common::types::sql_name as type_name;
use crate::corrections;

/// As an extension of a session's config.
#[derive(Debug)]
struct IsOn;

fn is_on(state: &SessionState) -> bool {
    state.config().get_extension::<IsOn>().is_some()
}

/// Turns the dialect and the [corrections] on, while a session with the pack is being built. Call it last.
pub fn with_dialect(builder: SessionStateBuilder) -> SessionStateBuilder {
    let mut builder = corrections::with_corrections(builder);
    builder.config().get_or_insert_default().set_extension(Arc::new(IsOn));
    builder.expr_planners().get_or_insert_default().insert(0, Arc::new(functions::Planner));
    builder.relation_planners().get_or_insert_default().splice(0..0, syntax::planners());
    if builder.type_planner().is_none() {
        builder = builder.with_type_planner(Arc::new(types::Planner));
    }
    builder
}

/// As [`corrections::prepare`], and also rewrites the dialect's syntax and functions if it is on.
pub fn prepare(state: &mut SessionState, statement: &mut Statement) -> Result<()> {
    if !is_on(state) {
        return corrections::prepare(state, statement);
    }
    syntax::rewrite(state, statement)?;
    corrections::prepare(state, statement)?;
    // The corrections have written out the tuples that are compared.
    syntax::tuples_as_structs(statement)
}
