//! Corrections of DataFusion 55, with which plain SQL gives SQL's answer or an error.
//!
//! ```
//! use datafusion::prelude::SessionContext;
//! use datafusion_fu::corrections;
//!
//! # tokio::runtime::Runtime::new()?.block_on(async {
//! let ctx = SessionContext::new();
//! let rows = corrections::sql(&ctx, "VALUES (7), (7), (7) EXCEPT ALL VALUES (7)").await?;
//! assert_eq!(rows.count().await?, 2);
//! # Ok::<(), datafusion::error::DataFusionError>(())
//! # })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each fault has a file here, and one of the same name in `sqllogic/corrections/`. A test fails as
//! soon as DataFusion passes that by itself, and then both can go. Those that take only a
//! setting or a rule left out are in `install.rs` and `settings.slt`.
//!
//! No function is replaced under its own name. A call becomes one of a function `fu_...`, which every
//! session with the pack has, so a plan means the same in each process of a cluster.

mod aggregate_filters;
mod aggregate_orders;
mod aggregates;
mod ambiguous_names;
mod argument_errors;
mod bare_from;
mod cast_statistics;
mod constant_filters;
mod date_arithmetic;
mod decimal_literals;
mod distinct_aliases;
mod distinct_from;
mod equal_keys;
mod false_keys;
mod false_orders;
mod guard;
mod ignored_syntax;
mod in_lists;
mod install;
mod join_filters;
mod join_keys;
mod joined_keys;
mod lambdas;
mod leaf_pushdown;
mod list_length;
mod list_text;
mod lossy_casts;
mod map_entries;
mod named_windows;
mod nth_items;
mod null_structs;
mod offsets;
mod overflow;
mod row_comparisons;
mod same_names;
mod set_operations;
mod shared;
mod shortcuts;
mod similar_to;
mod subqueries;
mod table_sample;
mod time_units;
mod to_char;
mod using;
mod using_names;
mod volatile_calls;
mod volatile_ctes;
pub(crate) mod walk;
mod zones;

pub use argument_errors::explain;
use datafusion::common::Result;
use datafusion::prelude::{DataFrame, SessionContext};
pub(crate) use install::add_to;
pub use install::{are_on, correct_aggregates, prepare, with_corrections};

/// As [`SessionContext::sql`], with every correction and `ASOF JOIN`. It calls [`register`] first.
pub async fn sql(ctx: &SessionContext, text: &str) -> Result<DataFrame> {
    register(ctx)?;
    let mut state = ctx.state();
    let mut statement = state.sql_to_statement(text, &state.config_options().sql_parser.dialect)?;
    crate::functions::events::asof::nest_joins(&mut statement);
    prepare(&mut state, &mut statement)?;
    ctx.execute_logical_plan(state.statement_to_plan(statement).await.map_err(explain)?).await
}

/// Adds the corrections of plans to `ctx`, which has the pack. They hold for DataFrames too. Those
/// of syntax need [`sql`] or [`prepare`]. A second call changes nothing.
pub fn register(ctx: &SessionContext) -> Result<()> {
    let state = ctx.state_ref();
    let mut state = state.write();
    if !are_on(&state) {
        *state = crate::planner::rebuild::rebuild(&state, with_corrections);
    }
    Ok(())
}
