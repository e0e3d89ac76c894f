//! A hash table from small keys to their order of arrival.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;

use crate::common::kernels::{fetch, warm};

const EMPTY: u32 = u32::MAX;
const STEP: usize = 1024;

/// Linear probing over 4-byte slots: less memory to pull into the cache than slots that hold keys.
#[derive(Debug, Default)]
pub(crate) struct Interner<K> {
    slots: Vec<u32>,
    pub keys: Vec<K>,
    skipped: Option<usize>,
    hasher: RandomState,
}

impl<K: Copy + Eq + Hash> Interner<K> {
    /// Appends the number of each of `keys` to `numbers`.
    pub fn intern(&mut self, mut keys: &[K], numbers: &mut Vec<usize>) {
        warm(&self.slots, keys.len());
        warm(&self.keys, keys.len());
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

    /// Most keys are at their first slot. Those are found with no branch, so that the processor
    /// overlaps their cache misses.
    fn intern_step(&mut self, keys: &[K], numbers: &mut Vec<usize>) {
        let (slots, known, hasher) = (self.slots.as_mut_slice(), &mut self.keys, &self.hasher);
        let (mask, start) = (slots.len() - 1, numbers.len());
        numbers.extend(keys.iter().map(|key| hasher.hash_one(key) as usize & mask));
        let numbers = &mut numbers[start..];
        fetch(slots, numbers);
        numbers.iter_mut().for_each(|number| *number = slots[*number] as usize);
        fetch(known, numbers);

        let (mut open, mut count) = ([0_u16; STEP], 0);
        let (last, candidates) = match known.len().checked_sub(1) {
            Some(last) => (last, known.as_slice()),
            None => (0, keys),
        };
        for (row, (key, number)) in keys.iter().zip(&*numbers).enumerate() {
            open[count % STEP] = row as u16;
            count += usize::from((candidates[last.min(*number)] != *key) | (*number > last));
        }
        for row in open[..count].iter().map(|row| usize::from(*row)) {
            let mut at = hasher.hash_one(keys[row]) as usize & mask;
            while known.get(slots[at] as usize).is_some_and(|found| *found != keys[row]) {
                at = (at + 1) & mask;
            }
            if slots[at] == EMPTY {
                slots[at] = known.len() as u32;
                known.push(keys[row]);
            }
            numbers[row] = slots[at] as usize;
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
            let mut at = self.hasher.hash_one(key) as usize & (length - 1);
            while self.slots[at] != EMPTY {
                at = (at + 1) & (length - 1);
            }
            self.slots[at] = number as u32;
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
