//! One set of (group, value) pairs for all groups, so that a tiny group allocates nothing.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

#[derive(Debug, Clone, Copy)]
struct Pair {
    group: u32,
    length: u32,
    /// The value itself if it fits, or else its offset in the arena.
    word: [u8; 8],
}

impl Pair {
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
    #[inline]
    pub fn insert(&mut self, group: usize, value: &[u8]) -> bool {
        let Self { table, arena, hasher } = self;
        let group = group as u32;
        let is_same = |pair: &Pair| pair.group == group && pair.value(arena) == value;
        let rehash = |pair: &Pair| hasher.hash_one((pair.group, pair.value(arena)));
        let Entry::Vacant(place) = table.entry(hasher.hash_one((group, value)), is_same, rehash)
        else {
            return false;
        };
        let mut word = [0; 8];
        match word.get_mut(..value.len()) {
            Some(inline) => inline.copy_from_slice(value),
            None => {
                word = (arena.len() as u64).to_le_bytes();
                arena.extend_from_slice(value);
            }
        }
        place.insert(Pair { group, length: value.len() as u32, word });
        true
    }

    pub fn len(&self) -> usize {
        self.table.len()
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
