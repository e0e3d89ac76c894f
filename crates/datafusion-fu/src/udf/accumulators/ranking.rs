//! Puts candidates in their exact order, looking at their columns only where words tie.

use std::cell::LazyCell;
use std::cmp::Ordering;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, DynComparator, UInt32Array, make_comparator};
use datafusion::arrow::compute::{SortOptions, concat, interleave, take};
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::canonical::{canonical, needs_normalizing};
use crate::common::kernels::ByGroup;

/// The direction of the columns that only break ties.
pub(super) const TIE_BREAK: SortOptions = SortOptions { descending: false, nulls_first: false };

/// From one wanted row in this many, copying all of them first pays,
const DENSE: usize = 4;
/// if they are at most this many.
const CACHE_ROWS: usize = 1 << 17;

/// A row that may be among its group's first, and where its columns are.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Candidate {
    pub word: u64,
    pub group: u32,
    pub chunk: u32,
    pub row: u32,
}

/// The first `width` columns of `rows`, of which there is at least one.
pub(crate) fn gather(
    chunks: &[Vec<ArrayRef>],
    rows: &[Candidate],
    width: usize,
) -> Result<Vec<ArrayRef>> {
    let places = LazyCell::new(|| {
        rows.iter().map(|row| (row.chunk as usize, row.row as usize)).collect_vec()
    });
    let positions = positions_if_dense(chunks, rows);
    let column = |index: usize| {
        let pieces: Vec<&dyn Array> = chunks.iter().map(|chunk| chunk[index].as_ref()).collect();
        // Reading the pieces in order first spares a wait for main memory on each row.
        Ok(match positions.as_ref().filter(|_| pieces[0].data_type().is_primitive()) {
            Some(positions) => take(&concat(&pieces)?, positions, None)?,
            None => interleave(&pieces, &places)?,
        })
    };
    (0..width).map(column).collect()
}

/// Where `rows` lie in the chunks laid end to end, if they are a good share of a cache's worth.
fn positions_if_dense(chunks: &[Vec<ArrayRef>], rows: &[Candidate]) -> Option<UInt32Array> {
    let (mut starts, mut total) = (Vec::with_capacity(chunks.len()), 0);
    for chunk in chunks {
        starts.push(total as u32);
        total += chunk.first()?.len();
    }
    let position = |row: &Candidate| starts[row.chunk as usize] + row.row;
    (total <= CACHE_ROWS.min(DENSE * rows.len()))
        .then(|| UInt32Array::from_iter_values(rows.iter().map(position)))
}

/// The first `n` of each group's candidates, group after group.
pub(super) fn rank(
    candidates: &[Candidate],
    group_count: usize,
    n: usize,
    chunks: &[Vec<ArrayRef>],
    directions: &[SortOptions],
) -> Result<Vec<Candidate>> {
    let mut groups = ByGroup::new(group_count, candidates.iter().map(|c| (c.group as usize, *c)));
    let (mut ties, mut start) = (Vec::new(), 0);
    groups.for_each_group(|_, group| {
        if group.len() > 1 {
            group.sort_unstable_by_key(|candidate| candidate.word);
            let mut rank = 0;
            for run in group.chunk_by(|a, b| a.word == b.word) {
                if run.len() > 1 && rank < n {
                    ties.push(Tie {
                        rows: start + rank..start + rank + run.len(),
                        places: n - rank,
                    });
                }
                rank += run.len();
            }
        }
        start += group.len();
    });
    if !ties.is_empty() {
        break_ties(&mut groups.items, &ties, chunks, directions)?;
    }
    let mut winners = Vec::with_capacity(candidates.len().min(group_count.saturating_mul(n)));
    groups.for_each_group(|_, group| winners.extend(group.iter().take(n)));
    Ok(winners)
}

/// Rows with one word, which compete for this many places.
struct Tie {
    rows: Range<usize>,
    places: usize,
}

fn break_ties(
    rows: &mut [Candidate],
    ties: &[Tie],
    chunks: &[Vec<ArrayRef>],
    directions: &[SortOptions],
) -> Result<()> {
    let tied: Vec<_> = ties.iter().flat_map(|tie| &rows[tie.rows.clone()]).copied().collect();
    let comparators = comparators(&gather(chunks, &tied, chunks[0].len())?, directions)?;
    let compare = |a: &usize, b: &usize| {
        comparators
            .iter()
            .map(|by| by(*a, *b))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    };
    let (mut order, mut start) = (Vec::new(), 0);
    for tie in ties {
        order.clear();
        order.extend(start..start + tie.rows.len());
        start += tie.rows.len();
        if tie.places < order.len() {
            order.select_nth_unstable_by(tie.places - 1, compare);
            order.truncate(tie.places);
        }
        order.sort_unstable_by(compare);
        rows[tie.rows.clone()].iter_mut().zip(&order).for_each(|(row, from)| *row = tied[*from]);
    }
    Ok(())
}

/// The order columns as they are, the others by value, and last by what tells -0.0 from 0.0.
fn comparators(columns: &[ArrayRef], directions: &[SortOptions]) -> Result<Vec<DynComparator>> {
    let (order, others) = columns.split_at(directions.len());
    let mut keys: Vec<_> = order.iter().cloned().zip(directions.iter().copied()).collect();
    for column in others {
        keys.push((canonical(column)?, TIE_BREAK));
    }
    let lookalikes = others.iter().filter(|column| needs_normalizing(column.data_type()));
    keys.extend(lookalikes.map(|column| (column.clone(), TIE_BREAK)));
    keys.iter().map(|(column, options)| Ok(make_comparator(column, column, *options)?)).collect()
}
