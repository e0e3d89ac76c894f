//! Values as reports show them.

use datafusion::arrow::array::Array;
use indicatif::HumanCount;

use super::report::Cell;
use crate::failure::Failure;
use crate::output::clipped;

pub const VALUE_WIDTH: usize = 36;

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
pub fn value_cell(column: &dyn Array, row: usize) -> Result<Cell, Failure> {
    Ok(Cell::Code(clipped(&value(column, row)?, VALUE_WIDTH)))
}

/// As in `1 row` and `2,000 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
