//! Finds the intervals that overlap another, in time that follows the matches and not the widths.
//!
//! Intervals lie in order of their key and their low end, so those that start early enough are a
//! run. Each links to the nearest earlier one that ends later, and a search follows these links
//! past all that end too early.

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use itertools::Itertools;

use super::unmatched::Unmatched;
use super::words::Words;
use crate::common::kernels::{KeyIndex, NO_ROW};

#[derive(Debug, Clone, Copy)]
struct Entry {
    high: u64,
    row: u32,
    /// The nearest earlier entry of this key with a greater `high`, or [`NO_ROW`].
    parent: u32,
    /// An entry further along the parents, spaced as in a skew-binary list, or this one.
    jump: u32,
    depth: u32,
}

#[derive(Debug)]
pub(super) struct Index {
    keys: KeyIndex,
    /// By the first row of a key: where its entries start and end.
    spans: Vec<(u32, u32)>,
    lows: Vec<u64>,
    entries: Vec<Entry>,
}

/// The entries that one row has yet to try.
#[derive(Debug, Clone, Copy)]
pub(super) struct Search {
    start: u32,
    end: u32,
    low: u64,
}

impl Search {
    pub fn is_over(&self) -> bool {
        self.end == self.start
    }

    /// As [`Index::next`], for the entries that are `unmatched`.
    pub fn next_of(&mut self, unmatched: &Unmatched) -> Option<u32> {
        let found = unmatched.last(self.start as usize..self.end as usize, self.low);
        self.end = found.map_or(self.start, |entry| entry as u32);
        found.map(|entry| entry as u32)
    }
}

impl Index {
    /// At most what building an index of this many rows allocates.
    pub fn bytes_for(rows: usize) -> usize {
        KeyIndex::bytes_for(rows) + rows * (size_of::<Entry>() + 7 * size_of::<u64>())
    }

    pub fn new(keys: &[ArrayRef], words: &Words) -> Result<Self> {
        let rows = words.lows.len();
        let key_index = KeyIndex::new(keys, rows)?;
        let firsts = first_rows(&key_index, keys, words)?;
        let usable =
            firsts.iter().zip(&words.lows).zip(0..).filter(|((first, _), _)| **first != NO_ROW);
        let mut order =
            usable.map(|((first, low), row): (_, u32)| (*first, *low, row)).collect_vec();
        order.sort_unstable();

        let (mut spans, mut entries) =
            (vec![(0, 0); rows], Vec::<Entry>::with_capacity(order.len()));
        for of_key in order.chunk_by(|a, b| a.0 == b.0) {
            spans[of_key[0].0 as usize] =
                (entries.len() as u32, (entries.len() + of_key.len()) as u32);
            let mut parent = NO_ROW;
            for (_, _, row) in of_key {
                let (high, own) = (words.highs[*row as usize], entries.len() as u32);
                while entries.get(parent as usize).is_some_and(|entry| entry.high <= high) {
                    parent = entries[parent as usize].parent;
                }
                let (jump, depth) = entries.get(parent as usize).map_or((own, 0), |above| {
                    let far = entries[above.jump as usize];
                    let doubles =
                        above.depth - far.depth == far.depth - entries[far.jump as usize].depth;
                    (if doubles { far.jump } else { parent }, above.depth + 1)
                });
                entries.push(Entry { high, row: *row, parent, jump, depth });
                parent = own;
            }
        }
        Ok(Self {
            keys: key_index,
            spans,
            lows: order.iter().map(|(_, low, _)| *low).collect(),
            entries,
        })
    }

    pub fn searches(&self, keys: &[ArrayRef], words: &Words) -> Result<Vec<Search>> {
        let span = |first: u32| self.spans.get(first as usize).copied().unwrap_or_default();
        let spans = first_rows(&self.keys, keys, words)?.into_iter().map(span).collect_vec();
        // Binary searches in step, so that the processor overlaps their cache misses.
        let mut windows = spans.iter().map(|(start, end)| (*start, end - start)).collect_vec();
        let longest = windows.iter().map(|(_, length)| *length).max().unwrap_or(0);
        for _ in 0..u32::BITS - longest.leading_zeros() {
            for ((base, length), high) in
                windows.iter_mut().zip(&words.highs).filter(|((_, length), _)| *length > 0)
            {
                let step = length.div_ceil(2);
                *base += step * u32::from(self.lows[(*base + step - 1) as usize] <= *high);
                *length -= step;
            }
        }
        let searches = spans.iter().zip(windows).zip(&words.lows);
        Ok(searches
            .map(|(((start, _), (end, _)), low)| Search { start: *start, end, low: *low })
            .collect())
    }

    pub fn unmatched(&self) -> Unmatched {
        Unmatched::new(self.entries.iter().map(|entry| entry.high))
    }

    pub fn row(&self, entry: u32) -> u32 {
        self.entries[entry as usize].row
    }

    /// The next entry that `search` finds.
    #[inline]
    pub fn next(&self, search: &mut Search) -> Option<u32> {
        if search.is_over() {
            return None;
        }
        let mut at = std::mem::replace(&mut search.end, search.start) - 1;
        loop {
            let entry = self.entries.get(at as usize)?;
            if entry.high >= search.low {
                search.end = at;
                return Some(at);
            }
            let may_jump = entry.jump != at && self.entries[entry.jump as usize].high < search.low;
            at = if may_jump { entry.jump } else { entry.parent };
        }
    }
}

/// For each row, the first indexed row with its key, or [`NO_ROW`] if it can match nothing.
fn first_rows(index: &KeyIndex, keys: &[ArrayRef], words: &Words) -> Result<Vec<u32>> {
    let mut firsts = index.first_rows(keys, words.lows.len())?;
    words
        .nulls
        .iter()
        .for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| firsts[row] = NO_ROW));
    Ok(firsts)
}
