//! The distinct keys of a list.

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::filter;
use datafusion::common::Result;

use crate::common::canonical::canonical;
use crate::common::group_values::GroupIndexer;
use crate::common::kernels::{KeyIndex, NO_ROW, is_word, key_words, pack_bits};
use crate::exec::Reservation;

pub(super) fn unpacked(keys: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    keys.iter().map(canonical).collect()
}

pub(super) struct KeySetBuilder {
    indexer: GroupIndexer,
    groups: Vec<usize>,
}

impl KeySetBuilder {
    /// For keys of the same types as `keys`.
    pub fn like(keys: &[ArrayRef]) -> Result<Self> {
        Ok(Self { indexer: GroupIndexer::like(keys, 0)?, groups: Vec::new() })
    }

    /// Takes [`unpacked`] keys. Gives the bytes that building the set now takes.
    pub fn add(&mut self, keys: &[ArrayRef]) -> Result<usize> {
        self.indexer.assign(keys, &mut self.groups)?;
        Ok(2 * self.indexer.size() + KeyIndex::bytes_for(self.indexer.group_count()))
    }

    pub fn into_keys(self) -> Result<Vec<ArrayRef>> {
        self.indexer.into_keys()
    }

    pub fn finish(self, claim: Reservation) -> Result<KeySet> {
        let keys = self.into_keys()?;
        let (index, filter) = (KeyIndex::new(&keys, keys[0].len())?, BloomFilter::of(&keys));
        Ok(KeySet { index, filter, keys, _claim: claim })
    }
}

#[derive(Debug)]
pub(super) struct KeySet {
    pub keys: Vec<ArrayRef>,
    index: KeyIndex,
    filter: Option<BloomFilter>,
    _claim: Reservation,
}

impl KeySet {
    pub fn contains(&self, keys: &[ArrayRef]) -> Result<BooleanArray> {
        let keys = unpacked(keys)?;
        let Some(passing) = self.filter.as_ref().map(|own| own.may_contain(&keys[0])) else {
            let rows = self.index.first_rows(&keys, keys[0].len())?;
            return Ok(pack_bits(&rows, |row| row != NO_ROW).into());
        };
        let candidates = filter(&keys[0], &passing.clone().into())?;
        let rows = self.index.first_rows(std::slice::from_ref(&candidates), candidates.len())?;
        let mut listed = BooleanBufferBuilder::new(passing.len());
        listed.append_n(passing.len(), false);
        passing.set_indices().zip(rows).for_each(|(key, row)| listed.set_bit(key, row != NO_ROW));
        Ok(listed.finish().into())
    }
}

/// With one hash, for a short list of integers. It rules out most rows for less than a lookup.
#[derive(Debug)]
struct BloomFilter(Box<[bool; 1 << Self::BITS]>);

impl BloomFilter {
    const BITS: u32 = 15;
    /// With more, over an eighth of all keys would pass.
    const MAX_KEYS: usize = 1 << (Self::BITS - 3);

    fn of(keys: &[ArrayRef]) -> Option<Self> {
        let [key] = keys else { return None };
        (is_word(key.data_type()) && key.len() <= Self::MAX_KEYS).then(|| {
            let mut flags = Box::new([false; 1 << Self::BITS]);
            key_words(key).iter().for_each(|word| flags[Self::place(*word)] = true);
            Self(flags)
        })
    }

    fn place(word: u64) -> usize {
        (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - Self::BITS)) as usize
    }

    fn may_contain(&self, keys: &dyn Array) -> BooleanBuffer {
        pack_bits(&key_words(keys), |word| self.0[Self::place(word)])
    }
}
