//! Lets an operator drop the rows that cannot change an aggregate, before it decodes them.

use std::any::Any;

use datafusion::arrow::compute::SortOptions;

use super::Bars;

/// The word of every row where an aggregate has no order: a group takes all rows, or none.
pub(crate) const UNORDERED: u64 = 1;

/// Some groups of one accumulator, and where their bars are wanted.
pub(crate) struct BarRequest<'a> {
    pub groups: &'a [usize],
    /// How many groups there are. Some may have had no row yet, and must still be given out.
    pub group_count: usize,
    pub bars: &'a mut Bars,
    /// For each of `groups`, its place in `bars`.
    pub places: &'a [u32],
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Screen {
    /// The argument whose normalized key is a row's word. Without one, that is [`UNORDERED`].
    pub order: Option<(usize, SortOptions)>,
    /// As for [`Bars::new`].
    pub n: usize,
    /// Gets the aggregate's own `GroupsAccumulator`.
    pub read_bars: fn(&mut dyn Any, BarRequest),
}
