//! The distinct keys of a list.

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::common::Result;

use crate::common::canonical::canonical;
use crate::common::group_values::GroupIndexer;
use crate::common::kernels::{KeyIndex, NO_ROW};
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
        Ok(KeySet { index: KeyIndex::new(&keys, keys[0].len())?, keys, _claim: claim })
    }
}

#[derive(Debug)]
pub(super) struct KeySet {
    pub keys: Vec<ArrayRef>,
    index: KeyIndex,
    _claim: Reservation,
}

impl KeySet {
    pub fn contains(&self, keys: &[ArrayRef]) -> Result<BooleanArray> {
        let rows = self.index.first_rows(&unpacked(keys)?, keys[0].len())?;
        Ok(BooleanBuffer::collect_bool(rows.len(), |key| rows[key] != NO_ROW).into())
    }
}
