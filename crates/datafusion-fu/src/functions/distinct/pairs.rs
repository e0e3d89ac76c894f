//! One set of (group, value) pairs for all groups, so that a tiny group allocates nothing.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Pair {
    group: u32,
    length: u32,
    /// The value itself if it fits, or else its offset in the arena.
    word: [u8; 8],
}

impl Pair {
    #[inline(always)]
    fn hash(&self, value: &[u8], hasher: &RandomState) -> u64 {
        match value.len() <= self.word.len() {
            true => hasher.hash_one((self.group, u64::from_le_bytes(self.word))),
            false => hasher.hash_one((self.group, value)),
        }
    }

    #[inline]
    fn value<'a>(&'a self, arena: &'a [u8]) -> &'a [u8] {
        let length = self.length as usize;
        self.word
            .get(..length)
            .unwrap_or_else(|| &arena[u64::from_le_bytes(self.word) as usize..][..length])
    }
}

#[derive(Debug, Default)]
pub(super) struct Pairs {
    table: HashTable<Pair>,
    arena: Vec<u8>,
    hasher: RandomState,
}

impl Pairs {
    /// Whether the pair is new.
    #[inline(always)]
    pub fn insert(&mut self, group: usize, value: &[u8]) -> bool {
        let Self { table, arena, hasher } = self;
        let mut new = Pair { group: group as u32, length: value.len() as u32, word: [0; 8] };
        let is_short =
            new.word.get_mut(..value.len()).map(|own| own.copy_from_slice(value)).is_some();
        let is_same = |pair: &Pair| match is_short {
            true => *pair == new,
            false => pair.group == new.group && pair.value(arena) == value,
        };
        let rehash = |pair: &Pair| pair.hash(pair.value(arena), hasher);
        let Entry::Vacant(place) = table.entry(new.hash(value, hasher), is_same, rehash) else {
            return false;
        };
        if !is_short {
            new.word = (arena.len() as u64).to_le_bytes();
            arena.extend_from_slice(value);
        }
        place.insert(new);
        true
    }

    /// What a pass over it costs, in pairs.
    pub fn capacity(&self) -> usize {
        self.table.capacity()
    }

    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        match self.arena.is_empty() {
            true => self.table.retain(|pair| is_kept(pair.group as usize)),
            false => *self = self.rebuilt(|group| is_kept(group).then_some(group)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &[u8])> + Clone {
        self.table.iter().map(|pair| (pair.group as usize, pair.value(&self.arena)))
    }

    /// The pairs of the groups that `renumber` gives a number, under that number.
    pub fn rebuilt(&self, renumber: impl Fn(usize) -> Option<usize>) -> Self {
        let mut rebuilt = Self::default();
        for (group, value) in self.iter() {
            renumber(group).map(|group| rebuilt.insert(group, value));
        }
        rebuilt
    }

    pub fn size(&self) -> usize {
        self.table.allocation_size() + self.arena.capacity()
    }
}
