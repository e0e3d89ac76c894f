//! Puts rows that are in memory in order of key and time.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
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
    /// The time, then what breaks its ties.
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
        self.sort(rows, |words| {
            ByGroup::new(count, groups.iter().copied().zip(words.iter().copied().zip(0..)))
        })
    }

    /// For rows that are already together by key, between these `bounds`.
    pub fn sort_within(&self, rows: RecordBatch, bounds: Vec<usize>) -> Result<Grouped> {
        self.sort(rows, |words| ByGroup { items: words.into_iter().zip(0..).collect(), bounds })
    }

    fn sort(
        &self,
        rows: RecordBatch,
        group: impl FnOnce(Vec<u64>) -> ByGroup<(u64, u32)>,
    ) -> Result<Grouped> {
        let times = self.times_of(&rows)?;
        let mut by_key = group(normalized_keys(&times, self.by[0].options));
        // NULL shares the word of an extreme time.
        let is_exact = words_are_exact(times.data_type()) && times.null_count() == 0;
        let ties = &self.by[usize::from(is_exact)..];
        let columns = evaluate_expressions_to_arrays(ties.iter().map(|by| &by.expr), &rows)?;
        let tie_order = RowOrder::new(columns.iter().zip(ties.iter().map(|by| by.options)))?;
        by_key.for_each_group(|_, events| {
            events.sort_unstable_by_key(|(word, _)| *word);
            if !ties.is_empty() {
                for tie in events.chunk_by_mut(|a, b| a.0 == b.0).filter(|tie| tie.len() > 1) {
                    tie.sort_unstable_by(|a, b| tie_order.compare(a.1 as usize, b.1 as usize));
                }
            }
        });
        let order = UInt32Array::from_iter_values(by_key.items.iter().map(|(_, row)| *row));
        Ok(Grouped { rows, order, bounds: by_key.bounds })
    }

    /// The order of `input`, if that is by the keys and then the time.
    pub(super) fn met_by(&self, input: &Plan) -> Result<Option<LexOrdering>> {
        let known = input.equivalence_properties();
        let (keys, _) = known.find_longest_permutation(&self.keys)?;
        let time = &self.by[0];
        let order: Vec<_> = keys.iter().chain([time]).cloned().collect();
        let is_met = keys.len() == self.keys.len() && known.ordering_satisfy(order.clone())?;
        Ok(LexOrdering::new(order).filter(|_| is_met))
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
