//! One thread's copy of the bars of a few keys. Bars only rise, so an old copy is safe to go by.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use super::worker::MAX_LOCAL_GROUPS;
use crate::common::group_values::GroupIndexer;
use crate::exec::Reservation;

/// The bar that every word reaches.
const UNKNOWN: u64 = u64::MAX;

/// Unlike a table, it may be asked about keys that no row has.
pub(super) struct KnownBars {
    indexer: GroupIndexer,
    bars: Vec<u64>,
    known: usize,
    claim: Reservation,
}

impl KnownBars {
    pub fn new(keys: &SchemaRef, claim: Reservation) -> Result<Self> {
        Ok(Self { indexer: GroupIndexer::new(keys)?, bars: Vec::new(), known: 0, claim })
    }

    /// Whether it is still small, and the pool has room for it.
    #[must_use]
    pub fn try_reserve(&mut self) -> bool {
        let bytes = self.indexer.size() + self.bars.capacity() * size_of::<u64>();
        self.bars.len() <= MAX_LOCAL_GROUPS && self.claim.try_resize(bytes)
    }

    /// Whether it knows enough keys to be worth asking about this many.
    pub fn may_close(&self, keys: usize) -> bool {
        keys <= 2 * self.known
    }

    fn places(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        self.indexer.assign(keys, &mut places)?;
        self.bars.resize(self.indexer.group_count(), UNKNOWN);
        Ok(places)
    }

    pub fn learn(&mut self, keys: &[ArrayRef], bars: &[u64]) -> Result<()> {
        for (place, bar) in self.places(keys)?.into_iter().zip(bars) {
            self.known += usize::from(std::mem::replace(&mut self.bars[place], *bar) == UNKNOWN);
        }
        Ok(())
    }

    /// For each of `keys`, whether a row with `word` may still be kept.
    pub fn open(&mut self, keys: &[ArrayRef], word: u64) -> Result<BooleanBuffer> {
        let places = self.places(keys)?;
        Ok(BooleanBuffer::collect_bool(places.len(), |key| self.bars[places[key]] >= word))
    }
}
