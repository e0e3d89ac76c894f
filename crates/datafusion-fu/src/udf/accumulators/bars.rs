//! For each group, the word that a row must reach to be among its first `n`.

use std::hint::select_unpredictable;

use crate::common::kernels::{warm, warm_groups};

/// Up to this `n`, a group's best words are kept current; past it, its bar moves only when set.
const MAX_TRACKED: usize = 8;
/// So many rows in the middle stand for all.
const TRIAL_ROWS: usize = 64;

/// A lesser word is a better one, and a row whose word is greater than its group's *bar* has lost.
#[derive(Debug)]
pub(crate) struct Bars {
    n: usize,
    /// `depth` ascending words per group, of which the last is its bar.
    best: Vec<u64>,
    depth: usize,
}

impl Bars {
    pub fn new(n: usize) -> Self {
        Self { n, best: Vec::new(), depth: if n <= MAX_TRACKED { n } else { 1 } }
    }

    /// Whether [`Self::admit`] raises them.
    pub fn are_tracked(&self) -> bool {
        self.n <= MAX_TRACKED
    }

    pub fn len(&self) -> usize {
        self.best.len() / self.depth
    }

    /// How many rows the bars stand for.
    pub fn word_count(&self) -> usize {
        self.best.len()
    }

    pub fn size(&self) -> usize {
        self.best.capacity() * size_of::<u64>()
    }

    pub fn grow_to(&mut self, groups: usize) {
        self.best.resize(groups.max(self.len()) * self.depth, u64::MAX);
    }

    pub fn remove_first(&mut self, groups: usize) {
        self.best = self.best.split_off(groups * self.depth);
    }

    /// Readies the cache for rows of `groups`.
    pub fn warm(&self, groups: &[usize]) {
        warm_groups(&self.best, self.depth, groups);
    }

    pub fn warm_all(&self) {
        warm(&self.best, usize::MAX);
    }

    #[inline]
    pub fn get(&self, group: usize) -> u64 {
        self.best[group * self.depth + self.depth - 1]
    }

    /// Only for bars that are not tracked.
    #[inline]
    pub fn set(&mut self, group: usize, word: u64) {
        self.best[group] = word;
    }

    /// Gives each of `places` the words of the group beside it in `other`, which has the same `n`.
    pub fn copy_from(&mut self, places: &[u32], other: &Self, groups: &[usize]) {
        let pairs = places.iter().map(|place| *place as usize).zip(groups.iter().copied());
        match self.depth {
            1 => pairs.for_each(|(place, group)| self.best[place] = other.best[group]),
            depth => pairs.for_each(|(place, group)| {
                (0..depth)
                    .for_each(|i| self.best[place * depth + i] = other.best[group * depth + i]);
            }),
        }
    }

    /// Counts rows in, each as its word and its group, and gives the positions of those that have
    /// not lost. No row may be counted twice.
    pub fn admit(&mut self, words: &[u64], group_of: impl Fn(usize) -> usize + Copy) -> Vec<u32> {
        let pair = |row: &u32| (words[*row as usize], group_of(*row as usize));
        let all = words.iter().enumerate().map(|(row, word)| (*word, group_of(row)));
        // Most rows lose to a neighbour or to the bars as they stand, and need not be counted in.
        let mut rows = match self.n == 1 && self.has_open_runs(words, group_of) {
            true => best_of_runs(all),
            false => self.passing(all),
        };
        match self.n {
            1 => self.raise::<1>(rows.iter().map(pair)),
            2 => self.raise::<2>(rows.iter().map(pair)),
            3 => self.raise::<3>(rows.iter().map(pair)),
            n @ ..=MAX_TRACKED => (rows.iter().map(pair))
                .for_each(|(word, group)| insert(&mut self.best[group * n..][..n], word)),
            _ => return rows,
        }
        let mut passed = 0;
        for at in 0..rows.len() {
            let (word, group) = pair(&rows[at]);
            rows[passed] = rows[at];
            passed += usize::from(word <= self.get(group));
        }
        rows.truncate(passed);
        rows
    }

    /// Whether rows come in runs of one group that its bar does not stop, as sorted keys do.
    fn has_open_runs(&self, words: &[u64], group_of: impl Fn(usize) -> usize) -> bool {
        let trial = (words.len() / 2..words.len().saturating_sub(1)).take(TRIAL_ROWS);
        let is_open = |row: &usize| {
            (group_of(*row) == group_of(row + 1)) & (words[*row] <= self.get(group_of(*row)))
        };
        trial.filter(is_open).count() > TRIAL_ROWS / 2
    }

    fn raise<const N: usize>(&mut self, rows: impl Iterator<Item = (u64, usize)>) {
        let (best, _) = self.best.as_chunks_mut::<N>();
        rows.for_each(|(word, group)| insert(&mut best[group], word));
    }

    /// The positions of the rows that have not lost.
    pub fn passing(&self, rows: impl ExactSizeIterator<Item = (u64, usize)>) -> Vec<u32> {
        let (bars, depth) = (self.best.get(self.depth - 1..).unwrap_or_default(), self.depth);
        // Branch-free, since whether a row passes is as good as random.
        let (mut positions, mut passed) = (vec![0_u32; rows.len() + 1], 0);
        for (position, (word, group)) in rows.enumerate() {
            positions[passed] = position as u32;
            passed += usize::from(word <= bars[group * depth]);
        }
        positions.truncate(passed);
        positions
    }
}

/// The positions of some rows, among which are all that are the best of their run of one group.
fn best_of_runs(rows: impl ExactSizeIterator<Item = (u64, usize)>) -> Vec<u32> {
    let (mut positions, mut count) = (vec![0_u32; rows.len() + 1], 0);
    let (mut last_group, mut best) = (usize::MAX, 0);
    for (position, (word, group)) in rows.enumerate() {
        let goes_on = group == last_group;
        // A better row takes the place of the last one that was kept.
        count -= usize::from(goes_on & (word < best));
        positions[count] = position as u32;
        (last_group, best) = (group, select_unpredictable(goes_on, best.min(word), word));
        count += usize::from(word == best);
    }
    positions.truncate(count);
    positions
}

#[inline(always)]
fn insert(ascending: &mut [u64], mut word: u64) {
    for best in ascending {
        (*best, word) = (word.min(*best), word.max(*best));
    }
}
