//! Finds the rows of a table that have a given key. NULL matches nothing, as in a join.

use std::hash::BuildHasher;

use datafusion::arrow::array::{Array, ArrayRef, DynComparator, make_comparator};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Result, exec_err};

use super::prefetch::{gather, prefetch};
use super::{is_word, key_words};

pub(crate) const NO_ROW: u32 = u32::MAX;
/// So that 32 bits number the slots.
const MAX_ROWS: usize = 1 << 29;

#[derive(Debug)]
pub(crate) struct KeyIndex {
    /// Kept where a word is only the hash of a key.
    hashed: Vec<ArrayRef>,
    table: Slots,
    /// For each row, the next with its key. Empty if no key repeats.
    next: Vec<u32>,
}

#[derive(Debug)]
enum Slots {
    /// For integers that lie close together. Ends with a [`NO_ROW`] for all that lie outside.
    Dense { least: u64, rows: Vec<u32> },
    /// Linear probing.
    Sparse { slots: Vec<(u64, u32)>, hasher: foldhash::fast::RandomState },
}

fn slot_count(rows: usize) -> usize {
    // A table that fits the cache can afford to be emptier, which saves second probes.
    (rows * if rows <= 1 << 14 { 8 } else { 2 }).next_power_of_two().max(2)
}

impl KeyIndex {
    /// At most what an index of this many rows allocates.
    pub fn bytes_for(rows: usize) -> usize {
        slot_count(rows) * size_of::<(u64, u32)>() + rows * (size_of::<u64>() + size_of::<u32>())
    }

    /// With no `keys`, every row matches.
    pub fn new(keys: &[ArrayRef], rows: usize) -> Result<Self> {
        if rows > MAX_ROWS {
            return exec_err!(
                "a joined table holds at most {MAX_ROWS} rows; SET fu.operators = false"
            );
        }
        let (words, nulls) = words_of(keys, rows)?;
        let is_exact = matches!(keys, [key] if is_word(key.data_type()));
        let hashed = if is_exact { vec![] } else { keys.to_vec() };
        let comparators = comparators(&hashed, &hashed)?;
        // Backwards, so that each key's rows are found in order.
        let valid = (0..rows).rev().filter(|row| nulls.as_ref().is_none_or(|n| n.is_valid(*row)));
        let signed = valid.clone().map(|row| words[row].cast_signed());
        let (least, most) = signed.fold((i64::MAX, i64::MIN), |(a, b), x| (a.min(x), b.max(x)));
        let span = usize::try_from(most.abs_diff(least)).ok();

        let mut next = Vec::new();
        let mut link = |first: &mut u32, row: usize| {
            if *first != NO_ROW {
                next.resize(rows, NO_ROW);
                next[row] = *first;
            }
            *first = row as u32;
        };
        let table = match span.filter(|span| is_exact && *span < 4 * slot_count(rows) - 1) {
            Some(span) => {
                let (least, mut rows) = (least.cast_unsigned(), vec![NO_ROW; span + 2]);
                valid.for_each(|row| link(&mut rows[words[row].wrapping_sub(least) as usize], row));
                Slots::Dense { least, rows }
            }
            None => {
                let mut slots = vec![(0, NO_ROW); slot_count(rows)];
                let hasher = foldhash::fast::RandomState::default();
                for row in valid {
                    let later = hasher.hash_one(words[row.saturating_sub(32)]) as usize;
                    prefetch(&slots, later & (slots.len() - 1));
                    let is_same = |other: u32| are_equal(&comparators, row, other);
                    let at = find(&slots, &hasher, words[row], is_same);
                    slots[at].0 = words[row];
                    link(&mut slots[at].1, row);
                }
                Slots::Sparse { slots, hasher }
            }
        };
        Ok(Self { hashed, table, next })
    }

    pub fn size(&self) -> usize {
        size_of_val(self.next.as_slice())
            + match &self.table {
                Slots::Dense { rows, .. } => size_of_val(rows.as_slice()),
                Slots::Sparse { slots, .. } => size_of_val(slots.as_slice()),
            }
    }

    pub fn is_unique(&self) -> bool {
        self.next.is_empty()
    }

    /// The row after `row` that has the same key, or [`NO_ROW`].
    pub fn next_row(&self, row: u32) -> u32 {
        self.next.get(row as usize).copied().unwrap_or(NO_ROW)
    }

    /// For each of `keys`, the first row that has it, or [`NO_ROW`].
    pub fn first_rows(&self, keys: &[ArrayRef], count: usize) -> Result<Vec<u32>> {
        let (words, nulls) = words_of(keys, count)?;
        let mut found = match &self.table {
            Slots::Dense { least, rows } => {
                let last = rows.len() as u64 - 1;
                let place = |word: &u64| word.wrapping_sub(*least).min(last) as u32;
                gather(rows, &words.iter().map(place).collect::<Vec<_>>())
            }
            Slots::Sparse { slots, hasher } => {
                let mut found = find_words(slots, hasher, &words);
                let comparators = comparators(keys, &self.hashed)?;
                for (key, row) in found.iter_mut().enumerate().filter(|_| !comparators.is_empty()) {
                    let is_same = |row: u32| are_equal(&comparators, key, row);
                    if *row != NO_ROW && !is_same(*row) {
                        *row = slots[find(slots, hasher, words[key], is_same)].1;
                    }
                }
                found
            }
        };
        if let Some(nulls) = nulls {
            (!nulls.inner()).set_indices().for_each(|key| found[key] = NO_ROW);
        }
        Ok(found)
    }
}

/// The slot that holds `word`, or the free one where it belongs.
fn find(
    slots: &[(u64, u32)],
    hasher: &foldhash::fast::RandomState,
    word: u64,
    is_same: impl Fn(u32) -> bool,
) -> usize {
    let mask = slots.len() - 1;
    let mut at = hasher.hash_one(word) as usize & mask;
    while slots[at].1 != NO_ROW && !(slots[at].0 == word && is_same(slots[at].1)) {
        at = (at + 1) & mask;
    }
    at
}

/// Probes in rounds with no branch, so that the processor overlaps the cache misses.
fn find_words(
    slots: &[(u64, u32)],
    hasher: &foldhash::fast::RandomState,
    words: &[u64],
) -> Vec<u32> {
    let mask = slots.len() - 1;
    let start = |word: &u64| hasher.hash_one(word) as usize;
    let met = gather(slots, &words.iter().map(|w| (start(w) & mask) as u32).collect::<Vec<_>>());
    let (mut open, mut count) = (vec![0_u32; words.len() + 1], 0);
    for ((word, (held, row)), key) in words.iter().zip(&met).zip(0..) {
        open[count] = key;
        count += usize::from((held != word) & (*row != NO_ROW));
    }
    let mut found: Vec<u32> = met.iter().map(|(_, row)| *row).collect();
    let mut step = 0;
    while count > 0 {
        step += 1;
        for key in &open[..count] {
            prefetch(slots, start(&words[*key as usize]).wrapping_add(step) & mask);
        }
        for index in 0..std::mem::take(&mut count) {
            let key = open[index];
            let word = &words[key as usize];
            let (held, row) = slots[start(word).wrapping_add(step) & mask];
            (found[key as usize], open[count]) = (row, key);
            count += usize::from((held != *word) & (row != NO_ROW));
        }
    }
    found
}

fn words_of(keys: &[ArrayRef], rows: usize) -> Result<(ScalarBuffer<u64>, Option<NullBuffer>)> {
    let union = |all: Option<NullBuffer>, key: &ArrayRef| {
        NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref())
    };
    let nulls = keys.iter().fold(None, union).filter(|nulls| nulls.null_count() > 0);
    if let [key] = keys
        && is_word(key.data_type())
    {
        return Ok((key_words(key), nulls));
    }
    let mut hashes = vec![0; rows];
    create_hashes(keys, &RandomState::with_seed(0x6675_5f69_6e64_6578), &mut hashes)?;
    Ok((hashes.into(), nulls))
}

fn comparators(left: &[ArrayRef], right: &[ArrayRef]) -> Result<Vec<DynComparator>> {
    let pairs = left.iter().zip(right);
    pairs.map(|(left, right)| Ok(make_comparator(left, right, SortOptions::default())?)).collect()
}

fn are_equal(comparators: &[DynComparator], left: usize, right: u32) -> bool {
    comparators.iter().all(|compare| compare(left, right as usize).is_eq())
}
