//! Counts every distinct key up to a cap, and past it those with the least hashes.
//!
//! A key that ends among those was never dropped, so its count is exact in any order of rows.

use std::cmp::Reverse;

use datafusion::arrow::array::LargeBinaryBuilder;
use hashbrown::HashTable;
use itertools::Itertools;

use super::summary::{Findings, Parts, read_counts, write_counts};
use crate::common::quantiles::key::Key;
use crate::common::random::mixed;

const MOST_COMMON: usize = 5;

#[derive(Debug)]
pub(super) struct Counts<K> {
    cap: usize,
    /// No key with a greater hash can be among the `cap + 1` least.
    threshold: u64,
    table: HashTable<(K, u64)>,
}

impl<K: Key> Counts<K> {
    pub fn new(cap: usize) -> Self {
        Self { cap, threshold: u64::MAX, table: HashTable::new() }
    }

    /// Says whether `key` is known to have come before.
    #[inline(always)]
    pub fn add(&mut self, key: K, count: u64) -> bool {
        let hash = hash(key);
        if hash > self.threshold {
            return false;
        }
        if let Some(entry) = self.table.find_mut(place(hash), |entry| entry.0 == key) {
            entry.1 += count;
            return true;
        }
        self.add_new((key, count));
        false
    }

    #[inline(never)]
    fn add_new(&mut self, entry: (K, u64)) {
        self.insert(entry);
        // The slack spreads the cost of a trim over many keys.
        if self.table.len().saturating_sub(self.cap) > self.cap / 3 + 1 {
            self.trim();
        }
    }

    fn insert(&mut self, entry: (K, u64)) {
        self.table.insert_unique(place(hash(entry.0)), entry, |entry| place(hash(entry.0)));
    }

    /// Keeps one key more than the cap, which shows that the cap was passed.
    fn trim(&mut self) {
        if self.is_complete() {
            return;
        }
        let mut entries = self.table.drain().map(|entry| (hash(entry.0), entry)).collect_vec();
        self.threshold = entries.select_nth_unstable(self.cap).1.0;
        entries[..=self.cap].iter().for_each(|(_, entry)| self.insert(*entry));
    }

    /// Whether every key is here.
    pub fn is_complete(&self) -> bool {
        self.table.len() <= self.cap
    }

    pub fn entries(&self) -> impl Iterator<Item = (K, u64)> {
        self.table.iter().copied()
    }

    /// What the counts tell of `count` values.
    pub fn findings(&mut self, count: u64) -> Findings {
        self.trim();
        let (is_exact, kept) = (self.is_complete(), self.table.len() as u64);
        let share = (self.threshold as f64 + 1.0) / u64::MAX as f64;
        let estimate = ((self.cap as f64 / share).round() as u64).min(count).max(kept);
        let (distinct, repeats) = (if is_exact { kept } else { estimate }, self.repeats());
        let has_repeats = (repeats || is_exact).then_some(repeats);
        Findings { distinct, is_exact, has_repeats, ..Findings::default() }
    }

    fn repeats(&self) -> bool {
        self.entries().any(|(_, count)| count > 1)
    }

    /// Known only if every key is here. The least `value` wins a tie.
    pub fn most_common<V: Ord>(&self, value: impl Fn(K) -> V) -> Option<Vec<(V, u64)>> {
        self.is_complete().then(|| {
            let ranked = self.entries().map(|(key, count)| (Reverse(count), value(key)));
            ranked.k_smallest(MOST_COMMON).map(|(count, value)| (value, count.0)).collect()
        })
    }

    pub fn write(&mut self, parts: &mut LargeBinaryBuilder) {
        self.trim();
        let (keys, counts): (Vec<_>, Vec<_>) = self.entries().unzip();
        let mut bytes = Vec::new();
        K::write(&keys, &mut bytes);
        parts.append_value(bytes);
        write_counts(counts, parts);
    }

    pub fn merge(&mut self, parts: Parts) -> Option<()> {
        let mut keys = Vec::new();
        K::read(parts.next()?, &mut keys);
        for (key, count) in keys.into_iter().zip(read_counts(parts)?) {
            self.add(key, count);
        }
        Some(())
    }

    pub fn heap_size(&self) -> usize {
        self.table.allocation_size()
    }
}

#[inline(always)]
fn hash<K: Key>(key: K) -> u64 {
    (0..size_of::<K>() / 8).fold(0, |hash, word| mixed(hash, (key >> (64 * word as u8)).low_bits()))
}

/// The table tells keys apart by the top bits of a hash, which a low threshold leaves zero.
#[inline(always)]
fn place(hash: u64) -> u64 {
    hash ^ (hash << 32)
}
