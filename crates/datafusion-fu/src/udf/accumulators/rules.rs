//! Which rows an aggregate takes in.

use datafusion::arrow::array::{Array, BooleanArray};
use datafusion::arrow::buffer::NullBuffer;

/// The rows that are not NULL and pass the aggregate's FILTER, or `None` for all of them.
pub(crate) fn selected_rows(
    nulls: Option<&NullBuffer>,
    filter: Option<&BooleanArray>,
) -> Option<NullBuffer> {
    let passed = filter.map(|filter| NullBuffer::new(filter.values().clone()));
    let passed = NullBuffer::union(passed.as_ref(), filter.and_then(Array::nulls));
    NullBuffer::union(nulls, passed.as_ref()).filter(|rows| rows.null_count() > 0)
}

/// Visits, in order, the [`selected_rows`] among the first `count`.
#[inline]
pub(crate) fn for_each_selected_row(
    count: usize,
    nulls: Option<&NullBuffer>,
    filter: Option<&BooleanArray>,
    visit: impl FnMut(usize),
) {
    match selected_rows(nulls, filter) {
        None => (0..count).for_each(visit),
        Some(rows) => rows.valid_indices().for_each(visit),
    }
}
