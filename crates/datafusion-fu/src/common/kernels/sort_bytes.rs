//! Whole rows as bytes that sort as the rows do.

use datafusion::arrow::array::{ArrayRef, LargeBinaryArray};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::row::{RowConverter, SortField};

/// `rows` byte strings, ordered by `columns` ascending with NULLs last. There may be no columns.
pub(crate) fn sort_bytes(
    columns: &[ArrayRef],
    rows: usize,
) -> Result<LargeBinaryArray, ArrowError> {
    if columns.is_empty() {
        return Ok(LargeBinaryArray::from_iter_values(std::iter::repeat_n([], rows)));
    }
    let options = SortOptions::new(false, false);
    let fields =
        columns.iter().map(|c| SortField::new_with_options(c.data_type().clone(), options));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(columns)?;
    Ok(LargeBinaryArray::from_iter_values(encoded.iter().map(|row| row.data())))
}
