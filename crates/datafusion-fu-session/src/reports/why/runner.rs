//! Runs the plans that ask about a query, in that query's session.

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{DataFrame, Expr, ident, lit};

use crate::execution::collect;

pub struct Runner(pub SessionState);

impl Runner {
    pub fn frame(&self, plan: LogicalPlan) -> DataFrame {
        DataFrame::new(self.0.clone(), plan)
    }
}

pub async fn count_rows(rows: DataFrame) -> Result<u64> {
    Ok(count_at(&collect(rows.aggregate(vec![], vec![count(lit(1))])?).await?, 0, 0))
}

/// A `BIGINT` of a result. The sum of nothing is 0.
pub fn count_at(rows: &RecordBatch, column: usize, row: usize) -> u64 {
    let column = rows.column(column).as_primitive::<Int64Type>();
    if column.is_null(row) { 0 } else { column.value(row).unsigned_abs() }
}

/// `exprs` under names that cannot clash, and what then reads them.
pub fn numbered(stem: &str, exprs: impl IntoIterator<Item = Expr>) -> (Vec<Expr>, Vec<Expr>) {
    let name = |(index, expr): (usize, Expr)| {
        let name = format!("{stem}_{index}");
        (expr.alias(&name), ident(name))
    };
    exprs.into_iter().enumerate().map(name).unzip()
}

/// The columns of `rows` at these places, under these names.
pub fn named_columns<'a>(
    rows: &RecordBatch,
    columns: impl IntoIterator<Item = (&'a String, usize)>,
) -> Result<RecordBatch> {
    let columns = columns.into_iter().map(|(name, place)| (name, rows.column(place).clone()));
    let columns: Vec<_> = columns.collect();
    Ok(if columns.is_empty() { rows.project(&[])? } else { RecordBatch::try_from_iter(columns)? })
}
