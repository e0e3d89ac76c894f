//! Groups by one column of integers, dates or times.

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, make_array};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::interner::Interner;
use crate::common::kernels::key_words;

/// Codes and flags need no hashing.
const SMALL: u64 = 1 << 12;
const UNKNOWN: u32 = u32::MAX;

pub(super) struct WordKeys {
    data_type: DataType,
    pub interner: Interner<u64>,
    /// The group of each word below [`SMALL`] that was looked up here, else [`UNKNOWN`].
    small: Vec<u32>,
}

impl WordKeys {
    pub fn new(data_type: &DataType) -> Self {
        Self { data_type: data_type.clone(), interner: Interner::default(), small: Vec::new() }
    }

    /// `groups` is empty.
    pub fn assign(&mut self, keys: &dyn Array, groups: &mut Vec<usize>) {
        let words = key_words(keys);
        let Some(nulls) = keys.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return self.intern(&words, groups);
        };
        let null_group = self.interner.skip_number(0);
        for (start, end) in nulls.valid_slices() {
            groups.resize(start, null_group);
            self.interner.intern(&words[start..end], groups);
        }
        groups.resize(words.len(), null_group);
    }

    fn intern(&mut self, words: &[u64], groups: &mut Vec<usize>) {
        let limit = SMALL.min(words.len() as u64);
        let bits = match words.first() {
            Some(first) if *first < limit => words.iter().fold(0, |bits, word| bits | word),
            _ => u64::MAX,
        };
        if bits >= limit {
            return self.interner.intern(words, groups);
        }
        self.small.resize(self.small.len().max(bits as usize + 1), UNKNOWN);
        let mut most = 0;
        groups.extend(words.iter().map(|word| {
            let group = self.small[*word as usize];
            most = group.max(most);
            group as usize
        }));
        if most == UNKNOWN {
            groups.clear();
            self.interner.intern(words, groups);
            words.iter().zip(&*groups).for_each(|(w, g)| self.small[*w as usize] = *g as u32);
        }
    }

    pub fn len(&self) -> usize {
        self.interner.keys.len()
    }

    pub fn size(&self) -> usize {
        self.interner.size() + self.small.capacity() * size_of::<u32>()
    }

    pub fn into_keys(self) -> Result<ArrayRef> {
        let (length, null_group, words) = (self.len(), self.interner.skipped(), self.interner.keys);
        let values: Buffer = match self.data_type.primitive_width() {
            Some(1) => words.iter().map(|word| *word as u8).collect(),
            Some(2) => words.iter().map(|word| *word as u16).collect(),
            Some(4) => words.iter().map(|word| *word as u32).collect(),
            _ => Buffer::from_vec(words),
        };
        let nulls = null_group.map(|null| NullBuffer::from_iter((0..length).map(|g| g != null)));
        let keys = ArrayData::builder(self.data_type).len(length).add_buffer(values).nulls(nulls);
        Ok(make_array(keys.build()?))
    }
}
