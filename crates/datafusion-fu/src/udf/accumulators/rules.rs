//! Rules that all of the pack's aggregates share.

use datafusion::arrow::array::{Array, BooleanArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::common::{Result, plan_err};

/// The error for a window frame whose start moves: our states cannot forget a row.
pub(crate) fn refuse_sliding<T>(function: &str) -> Result<T> {
    plan_err!(
        "{function}: a window frame must start at UNBOUNDED PRECEDING, got a sliding one; \
         write ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW, or use GROUP BY"
    )
}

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
