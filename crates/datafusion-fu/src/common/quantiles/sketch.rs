//! The quantile sketch of one group: its keys themselves while they are few, then a histogram.
//!
//! Which of the two it is depends on the number of keys alone, so no order of adding or merging
//! changes an answer.

use super::counter::{Counter, Window};
use super::histogram::{Estimate, Histogram};
use super::key::{Key, Scale};
use super::select::select;
use crate::common::probability::Probability;

/// As many 64-bit keys as take the space of a full histogram.
const MAX_RAW: usize = 4096;
/// For more quantiles than this, one sort beats selecting each.
const MAX_SELECTIONS: usize = 3;

/// A sketch that is being filled.
#[derive(Debug)]
pub(crate) enum Sketch<S: Scale> {
    Raw(Vec<S::Key>),
    Counted(Box<Counter<S>>),
}

impl<S: Scale> Default for Sketch<S> {
    fn default() -> Self {
        Self::Raw(Vec::new())
    }
}

impl<S: Scale> Sketch<S> {
    /// Adds `key` if that is cheap and leaves [`Self::heap_size`] as it is.
    #[inline(always)]
    pub fn try_add(&mut self, key: S::Key) -> bool {
        match self {
            Self::Counted(counter) => counter.try_add(key),
            Self::Raw(keys) if keys.len() < keys.capacity().min(MAX_RAW) => {
                keys.push(key);
                true
            }
            Self::Raw(_) => false,
        }
    }

    pub fn window(&mut self) -> Option<Window<'_, S>> {
        if let Self::Counted(counter) = self { Some(counter.window()) } else { None }
    }

    pub fn extend(&mut self, new: &[S::Key]) {
        match self {
            Self::Raw(keys) if keys.len() + new.len() <= MAX_RAW => {
                let needed = keys.len() + new.len();
                if needed > keys.capacity() {
                    keys.reserve_exact((2 * keys.capacity()).clamp(needed, MAX_RAW) - keys.len());
                }
                keys.extend_from_slice(new);
            }
            Self::Raw(keys) => {
                // A fuller start settles the buckets' width at once, not by many small steps.
                let (now, later) = new.split_at(MAX_RAW - keys.len());
                keys.extend_from_slice(now);
                keys.sort_unstable();
                *self = Self::counted(Histogram::from_sorted(keys));
                self.extend(later);
            }
            Self::Counted(counter) => counter.extend(new),
        }
    }

    pub fn merge(&mut self, histogram: Histogram<S>) {
        match std::mem::take(self) {
            Self::Raw(keys) => {
                *self = Self::counted(histogram);
                self.extend(&keys);
            }
            Self::Counted(mut counter) => {
                *self = Self::counted(counter.take_histogram().merge(histogram));
            }
        }
    }

    fn counted(histogram: Histogram<S>) -> Self {
        Self::Counted(Box::new(Counter::new(histogram)))
    }

    pub fn heap_size(&self) -> usize {
        match self {
            Self::Raw(keys) => keys.capacity() * size_of::<S::Key>(),
            Self::Counted(counter) => size_of::<Counter<S>>() + counter.heap_size(),
        }
    }

    /// Ends the filling, and shows `visit` the contents.
    pub fn finish(self, visit: &mut dyn FnMut(Contents<S>)) {
        match self {
            Self::Raw(mut keys) => visit(Contents::Raw(&mut keys)),
            Self::Counted(mut counter) => visit(Contents::Counted(&counter.take_histogram())),
        }
    }
}

/// What a finished sketch holds.
pub(crate) enum Contents<'a, S: Scale> {
    /// In any order.
    Raw(&'a mut [S::Key]),
    Counted(&'a Histogram<S>),
}

impl<S: Scale> Contents<'_, S> {
    /// Gives `emit` each quantile in turn, unless there are no keys. Says whether there were any.
    #[inline]
    pub fn quantiles(self, ps: &[Probability], mut emit: impl FnMut(Estimate<S::Key>)) -> bool {
        match self {
            Self::Raw([]) => return false,
            Self::Raw(keys) => {
                let sorts = ps.len() > MAX_SELECTIONS;
                if sorts {
                    keys.sort_unstable();
                }
                for p in ps {
                    let index = p.rank(keys.len() as u64) as usize - 1;
                    emit(Estimate::exact(if sorts { keys[index] } else { select(keys, index) }));
                }
            }
            Self::Counted(histogram) => {
                ps.iter().for_each(|p| emit(histogram.at_rank(p.rank(histogram.count()))));
            }
        }
        true
    }

    /// Appends the keys, or the histogram. A reader knows the histogram by its odd length.
    pub fn write(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Raw(keys) => Key::write(keys, bytes),
            Self::Counted(histogram) => histogram.write(bytes),
        }
    }
}

/// What [`Contents::write`] wrote.
pub(crate) enum Part<'a, S: Scale> {
    Raw(&'a [S::Key]),
    Counted(Histogram<S>),
}

impl<'a, S: Scale> Part<'a, S> {
    #[inline]
    pub fn read(bytes: &[u8], scratch: &'a mut Vec<S::Key>) -> Option<Self> {
        if !bytes.len().is_multiple_of(size_of::<S::Key>()) {
            return Histogram::read(bytes).map(Self::Counted);
        }
        scratch.clear();
        Key::read(bytes, scratch);
        Some(Self::Raw(scratch))
    }
}

/// A sketch that is kept in order, to be read after every few keys.
#[derive(Debug)]
pub(crate) enum Ordered<S: Scale> {
    Raw(Vec<S::Key>),
    Counted(Histogram<S>),
}

impl<S: Scale> Ordered<S> {
    pub fn new(sketch: Sketch<S>) -> Self {
        match sketch {
            Sketch::Raw(mut keys) => {
                keys.sort_unstable();
                Self::Raw(keys)
            }
            Sketch::Counted(mut counter) => Self::Counted(counter.take_histogram()),
        }
    }

    pub fn into_sketch(self) -> Sketch<S> {
        match self {
            Self::Raw(keys) => Sketch::Raw(keys),
            Self::Counted(histogram) => Sketch::counted(histogram),
        }
    }

    pub fn contents(&mut self) -> Contents<'_, S> {
        match self {
            Self::Raw(keys) => Contents::Raw(keys),
            Self::Counted(histogram) => Contents::Counted(histogram),
        }
    }

    pub fn add(&mut self, key: S::Key) {
        match self {
            Self::Raw(keys) => {
                keys.insert(keys.partition_point(|other| *other <= key), key);
                if keys.len() > MAX_RAW {
                    *self = Self::Counted(Histogram::from_sorted(keys));
                }
            }
            Self::Counted(histogram) => histogram.add(key),
        }
    }

    pub fn quantile(&self, p: Probability) -> Option<Estimate<S::Key>> {
        match self {
            Self::Raw(keys) => {
                keys.get(p.rank(keys.len() as u64) as usize - 1).copied().map(Estimate::exact)
            }
            Self::Counted(histogram) => Some(histogram.at_rank(p.rank(histogram.count()))),
        }
    }

    pub fn heap_size(&self) -> usize {
        match self {
            Self::Raw(keys) => keys.capacity() * size_of::<S::Key>(),
            Self::Counted(histogram) => histogram.heap_size(),
        }
    }
}
