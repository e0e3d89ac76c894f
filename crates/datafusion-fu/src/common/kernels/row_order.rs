//! Compares rows by several columns.

use std::cmp::Ordering;

use datafusion::arrow::array::{ArrayRef, DynComparator, make_comparator};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::Result;
use itertools::Itertools;

/// Arrow's order, in which floats go by their bits. With no columns, all rows are equal.
pub(crate) struct RowOrder(Vec<DynComparator>);

impl RowOrder {
    pub fn new<'a>(by: impl IntoIterator<Item = (&'a ArrayRef, SortOptions)>) -> Result<Self> {
        let by = by.into_iter().map(|(column, options)| make_comparator(column, column, options));
        Ok(Self(by.try_collect()?))
    }

    #[inline]
    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        self.0.iter().map(|by| by(a, b)).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}
