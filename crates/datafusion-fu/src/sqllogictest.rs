//! Runs [sqllogictest](https://docs.rs/sqllogictest) files on any `SessionContext`.
//!
//! ```
//! use datafusion::prelude::SessionContext;
//! use datafusion_fu::sqllogictest::{Adapter, Runner};
//!
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! let ctx = SessionContext::new();
//! datafusion_fu::register_all(&ctx).unwrap();
//! let mut runner = Runner::new(|| async { Ok(Adapter::new(ctx.clone())) });
//! runner.run_script_async("query I\nSELECT 1 + 2\n----\n3").await.unwrap();
//! # });
//! ```

use async_trait::async_trait;
use datafusion::arrow::array::{Array, AsArray, RecordBatch, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, UInt64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, SessionContext};
use futures::future::BoxFuture;
pub use sqllogictest::Runner;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType};

/// A session, as the database of a [`Runner`].
///
/// Cells read as in DataFusion's own suites: `NULL`, `(empty)` for empty text, and floats rounded
/// to 12 places with no trailing zeros.
pub struct Adapter {
    plan: Box<dyn Fn(String) -> BoxFuture<'static, Result<DataFrame>> + Send + Sync>,
}

impl Adapter {
    /// Runs records on `ctx` as it is: register the pack and the tables first.
    pub fn new(ctx: SessionContext) -> Self {
        Self::with_planner(move |sql| {
            let ctx = ctx.clone();
            async move {
                let mut state = ctx.state();
                let mut statement = crate::dialect::parse(&state, &sql)?;
                crate::register::expand_table_arguments(&mut statement);
                crate::dialect::prepare(&mut state, &mut statement)?;
                let plan = state.statement_to_plan(statement).await;
                let plan = if crate::corrections::are_on(&state) {
                    plan.map_err(crate::corrections::explain)
                } else {
                    plan
                };
                ctx.execute_logical_plan(plan?).await
            }
        })
    }

    /// For a host that has its own way from SQL to a frame, in place of [`SessionContext::sql`].
    pub fn with_planner<F>(plan: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<DataFrame>> + Send + 'static,
    {
        Self { plan: Box::new(move |sql| Box::pin(plan(sql))) }
    }

    async fn execute(&self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let frame = (self.plan)(sql.to_owned()).await?;
        let writes = matches!(frame.logical_plan(), LogicalPlan::Dml(_) | LogicalPlan::Copy(_));
        let types: Vec<_> = frame.schema().fields().iter().map(|f| letter(f.data_type())).collect();
        let batches = frame.collect().await?;
        if writes || types.is_empty() {
            let counts = batches
                .iter()
                .filter_map(|b| b.columns().first()?.as_primitive_opt::<UInt64Type>());
            return Ok(DBOutput::StatementComplete(counts.flatten().flatten().sum()));
        }
        let rows: Vec<_> = batches.iter().map(rows).collect::<Result<_>>()?;
        Ok(DBOutput::Rows { types, rows: rows.concat() })
    }
}

impl std::fmt::Debug for Adapter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}

#[async_trait]
impl AsyncDB for Adapter {
    type Error = DataFusionError;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        self.execute(sql).await
    }

    async fn shutdown(&mut self) {}

    fn engine_name(&self) -> &str {
        "DataFusion"
    }
}

fn letter(data_type: &DataType) -> DefaultColumnType {
    match data_type {
        _ if data_type.is_integer() => DefaultColumnType::Integer,
        _ if data_type.is_numeric() => DefaultColumnType::FloatingPoint,
        _ if data_type.is_string() => DefaultColumnType::Text,
        _ => DefaultColumnType::Any,
    }
}

fn rows(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for column in batch.columns() {
        for (row, cell) in rows.iter_mut().zip(cells(column)?) {
            row.push(if cell.is_empty() { "(empty)".to_owned() } else { cell });
        }
    }
    Ok(rows)
}

fn cells(column: &dyn Array) -> Result<Vec<String>> {
    let options = FormatOptions::default().with_null("NULL");
    let formatter = ArrayFormatter::try_new(column, &options)?;
    let shown = (0..column.len()).map(|row| Ok(formatter.value(row).try_to_string()?));
    let shown: Vec<String> = shown.collect::<Result<_>>()?;
    if !column.data_type().is_floating() {
        return Ok(shown);
    }
    // Through the shortest text, so that the Float32 0.1 reads 0.1.
    let text = StringArray::from(shown);
    let floats = cast(&text, &DataType::Float64)?;
    let floats = floats.as_primitive::<Float64Type>().iter();
    Ok(floats.map(|value| value.map_or("NULL".to_owned(), rounded)).collect())
}

fn rounded(value: f64) -> String {
    if value.is_infinite() {
        return if value > 0.0 { "Infinity" } else { "-Infinity" }.to_owned();
    }
    let twelve_places: f64 = format!("{value:.12}").parse().unwrap_or(value);
    (twelve_places + 0.0).to_string()
}
