//! Groups by text, or by several flat columns.
//!
//! DataFusion's tables wait for main memory key by key. This one asks for many keys' memory at once.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::Schema;
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::GroupValues;
use foldhash::fast::RandomState;

use super::interner::Interner;
use crate::common::kernels::{PackedRows, RowFormat, prefetch, warm_groups};

pub(super) struct PackedKeys {
    format: Arc<RowFormat>,
    /// Numbers the keys' hashes. Of two keys with one hash, the later takes the next free hash.
    hashes: Interner<u64>,
    hasher: RandomState,
    bytes: Vec<u8>,
    /// Where each key starts in `bytes`, and where the last one ends.
    starts: Vec<usize>,
}

impl PackedKeys {
    /// `None` if a key is nested or encoded, or is a float, which may equal one with other bits.
    pub fn new(keys: &Schema) -> Option<Self> {
        let types = keys.fields().iter().map(|key| key.data_type().clone());
        (!keys.fields().is_empty() && !types.clone().any(|own| own.is_floating())).then_some(())?;
        let (hashes, hasher, bytes) = Default::default();
        Some(Self { format: RowFormat::new(types)?.into(), hashes, hasher, bytes, starts: vec![0] })
    }

    fn key(&self, group: usize) -> &[u8] {
        &self.bytes[self.starts[group]..self.starts[group + 1]]
    }

    /// Appends the number of each of `keys` to `groups`.
    fn add(&mut self, keys: &PackedRows, groups: &mut Vec<usize>) {
        let hash = |key: &[u8]| {
            let mut hasher = self.hasher.build_hasher();
            hasher.write(key);
            hasher.finish()
        };
        let hashes: Vec<_> = keys.iter().map(hash).collect();
        let start = groups.len();
        self.hashes.intern(&hashes, groups);
        let groups = &mut groups[start..];
        warm_groups(&self.starts, 1, groups);
        keys.iter().zip(&*groups).for_each(|(key, group)| self.note(key, *group));
        for group in groups.iter() {
            prefetch(&self.bytes, self.starts[*group]);
            prefetch(&self.bytes, self.starts[group + 1] - 1);
        }
        for ((key, group), mut hash) in keys.iter().zip(groups).zip(hashes) {
            while self.key(*group) != key {
                let mut found = Vec::new();
                hash = hash.wrapping_add(1);
                self.hashes.intern(&[hash], &mut found);
                *group = found[0];
                self.note(key, *group);
            }
        }
    }

    /// Stores `key` if `group` is the next new one.
    fn note(&mut self, key: &[u8], group: usize) {
        if group + 1 == self.starts.len() {
            self.bytes.extend_from_slice(key);
            self.starts.push(self.bytes.len());
        }
    }
}

impl GroupValues for PackedKeys {
    fn intern(&mut self, columns: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        groups.clear();
        Arc::clone(&self.format).pack(columns)?.for_each(|keys| self.add(&keys, groups));
        Ok(())
    }

    fn size(&self) -> usize {
        self.hashes.size() + self.bytes.capacity() + self.starts.capacity() * size_of::<usize>()
    }

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn emit(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        if emit_to != EmitTo::All {
            return internal_err!("packed keys are given all at once");
        }
        let keys = self.format.unpack((0..self.len()).map(|group| self.key(group)).collect());
        self.clear_shrink(0);
        keys
    }

    fn clear_shrink(&mut self, _: usize) {
        (self.hashes, self.bytes, self.starts) = (Interner::default(), Vec::new(), vec![0]);
    }
}
