//! Aligned text and bars, for reports.

use std::fmt::Write;

use datafusion::arrow::array::Array;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::failure::Failure;
use crate::output::printable;

const BAR_WIDTH: u64 = 30;
pub const VALUE_WIDTH: usize = 36;
const ROW_WIDTH: usize = 100;

/// A bar for `count` out of `full`. Any count above zero shows.
pub fn bar(count: u64, full: u64) -> String {
    let eighths =
        (u128::from(count) * u128::from(8 * BAR_WIDTH)).div_ceil(full.max(1).into()) as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// One value as a person reads it.
pub fn value(column: &dyn Array, row: usize) -> Result<String, Failure> {
    let (mut text, column) = (String::new(), column.slice(row, 1));
    if column.logical_null_count() > 0 {
        return Ok("NULL".to_owned());
    }
    datafusion_fu_files::encode::text(&column)?(0, &mut text)?;
    // Quotes show what the eye would miss.
    Ok(if text.is_empty() || text.trim() != text || text == "NULL" {
        format!("'{text}'")
    } else {
        text
    })
}

/// [`value`], cut to fit a cell.
pub fn short_value(column: &dyn Array, row: usize) -> Result<String, Failure> {
    Ok(clipped(&value(column, row)?, VALUE_WIDTH))
}

/// [`aligned`] rows, cut to fit a line.
pub fn excerpt(rows: &[Vec<String>]) -> String {
    aligned(rows, &[]).lines().map(|line| clipped(line, ROW_WIDTH) + "\n").collect()
}

/// `text`, made printable and cut to about `width` columns.
pub fn clipped(text: &str, width: usize) -> String {
    let (text, mut used) = (printable(text), 0);
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < width
    };
    if text.width() <= width {
        text.into_owned()
    } else {
        text.chars().take_while(fits).chain(['…']).collect()
    }
}

/// Indented lines whose cells are aligned: to the right in the columns `numeric`, else to the left.
pub fn aligned(rows: &[Vec<String>], numeric: &[usize]) -> String {
    let cell_width = |row: &Vec<String>, column: usize| match row.get(column) {
        // A row's last cell may run on.
        Some(cell) if column + 1 < row.len() || numeric.contains(&column) => {
            printable(cell).width()
        }
        _ => 0,
    };
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            let (cell, width) =
                (printable(cell), rows.iter().map(|row| cell_width(row, column)).max());
            let padding = " ".repeat(width.unwrap_or(0).saturating_sub(cell.width()));
            let (left, right) =
                if numeric.contains(&column) { (&*padding, &*cell) } else { (&*cell, &*padding) };
            line.extend(["  ", left, right]);
        }
        writeln!(text, "{}", line.trim_end()).ok();
    }
    text
}
