//! A few of the rows that each check drops.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::prelude::{Column, DataFrame, ident};
use datafusion_fu::{DataFrameExt, Dedup};

use super::{PREFIX, funnel, numbered_columns};
use crate::execution;
use crate::failure::Failure;
use crate::reports::report::{Report, Table};
use crate::reports::values::value_cell;

/// For each of `steps`, the `count` least rows that it drops.
pub async fn show(
    report: &mut Report,
    query: &DataFrame,
    steps: &RecordBatch,
    count: u16,
) -> Result<(), Failure> {
    let reason = ident(format!("{PREFIX}dropped_by"));
    let dropped = query.clone().enrich_with_prefix(PREFIX)?.filter(reason.clone().is_not_null())?;
    let dropped = dropped.select([reason.clone()].into_iter().chain(numbered_columns(query)))?;
    let order: Vec<_> = dropped.schema().fields().iter().skip(1).map(|f| ident(f.name())).collect();
    let least = dropped.dedup(Dedup::earliest([reason], order.clone()).with_n(count.into()))?;
    let rows = execution::collect(least.sort_by(order)?).await?;

    let columns = query.schema().columns();
    let name = |column: &Column| match columns.iter().filter(|c| c.name == column.name).count() {
        1 => column.name.clone(),
        _ => column.flat_name(),
    };
    let header: Vec<_> = columns.iter().map(name).collect();
    for (step, label) in (1..).zip(funnel::labels(steps)) {
        let mut table = Table::new(&header).excerpt();
        for (row, reason) in rows.column(0).as_string_view().iter().enumerate() {
            if reason == Some(label) {
                let cells = rows.columns()[1..].iter().map(|column| value_cell(column, row));
                table.push(cells.collect::<Result<Vec<_>, _>>()?);
            }
        }
        report.section(format!("Dropped at {step}: {label}"), table);
    }
    Ok(())
}
