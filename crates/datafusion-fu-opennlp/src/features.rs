//! Finds a feature's number without spelling the feature out.
//!
//! A feature such as `suf=ing` is kept as a name, `suf=`, and a value. Names are looked up once,
//! when a model is read.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};

use crate::chars::utf16;
use crate::error::{Error, Result};

const MAX_NAMES: usize = 4096;

/// A feature's number, if the model has the feature.
pub(crate) type Feature = Option<u32>;

/// The features of one name, which may be none.
#[derive(Clone, Copy)]
pub(crate) struct Family(usize);

struct Entry {
    start: u32,
    end: u32,
    feature: u32,
}

#[derive(Default)]
struct Values {
    entries: HashTable<Entry>,
    longest: usize,
}

#[derive(Default)]
pub(crate) struct Features {
    /// Features without `=` have the empty name.
    names: HashMap<Vec<u16>, usize>,
    families: Vec<Values>,
    units: Vec<u16>,
    hasher: RandomState,
}

impl Features {
    pub fn insert(&mut self, spelling: &[u16], feature: u32) -> Result<()> {
        let equals = spelling.iter().position(|&unit| unit == u16::from(b'='));
        let (name, value) = spelling.split_at(equals.map_or(0, |at| at + 1));
        let family = *self.names.entry_ref(name).or_insert(self.families.len());
        if family == self.families.len() {
            Error::at_most(MAX_NAMES, "kinds of features", family + 1)?;
            self.families.push(Values::default());
        }
        let start = self.units.len() as u32;
        self.units.extend(value);
        let entry = Entry { start, end: self.units.len() as u32, feature };
        let of = |entry: &Entry| &self.units[entry.start as usize..entry.end as usize];
        let values = &mut self.families[family];
        values.longest = values.longest.max(value.len());
        let rehash = |entry: &Entry| self.hasher.hash_one(of(entry));
        values.entries.entry(self.hasher.hash_one(value), |e| of(e) == value, rehash).insert(entry);
        Ok(())
    }

    pub fn family(&self, name: &str) -> Family {
        Family(self.names.get(&*utf16(name)).copied().unwrap_or(usize::MAX))
    }

    #[inline]
    pub fn find(&self, family: Family, value: &[u16]) -> Feature {
        // Hashing every prefix of a long token would take quadratic time.
        let values = self.families.get(family.0).filter(|values| value.len() <= values.longest)?;
        let same = |entry: &Entry| {
            self.units[entry.start as usize..entry.end as usize].iter().eq(value.iter())
        };
        values.entries.find(self.hasher.hash_one(value), same).map(|entry| entry.feature)
    }

    /// Looks up a whole feature, slowly.
    pub fn named(&self, spelling: &str) -> Feature {
        let (name, value) = spelling.split_at(spelling.find('=').map_or(0, |at| at + 1));
        self.find(self.family(name), &utf16(value))
    }

    pub fn size(&self) -> usize {
        let tables: usize = self.families.iter().map(|of| of.entries.allocation_size()).sum();
        let units = self.units.capacity() + self.names.keys().map(|name| name.len()).sum::<usize>();
        tables + self.names.allocation_size() + size_of_val(&*self.families) + 2 * units
    }
}
