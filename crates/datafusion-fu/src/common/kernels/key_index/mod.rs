//! Finds the rows of a table that have a given key. NULL matches nothing, as in a join.

mod sparse;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use datafusion::arrow::array::{Array, ArrayRef, DynComparator, make_comparator};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::SortOptions;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{Result, exec_err};

use super::prefetch::gather;
use super::{is_word, key_words};
use sparse::{Rows, Sparse, slot_count};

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
    Dense {
        least: u64,
        rows: Vec<u32>,
    },
    Sparse(Sparse),
}

impl KeyIndex {
    /// At most what an index of this many rows allocates.
    pub fn bytes_for(rows: usize) -> usize {
        // Each row has a word and a link, and may have to wait for its slot.
        Sparse::bytes_for(rows) + rows * (size_of::<u64>() + 2 * size_of::<u32>())
    }

    /// With no `keys`, every row matches.
    pub fn new(keys: &[ArrayRef], rows: usize) -> Result<Self> {
        Self::on_threads(keys, rows, 1)
    }

    /// As [`Self::new`], on up to this many `threads` if the table is large.
    pub fn on_threads(keys: &[ArrayRef], rows: usize, threads: usize) -> Result<Self> {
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

        let next = OnceLock::<Vec<AtomicU32>>::new();
        let link = |row: usize, later: u32| {
            next.get_or_init(|| (0..rows).map(|_| NO_ROW.into()).collect())[row]
                .store(later, Relaxed);
        };
        let table = match span.filter(|span| is_exact && *span < 4 * slot_count(rows) - 1) {
            Some(span) => {
                let (least, mut rows) = (least.cast_unsigned(), vec![NO_ROW; span + 2]);
                for row in valid {
                    let first = &mut rows[words[row].wrapping_sub(least) as usize];
                    if *first != NO_ROW {
                        link(row, *first);
                    }
                    *first = row as u32;
                }
                Slots::Dense { least, rows }
            }
            None => {
                let are_same = &|row, other| are_equal(&comparators, row, other);
                let rows = Rows { words: &words, valid, are_same, link: &link };
                Slots::Sparse(Sparse::new(&rows, threads))
            }
        };
        let next = next.into_inner().unwrap_or_default();
        Ok(Self { hashed, table, next: next.into_iter().map(AtomicU32::into_inner).collect() })
    }

    pub fn size(&self) -> usize {
        size_of_val(self.next.as_slice())
            + match &self.table {
                Slots::Dense { rows, .. } => size_of_val(rows.as_slice()),
                Slots::Sparse(slots) => slots.size(),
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
            Slots::Sparse(slots) => {
                let mut found = slots.first_rows(&words);
                let comparators = comparators(keys, &self.hashed)?;
                for (key, row) in found.iter_mut().enumerate().filter(|_| !comparators.is_empty()) {
                    let is_same = |row: u32| are_equal(&comparators, key, row);
                    if *row != NO_ROW && !is_same(*row) {
                        *row = slots.first_row(words[key], is_same);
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

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::iter::successors;
    use std::sync::Arc;

    use datafusion::arrow::array::{ArrayRef, Int64Array};
    use rand::prelude::*;

    use super::{KeyIndex, NO_ROW};

    #[test]
    fn any_number_of_threads_finds_the_rows_of_each_key_in_order() {
        let rng = &mut StdRng::seed_from_u64(1);
        let few_rows = (0..400).map(|rows| (rows % 9, 4, 1));
        for (rows, threads, width) in few_rows.chain([(270_000, 3, 1), (140_000, 2, 2)]) {
            let key = |_| rng.random_bool(0.9).then(|| rng.random_range(0..rows) << 40);
            let keys: Vec<Option<i64>> = (0..rows).map(key).collect();
            let mut expected = HashMap::<_, Vec<u32>>::new();
            for (key, row) in keys.iter().zip(0..).filter(|(key, _)| key.is_some()) {
                expected.entry(*key).or_default().push(row);
            }
            let columns = vec![Arc::new(Int64Array::from(keys.clone())) as ArrayRef; width];
            let index = KeyIndex::on_threads(&columns, keys.len(), threads).unwrap();
            for (key, first) in keys.iter().zip(index.first_rows(&columns, keys.len()).unwrap()) {
                let found = successors(Some(first), |row| Some(index.next_row(*row)));
                let found: Vec<_> = found.take_while(|row| *row != NO_ROW).collect();
                assert_eq!(found, expected.get(key).cloned().unwrap_or_default());
            }
        }
    }
}
