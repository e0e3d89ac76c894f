//! A few differences, with old and new values side by side.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::prelude::{DataFrame, ident};
use datafusion_fu::{DataFrameExt, Dedup};

use crate::execution;
use crate::failure::Failure;
use crate::output::clipped;
use crate::reports::report::{Cell, Report, Table};
use crate::reports::values::{VALUE_WIDTH, value, value_cell};

const MAX_FIELDS: usize = 8;

/// The first `count` rows of each kind in `differences`, by `key`.
pub async fn show(
    report: &mut Report,
    differences: DataFrame,
    key: &[String],
    count: u16,
) -> Result<(), Failure> {
    let columns: Vec<_> =
        differences.schema().fields().iter().map(|field| ident(field.name())).collect();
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
        let [old, new] = [old, new]
            .map(|side| field_at(side, path).map_or(Ok(String::new()), |c| value(c, row)));
        let texts = [path.to_owned()].into_iter().chain(where_they_differ(&old?, &new?));
        table.push(key.iter().cloned().chain(texts.map(Cell::Code)));
        key.fill(Cell::EMPTY);
    }
    if fields.len() > MAX_FIELDS {
        let more = Cell::Text(format!("and {} more", fields.len() - MAX_FIELDS));
        table.push(key.into_iter().chain([more]));
    }
    Ok(())
}

fn field_at<'a>(row: &'a ArrayRef, path: &str) -> Option<&'a ArrayRef> {
    let row = row.as_struct_opt()?;
    row.fields().iter().zip(row.columns()).find_map(|(field, column)| {
        match path.strip_prefix(field.name())? {
            "" => Some(column),
            rest => field_at(column, rest.strip_prefix('.')?),
        }
    })
}

/// Long values, cut so that their first difference shows.
fn where_they_differ(old: &str, new: &str) -> [String; 2] {
    let shared = old.chars().zip(new.chars()).take_while(|(old, new)| old == new).count();
    let is_long = [old, new].iter().any(|text| text.chars().count() > VALUE_WIDTH);
    [old, new].map(|text| match shared.checked_sub(VALUE_WIDTH / 3) {
        Some(skipped @ 1..) if is_long => clipped(
            &['…'].into_iter().chain(text.chars().skip(skipped)).collect::<String>(),
            VALUE_WIDTH,
        ),
        _ => clipped(text, VALUE_WIDTH),
    })
}
