//! One thread's copy of the bars of a few keys. Bars only rise, so an old copy is safe to go by.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use super::entries::Entries;
use super::worker::MAX_LOCAL_GROUPS;
use crate::common::group_values::GroupIndexer;
use crate::common::kernels::pack_bits;
use crate::exec::Reservation;
use crate::udf::accumulators::Bars;

/// The bar that every word reaches.
const UNKNOWN: u64 = u64::MAX;

/// Some keys, and the bar of each.
#[derive(Debug)]
pub(super) struct KeyBars {
    keys: Vec<ArrayRef>,
    bars: Vec<u64>,
}

impl KeyBars {
    /// Of the `used` entries.
    pub fn of(entries: &Entries, bars: &Bars, used: Vec<u32>) -> Result<Self> {
        let bars = used.iter().map(|entry| bars.get(*entry as usize)).collect();
        Ok(Self { keys: entries.keys_at(&used.into())?, bars })
    }

    pub fn size(&self) -> usize {
        let key_bytes: usize = self.keys.iter().map(Array::get_array_memory_size).sum();
        key_bytes + size_of_val(self.bars.as_slice())
    }
}

/// Unlike a table, it may be asked about keys that no row has.
pub(super) struct KnownBars {
    indexer: GroupIndexer,
    bars: Vec<u64>,
    closed: usize,
    claim: Reservation,
}

impl KnownBars {
    pub fn new(keys: &SchemaRef, claim: Reservation) -> Result<Self> {
        Ok(Self { indexer: GroupIndexer::new(keys)?, bars: Vec::new(), closed: 0, claim })
    }

    /// Whether it is still small, and the pool has room for it.
    #[must_use]
    pub fn try_reserve(&mut self) -> bool {
        let bytes = self.indexer.size() + self.bars.capacity() * size_of::<u64>();
        self.bars.len() <= MAX_LOCAL_GROUPS && self.claim.try_resize(bytes)
    }

    /// Whether enough keys were closed, when it last learned or was asked, to ask about this many.
    pub fn may_close(&self, keys: usize) -> bool {
        keys <= 2 * self.closed + 1
    }

    fn places(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        self.indexer.assign(keys, &mut places)?;
        self.bars.resize(self.indexer.group_count(), UNKNOWN);
        Ok(places)
    }

    pub fn learn(&mut self, KeyBars { keys, bars }: &KeyBars) -> Result<()> {
        for (place, bar) in self.places(keys)?.into_iter().zip(bars) {
            self.bars[place] = *bar;
        }
        self.closed = self.bars.len().min(self.closed + bars.len());
        Ok(())
    }

    /// For each of `keys`, whether a row with `word` may still be kept.
    pub fn open(&mut self, keys: &[ArrayRef], word: u64) -> Result<BooleanBuffer> {
        let places = self.places(keys)?;
        self.closed = self.bars.iter().filter(|bar| **bar < word).count();
        Ok(pack_bits(&places, |place| self.bars[place] >= word))
    }
}
