//! A histogram laid out so that counting a key takes one lookup.

use super::histogram::{Ends, Histogram, MAX_BUCKETS};
use super::key::{Key, Scale};

#[derive(Debug)]
pub(super) struct Counter<S: Scale> {
    ends: Ends<S>,
    dropped: u8,
    /// How many more buckets may be occupied before the table must be laid out again.
    room: usize,
    table: Table<S::Key>,
}

/// Counts by bucket, where 0 marks a free place.
#[derive(Debug)]
enum Table<K> {
    /// Covers every bucket between the ends. `origin` is the bucket at index `margin`.
    Dense { origin: K, margin: usize, counts: Vec<u64> },
    /// Open addressing, at most half full. The length is a power of two.
    Sparse(Vec<(K, u64)>),
}

impl<S: Scale> Counter<S> {
    pub fn new(histogram: Histogram<S>) -> Self {
        let Histogram { ends: Ends { min, max, .. }, dropped, .. } = histogram;
        let occupied = histogram.buckets().len();
        let origin = S::bucket(min, dropped);
        let span = S::bucket(max, dropped).distance_from(origin);
        let (mut table, limit) = match span.and_then(|span| usize::try_from(span).ok()) {
            Some(span) if span < 4 * occupied + 256 => {
                let margin = span / 8 + 16;
                let counts = vec![0; span + 1 + 2 * margin];
                (Table::Dense { origin, margin, counts }, MAX_BUCKETS)
            }
            _ => {
                let limit = (occupied + 1).next_power_of_two().clamp(32, MAX_BUCKETS);
                (Table::Sparse(vec![Default::default(); 2 * limit]), limit)
            }
        };
        for (bucket, count) in histogram.buckets() {
            *table.claim(bucket) = count;
        }
        Self { ends: histogram.ends, dropped, room: limit - occupied, table }
    }

    /// Counts `key` if that takes no more than an increment, as it nearly always does.
    #[inline(always)]
    pub fn try_add(&mut self, key: S::Key) -> bool {
        if key < self.ends.min || key > self.ends.max {
            return false;
        }
        let count = self.table.claim(S::bucket(key, self.dropped));
        if *count == 0 {
            return false;
        }
        *count += 1;
        true
    }

    pub fn add(&mut self, key: S::Key) {
        if !self.ends.admit(key) {
            return;
        }
        let bucket = S::bucket(key, self.dropped);
        if self.table.covers(bucket) {
            let count = self.table.claim(bucket);
            let is_new = usize::from(*count == 0);
            if is_new <= self.room {
                self.room -= is_new;
                *count += 1;
                return;
            }
        }
        let mut histogram = self.take_histogram();
        histogram.add(key);
        *self = Self::new(histogram);
    }

    /// Leaves the counter fit only to be replaced or dropped.
    pub fn take_histogram(&mut self) -> Histogram<S> {
        let buckets = match &mut self.table {
            Table::Dense { origin, margin, counts } => {
                let occupied = (-(*margin as i64)..).zip(&*counts).filter(|(_, n)| **n > 0);
                occupied.map(|(offset, count)| (*origin + offset.into(), *count)).unzip()
            }
            Table::Sparse(slots) => {
                slots.retain(|(_, count)| *count > 0);
                slots.sort_unstable_by_key(|(bucket, _)| *bucket);
                slots.iter().copied().unzip()
            }
        };
        Histogram::new(std::mem::replace(&mut self.ends, Ends::NONE), self.dropped, buckets)
    }

    pub fn heap_size(&self) -> usize {
        match &self.table {
            Table::Dense { counts, .. } => size_of_val(counts.as_slice()),
            Table::Sparse(slots) => size_of_val(slots.as_slice()),
        }
    }
}

impl<K: Key> Table<K> {
    fn covers(&self, bucket: K) -> bool {
        let Self::Dense { origin, margin, counts } = self else { return true };
        let offsets = -(*margin as i64)..(counts.len() - margin) as i64;
        bucket.distance_from(*origin).is_some_and(|offset| offsets.contains(&offset))
    }

    /// The count of a bucket that the table covers. Its place stays free while the count is 0.
    #[inline(always)]
    fn claim(&mut self, bucket: K) -> &mut u64 {
        match self {
            Self::Dense { origin, margin, counts } => {
                let offset = bucket.low_bits().wrapping_sub(origin.low_bits());
                &mut counts[(offset as usize).wrapping_add(*margin)]
            }
            Self::Sparse(slots) => {
                let mask = slots.len() - 1;
                let mut index = spread(bucket) >> mask.leading_zeros();
                while slots[index].0 != bucket {
                    if slots[index].1 == 0 {
                        slots[index].0 = bucket;
                        break;
                    }
                    index = (index + 1) & mask;
                }
                &mut slots[index].1
            }
        }
    }
}

/// Fibonacci hashing, under whose top bits a run of buckets hardly collides at all.
#[inline(always)]
fn spread<K: Key>(bucket: K) -> usize {
    let words = (0..=K::TOP_BIT).step_by(64).map(|shift| (bucket >> shift).low_bits());
    let folded = words.fold(0, u64::wrapping_add);
    let hash = folded.wrapping_add(folded >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (hash >> (u64::BITS - usize::BITS)) as usize
}
