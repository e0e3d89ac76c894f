//! A hash table from words to rows, with linear probing.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::NO_ROW;
use crate::common::kernels::prefetch::{gather, prefetch};

/// A word, and its first row.
type Slot = (u64, u32);

const FREE: Slot = (0, NO_ROW);
/// A thread is worth starting for this many slots.
const SLOTS_PER_THREAD: usize = 1 << 18;
/// Every thread hashes every word, so more would gain little.
const MAX_THREADS: usize = 16;
/// The rows whose slots are asked for at a time.
const STEP: usize = 128;

#[derive(Debug)]
pub(super) struct Sparse {
    slots: Vec<Slot>,
    hasher: RandomState,
}

/// The rows of a table, to be indexed.
pub(super) struct Rows<'a, I> {
    pub words: &'a [u64],
    /// Those that have a key, in the order in which they are entered.
    pub valid: I,
    /// Whether two rows with one word have one key.
    pub are_same: &'a (dyn Fn(usize, u32) -> bool + Sync),
    /// Is told of a row, and of the one that was first for its key until then.
    pub link: &'a (dyn Fn(usize, u32) + Sync),
}

impl Sparse {
    pub fn bytes_for(rows: usize) -> usize {
        slot_count(rows) * size_of::<Slot>()
    }

    /// Each thread fills a range of the slots.
    pub fn new(rows: &Rows<impl Iterator<Item = usize> + Clone + Sync>, threads: usize) -> Self {
        // Zeros, so that fresh pages are first touched by the thread that fills them.
        let mut slots = vec![(0, 0); slot_count(rows.words.len())];
        let (hasher, mask) = (RandomState::default(), slots.len() - 1);
        let home = |row: usize| hasher.hash_one(rows.words[row]) as usize & mask;
        let threads = threads.min(slots.len() / SLOTS_PER_THREAD).clamp(1, MAX_THREADS);
        let size = slots.len().div_ceil(threads);
        let mut left = vec![Vec::new(); threads];
        std::thread::scope(|scope| {
            for (index, (range, left)) in slots.chunks_mut(size).zip(&mut left).enumerate() {
                let place = move |row| home(row).wrapping_sub(index * size);
                let mut work = move || *left = fill(range, rows, place);
                match index + 1 < threads {
                    true => drop(scope.spawn(work)),
                    false => work(),
                }
            }
        });
        let mut table = Self { slots, hasher };
        for row in left.into_iter().flatten().map(|row| row as usize) {
            let at = table.find(rows.words[row], |other| (rows.are_same)(row, other));
            enter(&mut table.slots[at], rows, row);
        }
        table
    }

    pub fn size(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    /// The slot that holds `word`, or the free one where it belongs.
    fn find(&self, word: u64, is_same: impl Fn(u32) -> bool) -> usize {
        let (slots, mask) = (&self.slots, self.slots.len() - 1);
        let mut at = self.hasher.hash_one(word) as usize & mask;
        while !ends_search(slots[at], word, &is_same) {
            at = (at + 1) & mask;
        }
        at
    }

    /// The first row with `word` that `is_same` accepts, or [`NO_ROW`].
    pub fn first_row(&self, word: u64, is_same: impl Fn(u32) -> bool) -> u32 {
        self.slots[self.find(word, is_same)].1
    }

    /// A row with each of `words`, or [`NO_ROW`]. It probes in rounds with no branch, so that the
    /// processor overlaps the cache misses.
    pub fn first_rows(&self, words: &[u64]) -> Vec<u32> {
        let (slots, hasher) = (self.slots.as_slice(), &self.hasher);
        let mask = slots.len() - 1;
        let start = |word: &u64| hasher.hash_one(word) as usize;
        let met =
            gather(slots, &words.iter().map(|w| (start(w) & mask) as u32).collect::<Vec<_>>());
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
}

pub(super) fn slot_count(rows: usize) -> usize {
    // A table that fits the cache can afford to be emptier, which saves second probes.
    (rows * if rows <= 1 << 14 { 8 } else { 2 }).next_power_of_two().max(2)
}

#[inline(always)]
fn ends_search((held, row): Slot, word: u64, is_same: impl Fn(u32) -> bool) -> bool {
    row == NO_ROW || (held == word && is_same(row))
}

#[inline(always)]
fn enter<I>(slot: &mut Slot, rows: &Rows<I>, row: usize) {
    if slot.1 != NO_ROW {
        (rows.link)(row, slot.1);
    }
    *slot = (rows.words[row], row as u32);
}

/// Enters the rows whose `place` is within `slots`. Gives those whose search ran past the end, as
/// it does for either all rows of a key or none.
fn fill(
    slots: &mut [Slot],
    rows: &Rows<impl Iterator<Item = usize> + Clone>,
    place: impl Fn(usize) -> usize,
) -> Vec<u32> {
    slots.fill(FREE);
    let (mut valid, mut left) = (rows.valid.clone(), Vec::new());
    let (mut own, mut count) = ([(0, 0); STEP], STEP);
    while count == STEP {
        count = 0;
        while count < STEP
            && let Some(row) = valid.next()
        {
            let at = place(row);
            own[count] = (row, at);
            prefetch(slots, at.min(slots.len() - 1));
            count += usize::from(at < slots.len());
        }
        for &(row, at) in &own[..count] {
            let is_same = |other| (rows.are_same)(row, other);
            match slots[at..].iter_mut().find(|slot| ends_search(**slot, rows.words[row], is_same))
            {
                Some(slot) => enter(slot, rows, row),
                None => left.push(row as u32),
            }
        }
    }
    left
}
