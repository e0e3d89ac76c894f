//! A hash table from small keys to their order of arrival.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;

use crate::common::kernels::prefetch;

const EMPTY: u32 = u32::MAX;
const STEP: usize = 1024;
/// So few keys seldom share a slot, and a branch on each is then predicted.
const FEW_KEYS: usize = 16;

/// Linear probing over 4-byte slots: less memory to pull into the cache than slots that hold keys.
#[derive(Debug, Default)]
pub(crate) struct Interner<K> {
    /// A key's number, below a tag of as many bits of its hash as fit. The tag spares a search
    /// the reading of other keys.
    slots: Vec<u32>,
    pub keys: Vec<K>,
    skipped: Option<usize>,
    hasher: RandomState,
}

impl<K: Copy + Eq + Hash> Interner<K> {
    /// Appends the number of each of `keys` to `numbers`.
    pub fn intern(&mut self, mut keys: &[K], numbers: &mut Vec<usize>) {
        while !keys.is_empty() {
            // Growing between steps, never within one, keeps the inner loop short.
            if 8 * self.keys.len() >= 3 * self.slots.len() {
                self.reserve(self.keys.len());
            }
            let step;
            let room = self.slots.len() / 2 - self.keys.len();
            (step, keys) = keys.split_at(keys.len().min(room).min(STEP));
            self.intern_step(step, numbers);
        }
    }

    /// Most keys are at one of their first two slots. Those are found with no branch, so that the
    /// processor overlaps their cache misses.
    fn intern_step(&mut self, keys: &[K], numbers: &mut Vec<usize>) {
        let (slots, known, hasher) = (self.slots.as_mut_slice(), &mut self.keys, &self.hasher);
        let (mask, start) = (slots.len() - 1, numbers.len());
        let hash_of = |key: &K| hasher.hash_one(key) as u32 as usize;
        if known.len() <= FEW_KEYS {
            numbers.resize(start + keys.len(), 0);
            let mut rows = keys.iter().zip(&mut numbers[start..]);
            loop {
                // With nothing to grow, the hot loop keeps both tables in registers.
                let (table, old) = (&*slots, known.as_slice());
                let elsewhere = rows.find_map(|(key, place)| {
                    let hash = hash_of(key);
                    *place = table[hash & mask] as usize ^ (hash & !mask);
                    (old.get(*place) != Some(key)).then_some((key, place))
                });
                let Some((key, place)) = elsewhere else { return };
                *place = number(slots, known, key, hash_of(key));
            }
        }
        let (table, own_hasher) = (&*slots, hasher.clone());
        numbers.extend(keys.iter().map(move |key| {
            let hash = own_hasher.hash_one(key) as u32 as usize;
            prefetch(table, hash & mask);
            hash
        }));
        let (numbers, old) = (&mut numbers[start..], known.as_slice());
        for number in numbers.iter_mut() {
            // A slot with the key's tag is left as its number, and any other is past the mask.
            let (at, tag) = (*number & mask, *number & !mask);
            *number = (slots[at] as usize ^ tag).min(slots[(at + 1) & mask] as usize ^ tag);
            prefetch(old, *number & mask);
        }
        let (mut open, mut count, last) = ([0_u16; STEP], 0, old.len() - 1);
        for (row, (key, number)) in keys.iter().zip(&*numbers).enumerate() {
            open[count % STEP] = row as u16;
            count += usize::from((old[last.min(*number)] != *key) | (*number > last));
        }
        for row in open[..count].iter().map(|row| usize::from(*row)) {
            numbers[row] = number(slots, known, &keys[row], hash_of(&keys[row]));
        }
    }

    /// The one number that no key maps to, which the first call adds.
    pub fn skip_number(&mut self, filler: K) -> usize {
        *self.skipped.get_or_insert_with(|| {
            self.keys.push(filler);
            self.keys.len() - 1
        })
    }

    pub fn skipped(&self) -> Option<usize> {
        self.skipped
    }

    /// Lays the table out for this many keys, which are at least those that it has.
    pub fn reserve(&mut self, keys: usize) {
        let length = (4 * keys).next_power_of_two().max(256);
        self.slots = vec![EMPTY; length];
        for (number, key) in
            self.keys.iter().enumerate().filter(|(own, _)| Some(*own) != self.skipped)
        {
            let hash = self.hasher.hash_one(key) as u32 as usize;
            let mut at = hash & (length - 1);
            while self.slots[at] != EMPTY {
                at = (at + 1) & (length - 1);
            }
            self.slots[at] = (hash & !(length - 1) | number) as u32;
        }
    }

    pub fn clear(&mut self) {
        self.slots.fill(EMPTY);
        self.keys.clear();
        self.skipped = None;
    }

    pub fn size(&self) -> usize {
        self.slots.capacity() * size_of::<u32>() + self.keys.capacity() * size_of::<K>()
    }
}

/// The number of `key`, which is added if it is new.
#[inline(always)]
fn number<K: Copy + Eq>(slots: &mut [u32], known: &mut Vec<K>, key: &K, hash: usize) -> usize {
    let mask = slots.len() - 1;
    let (mut at, tag) = (hash & mask, hash & !mask);
    loop {
        let number = slots[at] as usize ^ tag;
        if known.get(number) == Some(key) {
            return number;
        }
        if slots[at] == EMPTY {
            slots[at] = (tag | known.len()) as u32;
            known.push(*key);
            return known.len() - 1;
        }
        at = (at + 1) & mask;
    }
}
