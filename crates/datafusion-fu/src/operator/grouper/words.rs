//! Groups by one column of integers, dates or times.

use datafusion::arrow::array::{Array, ArrayData, ArrayRef, make_array};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::interner::Interner;
use crate::kernels::key_words;

pub(super) struct WordKeys {
    data_type: DataType,
    pub interner: Interner<u64>,
    null_group: Option<usize>,
}

impl WordKeys {
    pub fn new(data_type: &DataType) -> Self {
        Self { data_type: data_type.clone(), interner: Interner::default(), null_group: None }
    }

    pub fn assign(&mut self, keys: &dyn Array, groups: &mut Vec<usize>) {
        let words = key_words(keys);
        let Some(nulls) = keys.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return self.interner.intern(&words, groups);
        };
        let null_group = *self.null_group.get_or_insert_with(|| self.interner.skip_number(0));
        for (start, end) in nulls.valid_slices() {
            groups.resize(start, null_group);
            self.interner.intern(&words[start..end], groups);
        }
        groups.resize(words.len(), null_group);
    }

    pub fn len(&self) -> usize {
        self.interner.keys.len()
    }

    pub fn size(&self) -> usize {
        self.interner.size()
    }

    pub fn into_keys(self) -> Result<ArrayRef> {
        let (length, words) = (self.len(), self.interner.keys);
        let values: Buffer = match self.data_type.primitive_width() {
            Some(1) => words.iter().map(|word| *word as u8).collect(),
            Some(2) => words.iter().map(|word| *word as u16).collect(),
            Some(4) => words.iter().map(|word| *word as u32).collect(),
            _ => Buffer::from_vec(words),
        };
        let nulls =
            self.null_group.map(|null| NullBuffer::from_iter((0..length).map(|g| g != null)));
        let keys = ArrayData::builder(self.data_type).len(length).add_buffer(values).nulls(nulls);
        Ok(make_array(keys.build()?))
    }
}
