//! A few differences, with old and new values side by side.

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::prelude::{DataFrame, ident};
use datafusion_fu::{DataFrameExt, Dedup};

use super::contrast::contrast;
use super::fields::{field_at, key_count};
use crate::execution;
use crate::failure::Failure;
use crate::reports::report::{Cell, Report, Table};
use crate::reports::values::value_cell;

const MAX_FIELDS: usize = 8;

/// The first `count` rows of each kind in `differences`, by their key.
pub async fn show(report: &mut Report, differences: DataFrame, count: u16) -> Result<(), Failure> {
    let columns: Vec<_> =
        differences.schema().fields().iter().map(|field| ident(field.name())).collect();
    let key = differences.schema().fields()[..key_count(differences.schema().as_arrow())].iter();
    let key: Vec<_> = key.map(|field| field.name().clone()).collect();
    let order = if key.is_empty() { &columns[2..] } else { &columns[..key.len()] };
    let first = differences
        .dedup(Dedup::earliest([ident("change")], order.to_vec()).with_n(count.into()))?;
    let rows = execution::collect(first.sort_by(order.to_vec())?).await?;
    let (keys, [change, _, old, new]) = rows.columns().split_at(key.len()) else {
        return Ok(());
    };
    let rows_that_are = |kind: &'static str| {
        (0..rows.num_rows()).filter(move |row| change.as_string::<i32>().value(*row) == kind)
    };

    let mut table = Table::new(key.iter().map(String::as_str).chain(["column", "old", "new"]));
    for row in rows_that_are("changed") {
        let keys = keys.iter().map(|key| value_cell(key, row));
        add_changed(&mut table, &rows, row, keys.collect::<Result<_, Failure>>()?)?;
    }
    report.section("Changed rows", table);
    for (kind, title, side) in [("added", "Added", new), ("missing", "Missing", old)] {
        let side = side.as_struct();
        // The key first, since a wide row is cut short.
        let mut columns: Vec<_> = side.fields().iter().zip(side.columns()).collect();
        columns.sort_by_key(|(field, _)| !key.contains(field.name()));
        let mut table = Table::new(columns.iter().map(|(field, _)| field.name())).excerpt();
        for row in rows_that_are(kind) {
            let cells = columns.iter().map(|(_, column)| value_cell(column, row));
            table.push(cells.collect::<Result<Vec<_>, _>>()?);
        }
        report.section(format!("{title} rows"), table);
    }
    Ok(())
}

/// Adds a line for each changed field of one row.
fn add_changed(
    table: &mut Table,
    rows: &RecordBatch,
    row: usize,
    mut key: Vec<Cell>,
) -> Result<(), Failure> {
    let [_, fields, old, new] = &rows.columns()[key.len()..] else { return Ok(()) };
    let fields = fields.as_list::<i32>().value(row);
    for path in fields.as_string::<i32>().iter().flatten().take(MAX_FIELDS) {
        let texts = match [old, new].map(|side| field_at(side, path)) {
            [Some(old), Some(new)] => contrast([old, new], row)?,
            _ => Default::default(),
        };
        let texts = [path.to_owned()].into_iter().chain(texts);
        table.push(key.iter().cloned().chain(texts.map(Cell::Code)));
        key.fill(Cell::EMPTY);
    }
    if fields.len() > MAX_FIELDS {
        let more = Cell::Text(format!("and {} more", fields.len() - MAX_FIELDS));
        table.push(key.into_iter().chain([more]));
    }
    Ok(())
}
