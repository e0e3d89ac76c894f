//! A histogram laid out so that counting a key takes one lookup.

use itertools::Itertools;

use super::histogram::{Ends, Histogram, MAX_BUCKETS};
use super::key::{Key, Scale};

/// Counts by bucket, where 0 marks a free place.
#[derive(Debug)]
pub(crate) struct Counter<S: Scale> {
    ends: Ends<S>,
    dropped: u8,
    /// The buckets where most keys fall, side by side.
    window: Vec<u64>,
    /// The bucket at index `margin` of the window.
    origin: S::Key,
    margin: i64,
    /// The other buckets. Open addressing, at most half full; the length is a power of two.
    outliers: Vec<(S::Key, u64)>,
    /// How many more buckets, and of those outliers, fit before it must be laid out again.
    room: usize,
    room_for_outliers: usize,
}

/// A counter's window, with what it takes to count there and no pointer to follow.
pub(crate) struct Window<'a, S: Scale> {
    min: S::Key,
    max: S::Key,
    dropped: u8,
    origin: S::Key,
    margin: i64,
    counts: &'a mut [u64],
}

impl<S: Scale> Default for Window<'_, S> {
    fn default() -> Self {
        let (min, max) = (Key::MAX, Key::MIN);
        Self { min, max, dropped: 0, origin: min, margin: 0, counts: &mut [] }
    }
}

impl<S: Scale> Window<'_, S> {
    /// As [`Counter::try_add`], for keys of the window alone.
    #[inline(always)]
    pub fn try_add(&mut self, key: S::Key) -> bool {
        if key < self.min || key > self.max {
            return false;
        }
        match self.counts.get_mut(place(S::bucket(key, self.dropped), self.origin, self.margin)) {
            Some(count @ 1..) => *count += 1,
            _ => return false,
        }
        true
    }
}

impl<S: Scale> Counter<S> {
    pub fn new(histogram: Histogram<S>) -> Self {
        let buckets = histogram.buckets().collect_vec();
        let dense = densest(&buckets);
        let origin = dense.first().map_or(Key::MIN, |(bucket, _)| *bucket);
        let span = dense.last().and_then(|(bucket, _)| bucket.distance_from(origin));
        let margin = span.map_or(0, |span| span / 8 + 16);
        let outliers = buckets.len() - dense.len();
        let most_outliers = (outliers + 1).next_power_of_two().clamp(16, MAX_BUCKETS);
        let mut counter = Self {
            window: vec![0; span.map_or(0, |span| span + 1 + 2 * margin) as usize],
            origin,
            margin,
            outliers: vec![Default::default(); 2 * most_outliers],
            room: MAX_BUCKETS - buckets.len(),
            room_for_outliers: most_outliers - outliers,
            dropped: histogram.dropped,
            ends: histogram.ends,
        };
        for (bucket, count) in buckets {
            *counter.claim(bucket) = count;
        }
        counter
    }

    pub fn window(&mut self) -> Window<'_, S> {
        let Self { ends: Ends { min, max, .. }, dropped, origin, margin, .. } = *self;
        Window { min, max, dropped, origin, margin, counts: &mut self.window }
    }

    pub fn extend(&mut self, keys: &[S::Key]) {
        let mut keys = keys.iter().copied();
        loop {
            let mut window = self.window();
            let Some(key) = keys.find(|key| !window.try_add(*key)) else { break };
            if !self.try_add(key) {
                self.add(key);
            }
        }
    }

    /// Counts `key` if that takes no more than an increment, as it nearly always does.
    #[inline(always)]
    pub fn try_add(&mut self, key: S::Key) -> bool {
        if key < self.ends.min || key > self.ends.max {
            return false;
        }
        let count = self.claim(S::bucket(key, self.dropped));
        if *count == 0 {
            return false;
        }
        *count += 1;
        true
    }

    fn add(&mut self, key: S::Key) {
        if !self.ends.admit(key) {
            return;
        }
        let bucket = S::bucket(key, self.dropped);
        let is_new = usize::from(*self.claim(bucket) == 0);
        let is_new_outlier =
            is_new * usize::from(place(bucket, self.origin, self.margin) >= self.window.len());
        if is_new <= self.room && is_new_outlier <= self.room_for_outliers {
            self.room -= is_new;
            self.room_for_outliers -= is_new_outlier;
            *self.claim(bucket) += 1;
            return;
        }
        let mut histogram = self.take_histogram();
        histogram.add(key);
        *self = Self::new(histogram);
    }

    /// Leaves the counter fit only to be replaced or dropped.
    pub fn take_histogram(&mut self) -> Histogram<S> {
        self.outliers.retain(|(_, count)| *count > 0);
        self.outliers.sort_unstable_by_key(|(bucket, _)| *bucket);
        let occupied = (-self.margin..).zip(&self.window).filter(|(_, count)| **count > 0);
        let occupied = occupied.map(|(offset, count)| (self.origin + offset.into(), *count));
        let buckets = occupied.merge(self.outliers.iter().copied()).unzip();
        Histogram::new(std::mem::replace(&mut self.ends, Ends::NONE), self.dropped, buckets)
    }

    pub fn heap_size(&self) -> usize {
        size_of_val(self.window.as_slice()) + size_of_val(self.outliers.as_slice())
    }

    /// The count of `bucket`. Its place stays free while the count is 0.
    #[inline(always)]
    fn claim(&mut self, bucket: S::Key) -> &mut u64 {
        let place = place(bucket, self.origin, self.margin);
        if let Some(count) = self.window.get_mut(place) {
            return count;
        }
        let (mask, slots) = (self.outliers.len() - 1, &mut self.outliers);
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

/// The index of `bucket` in a window, or one past the window's end.
#[inline(always)]
fn place<K: Key>(bucket: K, origin: K, margin: i64) -> usize {
    let offset = bucket.distance_from(origin).unwrap_or(i64::MIN);
    usize::try_from(offset.wrapping_add(margin).cast_unsigned()).unwrap_or(usize::MAX)
}

/// The run of `buckets` with the most keys that is narrow enough for a window, if it has half.
fn densest<K: Key>(buckets: &[(K, u64)]) -> &[(K, u64)] {
    let width = 4 * buckets.len() as i64 + 256;
    let (mut best, mut most, mut start, mut inside) = (0..0, 0, 0, 0);
    for (end, (bucket, count)) in buckets.iter().enumerate() {
        inside += count;
        while bucket.distance_from(buckets[start].0).is_none_or(|span| span >= width) {
            inside -= buckets[start].1;
            start += 1;
        }
        if inside > most {
            (best, most) = (start..end + 1, inside);
        }
    }
    let total: u64 = buckets.iter().map(|(_, count)| count).sum();
    if most >= total - most { &buckets[best] } else { &[] }
}

/// Fibonacci hashing, under whose top bits a run of buckets hardly collides at all.
#[inline(always)]
fn spread<K: Key>(bucket: K) -> usize {
    let words = (0..=K::TOP_BIT).step_by(64).map(|shift| (bucket >> shift).low_bits());
    let folded = words.fold(0, u64::wrapping_add);
    let hash = folded.wrapping_add(folded >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (hash >> (u64::BITS - usize::BITS)) as usize
}
