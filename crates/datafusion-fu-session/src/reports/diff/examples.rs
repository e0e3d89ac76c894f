//! A few differences, with old and new values side by side.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::prelude::{DataFrame, ident};
use datafusion_fu::{DataFrameExt, Dedup};

use crate::execution;
use crate::failure::Failure;
use crate::reports::chart::{VALUE_WIDTH, aligned, clipped, excerpt, short_value, value};

const MAX_FIELDS: usize = 8;

/// The first `count` rows of each kind in `differences`, by `key`.
pub async fn show(differences: DataFrame, key: &[String], count: u16) -> Result<String, Failure> {
    let columns: Vec<_> =
        differences.schema().fields().iter().map(|field| ident(field.name())).collect();
    let order = if key.is_empty() { &columns[2..] } else { &columns[..key.len()] };
    let first = differences
        .dedup(Dedup::earliest([ident("change")], order.to_vec()).with_n(count.into()))?;
    let rows = execution::collect(first.sort_by(order.to_vec())?).await?;
    let (keys, [change, _, old, new]) = rows.columns().split_at(key.len()) else {
        return Ok(String::new());
    };
    let rows_that_are = |kind: &'static str| {
        (0..rows.num_rows()).filter(move |row| change.as_string::<i32>().value(*row) == kind)
    };

    let mut text = String::new();
    let mut lines = vec![[key, &["column", "old", "new"].map(str::to_owned)].concat()];
    for row in rows_that_are("changed") {
        let keys = keys.iter().map(|key| short_value(key, row));
        lines.extend(changed(&rows, row, keys.collect::<Result<_, Failure>>()?)?);
    }
    if lines.len() > 1 {
        text += &format!("\nChanged rows\n{}", aligned(&lines, &[]));
    }
    for (kind, title, side) in [("added", "Added", new), ("missing", "Missing", old)] {
        let side = side.as_struct();
        // The key first, since a wide row is cut short.
        let mut columns: Vec<_> = side.fields().iter().zip(side.columns()).collect();
        columns.sort_by_key(|(field, _)| !key.contains(field.name()));
        let mut lines = vec![columns.iter().map(|(field, _)| field.name().clone()).collect()];
        for row in rows_that_are(kind) {
            let cells = columns.iter().map(|(_, column)| short_value(column, row));
            lines.push(cells.collect::<Result<_, Failure>>()?);
        }
        if lines.len() > 1 {
            text += &format!("\n{title} rows\n{}", excerpt(&lines));
        }
    }
    Ok(text)
}

/// A line for each changed field of one row.
fn changed(
    rows: &RecordBatch,
    row: usize,
    mut key: Vec<String>,
) -> Result<Vec<Vec<String>>, Failure> {
    let [_, fields, old, new] = &rows.columns()[key.len()..] else { return Ok(vec![]) };
    let fields = fields.as_list::<i32>().value(row);
    let mut lines = Vec::new();
    for path in fields.as_string::<i32>().iter().flatten().take(MAX_FIELDS) {
        let [old, new] = [old, new]
            .map(|side| field_at(side, path).map_or(Ok(String::new()), |c| value(c, row)));
        lines.push(
            [key.clone(), vec![path.to_owned()], where_they_differ(&old?, &new?).into()].concat(),
        );
        key.fill(String::new());
    }
    if fields.len() > MAX_FIELDS {
        lines.push([key, vec![format!("and {} more", fields.len() - MAX_FIELDS)]].concat());
    }
    Ok(lines)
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
