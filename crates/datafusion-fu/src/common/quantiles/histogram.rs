//! Counts of keys by bucket, in order: the form in which a large sketch is merged, read and sent.

use itertools::{EitherOrBoth, Itertools};

use super::key::{Key, Scale};

pub(crate) const MAX_BUCKETS: usize = 2048;
/// The most values in one sketch, which leaves room to add counts.
pub(crate) const MAX_COUNT: u64 = 1 << 56;

/// The key at some rank, and two keys that certainly enclose it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Estimate<K> {
    pub low: K,
    pub key: K,
    pub high: K,
}

impl<K: Copy> Estimate<K> {
    pub fn exact(key: K) -> Self {
        Self { low: key, key, high: key }
    }
}

/// What is known exactly about the two ends of the keys.
#[derive(Debug)]
pub(crate) struct Ends<S: Scale> {
    /// The least and greatest key in the buckets. `min > max` while there is none.
    pub min: S::Key,
    pub max: S::Key,
    /// The count of each of [`Scale::APART`].
    apart: [u64; 3],
}

impl<S: Scale> Ends<S> {
    pub const NONE: Self = Self { min: Key::MAX, max: Key::MIN, apart: [0; 3] };

    /// Takes note of `key`, and says whether it is still to be counted in a bucket.
    pub fn admit(&mut self, key: S::Key) -> bool {
        if let Some(index) = S::APART.iter().position(|apart| *apart == key) {
            self.apart[index] += 1;
            return false;
        }
        (self.min, self.max) = (self.min.min(key), self.max.max(key));
        true
    }

    /// Whether `buckets` ascend from that of `min` to that of `max`.
    fn enclose(&self, buckets: &[S::Key], dropped: u8) -> bool {
        let (Some(first), Some(last)) = (buckets.first(), buckets.last()) else {
            return (self.min, self.max) == (Self::NONE.min, Self::NONE.max);
        };
        let lies_in = |key, bucket| {
            S::is_key(key) && !S::APART.contains(&key) && S::bucket(key, dropped) == bucket
        };
        self.min <= self.max
            && lies_in(self.min, *first)
            && lies_in(self.max, *last)
            && buckets.is_sorted_by(|a, b| a < b)
            && buckets
                .iter()
                .all(|bucket| S::bucket(S::range(*bucket, dropped).0, dropped) == *bucket)
    }
}

/// Drops the fewest bits that leave at most [`MAX_BUCKETS`] buckets. More keys never allow fewer,
/// so a histogram depends on its multiset of keys alone.
#[derive(Debug)]
pub(crate) struct Histogram<S: Scale> {
    pub ends: Ends<S>,
    pub dropped: u8,
    /// The occupied buckets, ascending, and how many keys each has.
    buckets: Vec<S::Key>,
    counts: Vec<u64>,
    /// The sum of `counts`.
    in_buckets: u64,
}

impl<S: Scale> Histogram<S> {
    /// From ascending buckets and their counts, however many.
    pub fn new(ends: Ends<S>, dropped: u8, (buckets, counts): (Vec<S::Key>, Vec<u64>)) -> Self {
        let in_buckets = counts.iter().sum();
        let mut histogram = Self { ends, dropped, buckets, counts, in_buckets };
        histogram.fit();
        histogram
    }

    pub fn from_sorted(keys: &[S::Key]) -> Self {
        let mut ends = Ends::NONE;
        let runs = keys.iter().copied().filter(|key| ends.admit(*key)).dedup_with_count();
        let buckets = runs.map(|(count, key)| (S::bucket(key, 0), count as u64)).unzip();
        Self::new(ends, 0, buckets)
    }

    pub fn buckets(&self) -> impl ExactSizeIterator<Item = (S::Key, u64)> {
        self.buckets.iter().copied().zip(self.counts.iter().copied())
    }

    pub fn count(&self) -> u64 {
        self.in_buckets + self.ends.apart.iter().sum::<u64>()
    }

    pub fn heap_size(&self) -> usize {
        self.buckets.capacity() * size_of::<S::Key>() + self.counts.capacity() * size_of::<u64>()
    }

    pub fn add(&mut self, key: S::Key) {
        if !self.ends.admit(key) {
            return;
        }
        self.in_buckets += 1;
        let bucket = S::bucket(key, self.dropped);
        match self.buckets.binary_search(&bucket) {
            Ok(index) => self.counts[index] += 1,
            Err(index) => {
                self.buckets.insert(index, bucket);
                self.counts.insert(index, 1);
                self.fit();
            }
        }
    }

    pub fn merge(mut self, mut other: Self) -> Self {
        let dropped = self.dropped.max(other.dropped);
        self.coarsen(dropped);
        other.coarsen(dropped);
        let pairs = self.buckets().merge_join_by(other.buckets(), |a, b| a.0.cmp(&b.0));
        let sum = |pair: EitherOrBoth<(S::Key, u64)>| pair.reduce(|a, b| (a.0, a.1 + b.1));
        let ends = Ends {
            min: self.ends.min.min(other.ends.min),
            max: self.ends.max.max(other.ends.max),
            apart: std::array::from_fn(|index| self.ends.apart[index] + other.ends.apart[index]),
        };
        Self::new(ends, dropped, pairs.map(sum).unzip())
    }

    fn fit(&mut self) {
        if self.buckets.len() <= MAX_BUCKETS {
            return;
        }
        let keys: Vec<_> = self.buckets.iter().map(|b| S::range(*b, self.dropped).0).collect();
        let fits = |dropped| {
            let buckets = keys.iter().map(|key| S::bucket(*key, dropped));
            buckets.tuple_windows().filter(|(a, b)| a != b).count() < MAX_BUCKETS
        };
        // One more bit is the usual answer, so the search starts there.
        let (mut too_few, mut enough, mut guess) = (self.dropped, S::MAX_DROPPED, self.dropped + 1);
        while too_few + 1 < enough {
            *if fits(guess) { &mut enough } else { &mut too_few } = guess;
            guess = too_few.midpoint(enough);
        }
        self.coarsen(enough);
    }

    fn coarsen(&mut self, dropped: u8) {
        if dropped == self.dropped {
            return;
        }
        let widen = |bucket| S::bucket(S::range(bucket, self.dropped).0, dropped);
        let wider = self.buckets().map(|(bucket, count)| (widen(bucket), count));
        let joined =
            wider.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
        (self.buckets, self.counts) = joined.unzip();
        self.dropped = dropped;
    }

    /// The key at `rank`, which is from 1 to [`Self::count`].
    pub fn at_rank(&self, rank: u64) -> Estimate<S::Key> {
        let Ends { min, max, apart: [below, above, _] } = self.ends;
        match rank.saturating_sub(below) {
            0 => Estimate::exact(S::APART[0]),
            rank if rank > self.in_buckets + above => Estimate::exact(S::APART[2]),
            rank if rank > self.in_buckets => Estimate::exact(S::APART[1]),
            rank if rank == self.in_buckets => Estimate::exact(max),
            1 => Estimate::exact(min),
            rank => {
                let (index, place) = self.find(rank);
                let (first, last) = S::range(self.buckets[index], self.dropped);
                let (low, high) = (first.max(min), last.min(max));
                Estimate { low, key: interpolate(low, high, place, self.counts[index]), high }
            }
        }
    }

    /// The index of the bucket that has `rank`, and the rank within it.
    fn find(&self, mut rank: u64) -> (usize, u64) {
        let mut index = 0;
        // A window asks on every row, and whole blocks are summed many counts at a time.
        for block in self.counts.as_chunks::<32>().0 {
            let sum: u64 = block.iter().sum();
            if rank <= sum {
                break;
            }
            (index, rank) = (index + block.len(), rank - sum);
        }
        while rank > self.counts[index] {
            (index, rank) = (index + 1, rank - self.counts[index]);
        }
        (index, rank)
    }

    /// Appends `dropped`, then as keys the two ends and the buckets, then as 64-bit numbers the
    /// counts apart and the buckets' counts. The length is odd.
    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.push(self.dropped);
        Key::write(&[self.ends.min, self.ends.max], bytes);
        Key::write(&self.buckets, bytes);
        bytes.extend(self.ends.apart.iter().chain(&self.counts).flat_map(|n| n.to_le_bytes()));
    }

    /// Reads what [`Self::write`] wrote, and nothing that could mislead the other methods.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (&dropped, bytes) = bytes.split_first()?;
        let key_size = size_of::<S::Key>();
        let in_pairs = bytes.len().checked_sub(2 * key_size + 3 * 8)?;
        if dropped > S::MAX_DROPPED || !in_pairs.is_multiple_of(key_size + 8) {
            return None;
        }
        let (key_bytes, count_bytes) = bytes.split_at((2 + in_pairs / (key_size + 8)) * key_size);
        let mut keys = Vec::new();
        Key::read(key_bytes, &mut keys);
        let mut counts = count_bytes.as_chunks().0.iter().map(|count| u64::from_le_bytes(*count));
        let ends = Ends { min: keys[0], max: keys[1], apart: counts.next_array()? };
        let (buckets, counts) = (keys.split_off(2), counts.collect_vec());
        let total =
            counts.iter().chain(&ends.apart).try_fold(0_u64, |sum, n| sum.checked_add(*n))?;
        let is_sound = (1..=MAX_COUNT).contains(&total)
            && !counts.contains(&0)
            && ends.apart[S::APART.len()..].iter().all(|count| *count == 0)
            && ends.enclose(&buckets, dropped);
        is_sound.then(|| Self::new(ends, dropped, (buckets, counts)))
    }
}

/// The middle of the `place`th of `count` equal parts of `low..=high`.
fn interpolate<K: Key>(low: K, high: K, place: u64, count: u64) -> K {
    // A fraction of 31 bits, applied to the width in two pieces so that no product overflows.
    let fraction = K::from((((2 * u128::from(place) - 1) << 30) / u128::from(count)) as i64);
    let width = high - low + K::from(1);
    low + (width >> 31) * fraction + (((width & K::from((1 << 31) - 1)) * fraction) >> 31)
}
