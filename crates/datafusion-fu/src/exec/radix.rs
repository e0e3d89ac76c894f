//! Reorders a run of batches by the hash of their key.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;

use super::memory::{Reservation, SharedReservation};
use crate::common::canonical::canonical;
use crate::common::kernels::Scatter;

/// Few enough that the place where each bucket is written stays in the first-level cache.
pub(crate) const BUCKETS: usize = 256;

/// Neighbouring buckets that are worked on together.
pub(crate) type BucketRange = Range<usize>;

/// Not DataFusion's seed: input that was already partitioned by hash must still fill every bucket.
const SEED: RandomState = RandomState::with_seed(0x6675_5f73_706c_6974);
/// Keeps a run's text within 32-bit offsets, and a thread's wait for the next yield short.
const MAX_RUN_BYTES: usize = 128 << 20;

/// The bits of a key's hash that give its bucket.
#[derive(Debug, Clone, Copy)]
pub(super) struct Digit {
    shift: u32,
    mask: u8,
}

impl Digit {
    pub const FIRST: Self = Self { shift: 56, mask: u8::MAX };

    /// What splits one bucket of this digit. It has fewer values, so that the pieces stay large.
    pub fn next(self) -> Option<Self> {
        Some(Self { shift: self.shift.checked_sub(4)?, mask: 0xf })
    }

    pub fn bucket_count(self) -> usize {
        usize::from(self.mask) + 1
    }
}

/// Appends the bucket of each row of `keys`.
fn buckets_of(keys: &[ArrayRef], Digit { shift, mask }: Digit, out: &mut Vec<u8>) -> Result<()> {
    with_hashes(&keys.iter().map(canonical).collect::<Result<Vec<_>>>()?, &SEED, |hashes| {
        out.extend(hashes.iter().map(move |hash| (hash >> shift) as u8 & mask));
        Ok(())
    })
}

/// Where each of some rows goes, so that they are in order of their bucket.
pub(super) struct Placement {
    pub places: Vec<u32>,
    /// Where each bucket starts, and where the last one ends.
    pub bounds: Vec<usize>,
}

impl Placement {
    pub fn by_hash(keys: &[ArrayRef]) -> Result<Self> {
        let mut buckets = Vec::new();
        buckets_of(keys, Digit::FIRST, &mut buckets).map(|()| Self::new(&buckets))
    }

    fn new(buckets: &[u8]) -> Self {
        let mut cursors = [0_u32; BUCKETS];
        buckets.iter().for_each(|bucket| cursors[usize::from(*bucket)] += 1);
        let mut bounds = vec![0];
        for (bucket, cursor) in cursors.iter_mut().enumerate() {
            bounds.push(bounds[bucket] + *cursor as usize);
            *cursor = bounds[bucket] as u32;
        }
        let place = |bucket: &u8| {
            let cursor = &mut cursors[usize::from(*bucket)];
            *cursor += 1;
            *cursor - 1
        };
        Self { places: buckets.iter().map(place).collect(), bounds }
    }
}

/// Rows in order of their bucket.
#[derive(Debug)]
pub(super) struct Chunk {
    pub rows: RecordBatch,
    bounds: Vec<usize>,
    pub claim: Reservation,
}

impl Chunk {
    pub fn len_of(&self, part: &BucketRange) -> usize {
        self.bounds[part.end] - self.bounds[part.start]
    }

    pub fn slice(&self, part: &BucketRange) -> Option<RecordBatch> {
        let length = self.len_of(part);
        (length > 0).then(|| self.rows.slice(self.bounds[part.start], length))
    }
}

/// Collects the batches of the next [`Chunk`].
#[derive(Debug)]
pub(super) struct RadixPartitioner {
    batches: Vec<RecordBatch>,
    rows: usize,
    buckets: Vec<u8>,
    counter: RecordBatchMemoryCounter,
    claim: Reservation,
}

impl RadixPartitioner {
    pub fn new(budget: &SharedReservation) -> Self {
        let (batches, buckets, counter) = Default::default();
        Self { batches, rows: 0, buckets, counter, claim: budget.claim() }
    }

    pub fn push(&mut self, batch: RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        self.push_by(Digit::FIRST, batch, keys)
    }

    pub fn push_by(&mut self, digit: Digit, batch: RecordBatch, keys: &[ArrayRef]) -> Result<()> {
        buckets_of(keys, digit, &mut self.buckets)?;
        self.push_unhashed(batch);
        Ok(())
    }

    /// For rows that are placed by [`Self::finish_as`].
    pub fn push_unhashed(&mut self, batch: RecordBatch) {
        self.rows += batch.num_rows();
        self.counter.count_batch(&batch);
        self.batches.push(batch);
    }

    /// What [`Self::finish`] needs: the batches, their copy, and a bucket and a place for each row.
    pub fn bytes(&self) -> usize {
        2 * self.counter.memory_usage() + 5 * self.rows
    }

    /// Whether the pool has room for what was pushed.
    #[must_use]
    pub fn try_reserve(&mut self) -> bool {
        self.claim.try_resize(self.bytes())
    }

    pub fn has_reached(&self, rows: usize) -> bool {
        self.rows >= rows || self.counter.memory_usage() >= MAX_RUN_BYTES
    }

    /// The rows pushed since the last call, if any.
    pub fn finish(&mut self, budget: &SharedReservation) -> Result<Option<Chunk>> {
        self.finish_as(Placement::new(&self.buckets), budget)
    }

    pub fn finish_as(
        &mut self,
        Placement { places, bounds }: Placement,
        budget: &SharedReservation,
    ) -> Result<Option<Chunk>> {
        let Self { batches, claim, .. } = std::mem::replace(self, Self::new(budget));
        if places.is_empty() {
            return Ok(None);
        }
        let scatter = Scatter::new(places);
        let column = |index: usize| {
            let pieces: Vec<&dyn Array> =
                batches.iter().map(|b| b.column(index).as_ref()).collect();
            scatter.apply(&pieces)
        };
        let columns = (0..batches[0].num_columns()).map(column).collect::<Result<_, _>>()?;
        Ok(Some(Chunk { rows: RecordBatch::try_new(batches[0].schema(), columns)?, bounds, claim }))
    }
}

/// Joins small buckets into parts worth a batch or more, given the rows in a range of buckets.
/// The largest parts come first, so that none is left to run alone at the end.
pub(crate) fn parts_of(rows_in: impl Fn(&BucketRange) -> usize) -> Vec<BucketRange> {
    const WORTHWHILE_ROWS: usize = 16_384;
    let (mut parts, mut start) = (Vec::new(), 0);
    for end in 1..=BUCKETS {
        let rows = rows_in(&(start..end));
        if rows >= WORTHWHILE_ROWS || (end == BUCKETS && rows > 0) {
            parts.push((rows, start..end));
            start = end;
        }
    }
    parts.sort_by_key(|(rows, _)| std::cmp::Reverse(*rows));
    parts.into_iter().map(|(_, part)| part).collect()
}
