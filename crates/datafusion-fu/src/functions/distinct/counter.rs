//! Counts the distinct byte strings of many groups, up to a cap.

use super::pairs::Pairs;
use crate::common::kernels::{ByGroup, warm_groups};

/// Up to this cap, a row of slots per group beats a hash set. The value that reaches it needs none.
const MAX_SLOTTED_CAP: u64 = 9;

#[derive(Debug)]
enum Seen {
    /// `cap - 1` slots per group, for values of 8 bytes.
    Slots(Vec<u64>),
    /// With how many of the pairs belong to groups that have since reached the cap.
    Pairs(Pairs, usize),
}

#[derive(Debug)]
pub(super) struct Counter {
    cap: u64,
    counts: Vec<u64>,
    seen: Seen,
}

impl Counter {
    /// `are_words` promises that every value has 8 bytes.
    pub fn new(cap: u64, are_words: bool) -> Self {
        let seen = match are_words && cap <= MAX_SLOTTED_CAP {
            true => Seen::Slots(Vec::new()),
            false => Seen::Pairs(Pairs::default(), 0),
        };
        Self { cap, counts: Vec::new(), seen }
    }

    pub fn counts(&self) -> &[u64] {
        &self.counts
    }

    pub fn grow_to(&mut self, groups: usize) {
        self.counts.resize(groups.max(self.counts.len()), 0);
        if let Seen::Slots(slots) = &mut self.seen {
            slots.resize(self.counts.len() * (self.cap as usize - 1), 0);
        }
    }

    /// Readies the cache for reading the counts of `groups`.
    pub fn warm_counts(&self, groups: &[usize]) {
        warm_groups(&self.counts, 1, groups);
    }

    /// Readies the cache for adding values to `groups`.
    pub fn warm(&self, groups: &[usize]) {
        self.warm_counts(groups);
        if let Seen::Slots(slots) = &self.seen {
            warm_groups(slots, self.cap as usize - 1, groups);
        }
    }

    #[inline]
    pub fn is_full(&self, group: usize) -> bool {
        self.counts[group] == self.cap
    }

    pub fn add_all<V: AsRef<[u8]>>(&mut self, values: impl Iterator<Item = (usize, V)>) {
        let (cap, counts) = (self.cap, self.counts.as_mut_slice());
        match &mut self.seen {
            Seen::Slots(slots) => values.for_each(|(group, value)| {
                let word =
                    u64::from_ne_bytes(value.as_ref().first_chunk().copied().unwrap_or_default());
                let (width, count) = (cap as usize - 1, counts[group]);
                let slots = &mut slots[group * width..][..width];
                // No early exit, since a branch on the values would be mispredicted.
                let is_seen = slots
                    .iter()
                    .zip(0..)
                    .fold(false, |seen, (slot, index)| seen | ((*slot == word) & (index < count)));
                if let Some(free) = slots.get_mut(count as usize) {
                    *free = word;
                }
                counts[group] = cap.min(count + u64::from(!is_seen));
            }),
            Seen::Pairs(pairs, dead) => values.for_each(|(group, value)| {
                if counts[group] < cap && pairs.insert(group, value.as_ref()) {
                    counts[group] += 1;
                    *dead += if counts[group] == cap { cap as usize } else { 0 };
                }
            }),
        }
        self.free_full_groups();
    }

    /// Marks `group` as having reached the cap elsewhere.
    pub fn fill(&mut self, group: usize) {
        let count = std::mem::replace(&mut self.counts[group], self.cap);
        if let (Seen::Pairs(_, dead), true) = (&mut self.seen, count < self.cap) {
            *dead += count as usize;
            self.free_full_groups();
        }
    }

    /// Once their values are most of the set, so that the work is paid for.
    fn free_full_groups(&mut self) {
        if let Seen::Pairs(pairs, dead) = &mut self.seen
            && 2 * *dead > pairs.len()
        {
            *pairs = pairs.rebuilt(|group| (self.counts[group] < self.cap).then_some(group));
            *dead = 0;
        }
    }

    /// Shows `visit` each of the first `groups` groups' values, of which a full group has none.
    pub fn for_each_group(
        &self,
        groups: usize,
        mut visit: impl FnMut(usize, &mut dyn Iterator<Item = &[u8]>),
    ) {
        match &self.seen {
            Seen::Slots(slots) => (0..groups).for_each(|group| {
                let count = if self.is_full(group) { 0 } else { self.counts[group] as usize };
                let words: &[u8] =
                    bytemuck::cast_slice(&slots[group * (self.cap as usize - 1)..][..count]);
                visit(group, &mut words.chunks_exact(8));
            }),
            Seen::Pairs(pairs, _) => {
                let wanted =
                    pairs.iter().filter(|(group, _)| *group < groups && !self.is_full(*group));
                ByGroup::new(groups, wanted)
                    .for_each_group(|group, values| visit(group, &mut values.iter().copied()));
            }
        }
    }

    /// Forgets the first `groups` groups, and renumbers the others from 0.
    pub fn remove_first(&mut self, groups: usize) {
        self.counts = self.counts.split_off(groups);
        let renumber =
            |old: usize| old.checked_sub(groups).filter(|new| self.counts[*new] < self.cap);
        self.seen = match &self.seen {
            Seen::Slots(slots) => Seen::Slots(slots[groups * (self.cap as usize - 1)..].to_vec()),
            Seen::Pairs(..) if self.counts.is_empty() => Seen::Pairs(Pairs::default(), 0),
            Seen::Pairs(pairs, _) => Seen::Pairs(pairs.rebuilt(renumber), 0),
        };
    }

    pub fn size(&self) -> usize {
        self.counts.capacity() * size_of::<u64>()
            + match &self.seen {
                Seen::Slots(slots) => slots.capacity() * size_of::<u64>(),
                Seen::Pairs(pairs, _) => pairs.size(),
            }
    }
}
