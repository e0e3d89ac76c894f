//! Counts the distinct byte strings of many groups, up to a cap.

use std::hint::select_unpredictable;

use super::pairs::Pairs;
use crate::common::kernels::{ByGroup, looking_ahead, warm_groups};

/// Up to this cap, a row of slots per group beats a hash set. The value that reaches it needs none.
const MAX_SLOTTED_CAP: u64 = 9;
const FULL: u8 = u8::MAX;

#[derive(Debug)]
enum Seen {
    /// `cap - 1` slots per group, for values of 8 bytes.
    Slots(Vec<u64>),
    Pairs(Counted),
}

#[derive(Debug, Default)]
struct Counted {
    pairs: Pairs,
    counts: Vec<u64>,
    /// How many of the pairs belong to groups that have since reached the cap.
    dead: usize,
}

impl Counted {
    fn add<V: AsRef<[u8]>>(
        &mut self,
        cap: u64,
        filled: &mut [u8],
        values: impl Iterator<Item = (usize, V)>,
    ) {
        let Self { pairs, counts, dead } = self;
        values.for_each(|(group, value)| {
            if filled[group] != FULL && pairs.insert(group, value.as_ref()) {
                counts[group] += 1;
                if counts[group] == cap {
                    (filled[group], *dead) = (FULL, *dead + cap as usize);
                }
            }
        });
        self.free_full_groups(filled);
    }

    /// Once their values take half of the set, so that the work is paid for.
    fn free_full_groups(&mut self, filled: &[u8]) {
        if 2 * self.dead > self.pairs.capacity() {
            self.pairs.retain(|group| filled[group] != FULL);
            self.dead = 0;
        }
    }
}

#[derive(Debug)]
pub(super) struct Counter {
    cap: u64,
    /// For each group: [`FULL`] once it has reached the cap, and until then its filled slots. One
    /// byte keeps millions of groups in the cache.
    filled: Vec<u8>,
    seen: Seen,
}

impl Counter {
    /// `are_words` promises that every value has 8 bytes.
    pub fn new(cap: u64, are_words: bool) -> Self {
        let seen = match are_words && cap <= MAX_SLOTTED_CAP {
            true => Seen::Slots(Vec::new()),
            false => Seen::Pairs(Counted::default()),
        };
        Self { cap, filled: Vec::new(), seen }
    }

    pub fn group_count(&self) -> usize {
        self.filled.len()
    }

    pub fn count(&self, group: usize) -> u64 {
        match &self.seen {
            _ if self.is_full(group) => self.cap,
            Seen::Slots(_) => self.filled[group].into(),
            Seen::Pairs(own) => own.counts[group],
        }
    }

    pub fn grow_to(&mut self, groups: usize) {
        let groups = groups.max(self.filled.len());
        self.filled.resize(groups, 0);
        match &mut self.seen {
            Seen::Slots(slots) => slots.resize(groups * (self.cap as usize - 1), 0),
            Seen::Pairs(own) => own.counts.resize(groups, 0),
        }
    }

    /// Readies the cache for asking whether `groups` are full.
    pub fn warm(&self, groups: &[usize]) {
        warm_groups(&self.filled, 1, groups);
    }

    #[inline]
    pub fn is_full(&self, group: usize) -> bool {
        self.filled[group] == FULL
    }

    /// Adds each of `words`, as a value of 8 bytes, to the group beside it.
    pub fn add_words(&mut self, groups: &[usize], words: &[u64]) {
        let slots = match &mut self.seen {
            Seen::Slots(slots) => slots,
            Seen::Pairs(own) => {
                let values = words.iter().map(|word| word.to_ne_bytes());
                return own.add(self.cap, &mut self.filled, groups.iter().copied().zip(values));
            }
        };
        let add = match self.cap - 1 {
            0 => return groups.iter().for_each(|group| self.filled[*group] = FULL),
            1 => add_to_slots::<1>,
            2 => add_to_slots::<2>,
            3 => add_to_slots::<3>,
            4 => add_to_slots::<4>,
            5 => add_to_slots::<5>,
            6 => add_to_slots::<6>,
            7 => add_to_slots::<7>,
            _ => add_to_slots::<{ MAX_SLOTTED_CAP as usize - 1 }>,
        };
        add(&mut self.filled, slots, groups, words);
    }

    pub fn add_all<V: AsRef<[u8]>>(&mut self, values: impl Iterator<Item = (usize, V)>) {
        if let Seen::Pairs(own) = &mut self.seen {
            return own.add(self.cap, &mut self.filled, values);
        }
        let word = |value: V| value.as_ref().first_chunk().copied().map_or(0, u64::from_ne_bytes);
        let (groups, words): (Vec<_>, Vec<_>) = values.map(|(g, v)| (g, word(v))).unzip();
        self.add_words(&groups, &words);
    }

    /// Marks `group` as having reached the cap elsewhere.
    pub fn fill(&mut self, group: usize) {
        let was_full = std::mem::replace(&mut self.filled[group], FULL) == FULL;
        if let (Seen::Pairs(own), false) = (&mut self.seen, was_full) {
            own.dead += own.counts[group] as usize;
            own.free_full_groups(&self.filled);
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
                let count = if self.is_full(group) { 0 } else { self.filled[group].into() };
                let words: &[u8] =
                    bytemuck::cast_slice(&slots[group * (self.cap as usize - 1)..][..count]);
                visit(group, &mut words.chunks_exact(8));
            }),
            Seen::Pairs(Counted { pairs, .. }) => {
                let wanted =
                    pairs.iter().filter(|(group, _)| *group < groups && !self.is_full(*group));
                ByGroup::new(groups, wanted)
                    .for_each_group(|group, values| visit(group, &mut values.iter().copied()));
            }
        }
    }

    /// Forgets the first `groups` groups, and renumbers the others from 0.
    pub fn remove_first(&mut self, groups: usize) {
        self.filled = self.filled.split_off(groups);
        let renumber = |old: usize| old.checked_sub(groups).filter(|new| self.filled[*new] != FULL);
        self.seen = match &self.seen {
            Seen::Slots(slots) => Seen::Slots(slots[groups * (self.cap as usize - 1)..].to_vec()),
            Seen::Pairs(Counted { pairs, counts, .. }) => Seen::Pairs(Counted {
                pairs: if self.filled.is_empty() {
                    Pairs::default()
                } else {
                    pairs.rebuilt(renumber)
                },
                counts: counts[groups..].to_vec(),
                dead: 0,
            }),
        };
    }

    pub fn size(&self) -> usize {
        self.filled.capacity()
            + match &self.seen {
                Seen::Slots(slots) => slots.capacity() * size_of::<u64>(),
                Seen::Pairs(Counted { pairs, counts, .. }) => {
                    pairs.size() + counts.capacity() * size_of::<u64>()
                }
            }
    }
}

/// A new word takes a group's first slot, and the others move down. Nothing branches on a word.
fn add_to_slots<const N: usize>(
    filled: &mut [u8],
    slots: &mut [u64],
    groups: &[usize],
    words: &[u64],
) {
    let (slots, _) = slots.as_chunks_mut::<N>();
    for (group, &word) in looking_ahead(groups, slots.as_ptr()).zip(words) {
        let (count, own) = (filled[group], slots[group]);
        let matches = own.iter().rfold(0_u64, |bits, slot| 2 * bits + u64::from(*slot == word));
        let is_new = matches & !u64::MAX.wrapping_shl(count.into()) == 0;
        slots[group] = std::array::from_fn(|at| {
            select_unpredictable(is_new, if at == 0 { word } else { own[at - 1] }, own[at])
        });
        let count = usize::from(count) + usize::from(is_new);
        filled[group] = select_unpredictable(count > N, FULL, count as u8);
    }
}
