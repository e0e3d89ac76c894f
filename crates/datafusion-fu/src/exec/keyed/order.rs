//! Puts rows that are in memory in order of key and time.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{SortOptions, take_record_batch};
use datafusion::common::Result;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlanProperties;
use itertools::Itertools;

use super::Piece;
use crate::common::canonical::canonical;
use crate::common::group_values::GroupIndexer;
use crate::common::kernels::{ByGroup, RowOrder, as_bits, normalized_keys, words_are_exact};
use crate::exec::Plan;

#[derive(Debug)]
pub(crate) struct KeyOrder {
    /// With none, all rows are one series.
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    /// The time, then what breaks its ties. With none, a key's rows come in any order.
    pub by: Vec<PhysicalSortExpr>,
}

/// Rows, and the order to take them in.
pub(crate) struct Grouped {
    pub(super) rows: RecordBatch,
    pub(super) order: UInt32Array,
    /// Where in `order` each key's rows start and end.
    bounds: Vec<usize>,
}

impl KeyOrder {
    /// DataFusion's windows tell float keys apart by their bits.
    pub(super) fn keys_of(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let keys = evaluate_expressions_to_arrays(&self.keys, rows)?;
        keys.iter().map(|key| canonical(&as_bits(key)?)).collect()
    }

    pub(super) fn times_of(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        Ok(self.by[0].evaluate_to_sort_column(rows)?.values)
    }

    pub(super) fn group(&self, rows: RecordBatch) -> Result<Grouped> {
        if self.keys.is_empty() {
            let bounds = vec![0, rows.num_rows()];
            return self.sort_within(rows, bounds);
        }
        let (groups, count) = GroupIndexer::number(&self.keys_of(&rows)?)?;
        self.sort(rows, |items| {
            ByGroup::new(count, groups.iter().copied().zip(items.iter().copied()))
        })
    }

    /// For rows that are already together by key, between these `bounds`.
    pub fn sort_within(&self, rows: RecordBatch, bounds: Vec<usize>) -> Result<Grouped> {
        self.sort(rows, |items| ByGroup { items, bounds })
    }

    /// Sorts one word for each row, which has the row's number below as much of its time as fits.
    fn sort(
        &self,
        rows: RecordBatch,
        group: impl FnOnce(Vec<u64>) -> ByGroup<u64>,
    ) -> Result<Grouped> {
        let row_bits = usize::BITS - rows.num_rows().leading_zeros();
        let row_of = |item: &u64| (item & ((1 << row_bits) - 1)) as usize;
        let by_key = match self.by.first() {
            None => group((0..rows.num_rows() as u64).collect()),
            Some(time) => {
                let (items, is_exact) = packed(&self.times_of(&rows)?, time.options, row_bits);
                let ties = &self.by[usize::from(is_exact)..];
                let columns =
                    evaluate_expressions_to_arrays(ties.iter().map(|by| &by.expr), &rows)?;
                let tie_order =
                    RowOrder::new(columns.iter().zip(ties.iter().map(|by| by.options)))?;
                let mut by_key = group(items);
                by_key.for_each_group(|_, items| {
                    sort_words(items);
                    let is_tied = |a: &u64, b: &u64| a >> row_bits == b >> row_bits;
                    if !ties.is_empty() && items.windows(2).any(|pair| is_tied(&pair[0], &pair[1]))
                    {
                        for tie in items.chunk_by_mut(is_tied) {
                            tie.sort_unstable_by(|a, b| tie_order.compare(row_of(a), row_of(b)));
                        }
                    }
                });
                by_key
            }
        };
        let order =
            UInt32Array::from_iter_values(by_key.items.iter().map(|item| row_of(item) as u32));
        Ok(Grouped { rows, order, bounds: by_key.bounds })
    }

    /// The order of `input`, if that is by the keys and then the time.
    pub(super) fn met_by(&self, input: &Plan) -> Result<Option<LexOrdering>> {
        let known = input.equivalence_properties();
        let (keys, _) = known.find_longest_permutation(&self.keys)?;
        let order: Vec<_> = keys.iter().chain(self.by.first()).cloned().collect();
        let is_met = keys.len() == self.keys.len() && known.ordering_satisfy(order.clone())?;
        Ok(LexOrdering::new(order).filter(|_| is_met))
    }
}

/// A word for each of `times`, and whether rows whose words agree above `row_bits` have equal times.
fn packed(times: &ArrayRef, options: SortOptions, row_bits: u32) -> (Vec<u64>, bool) {
    let mut words = normalized_keys(times, options);
    // NULL has an extreme word, which would leave few bits to tell the others apart.
    let nulls = times.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let widen = |(least, most): (u64, u64), word: &u64| (least.min(*word), most.max(*word));
    let (least, most) = match &nulls {
        None => words.iter().fold((u64::MAX, 0), widen),
        Some(nulls) => nulls.valid_indices().map(|row| &words[row]).fold((u64::MAX, 0), widen),
    };
    let dropped = row_bits.saturating_sub(most.saturating_sub(least).leading_zeros());
    for (word, row) in words.iter_mut().zip(0..) {
        *word = most.min(*word).saturating_sub(least) >> dropped << row_bits | row;
    }
    (words, dropped == 0 && nulls.is_none() && words_are_exact(times.data_type()))
}

/// Most keys have few rows, for which an insertion sort with no branches is faster than the library's.
#[inline]
fn sort_words(words: &mut [u64]) {
    if words.len() > 32 {
        return words.sort_unstable();
    }
    for end in 1..words.len() {
        let mut moving = words[end];
        for word in &mut words[..end] {
            (*word, moving) = (moving.min(*word), moving.max(*word));
        }
        words[end] = moving;
    }
}

impl Grouped {
    /// Of about `step` rows each. Only a longer key is parted, and with `whole_keys` none is.
    pub fn pieces(self, step: usize, whole_keys: bool) -> impl Iterator<Item = Result<Piece>> {
        let Self { rows, order, bounds } = self;
        let (mut start, mut next) = (0, 1);
        std::iter::from_fn(move || {
            let ends = bounds.get(next..).filter(|ends| !ends.is_empty())?;
            let wanted = order.len().min(start + step);
            let last = ends.partition_point(|end| *end < wanted);
            let is_open = !whole_keys && ends[last] > wanted + step;
            let end = if is_open { wanted } else { ends[last] };
            let own = [&start].into_iter().chain(&ends[..last]).chain([&end]);
            let own = own.map(|bound| bound - start).collect_vec();
            let rows = take_record_batch(&rows, &order.slice(start, end - start));
            (start, next) = (end, next + last + usize::from(!is_open));
            Some(rows.map(|rows| Piece { rows, bounds: own, is_open }).map_err(Into::into))
        })
    }
}
