//! Counts values in bins of equal width, given a way to find the value at any rank.

use std::ops::Range;

use crate::common::quantiles::key::Key;

const BINS: u64 = 20;

/// Each bin is a whole number of steps wide, so that none holds more possible values than the rest.
pub(super) fn of_integers<K: Key>(count: u64, at_rank: impl Fn(u64) -> K) -> Option<Vec<u64>> {
    let (min, max) = (at_rank(1), at_rank(count));
    let offset = |key: K, shift: u8| Some((key >> shift).distance_from(min >> shift)? as u64);
    let (shift, span) = (0..=K::TOP_BIT).find_map(|shift| Some((shift, offset(max, shift)?)))?;
    let width = span / BINS + 1;
    let bin = |rank| offset(at_rank(rank), shift).unwrap_or(span) / width;
    Some(counted(1..count + 1, span / width + 1, bin))
}

/// Leaves out infinities and NaN.
pub(super) fn of_floats(count: u64, at_rank: impl Fn(u64) -> f64) -> Option<Vec<u64>> {
    let start = partition_point(1..count + 1, |rank| at_rank(rank) == f64::NEG_INFINITY);
    let end = partition_point(start..count + 1, |rank| at_rank(rank).is_finite());
    (start < end).then(|| {
        let (min, max) = (at_rank(start), at_rank(end - 1));
        let scale = if (max - min).is_finite() { 1.0 } else { 0.5 };
        let share = |rank| (at_rank(rank) * scale - min * scale) / (max * scale - min * scale);
        let bins = if min < max { BINS } else { 1 };
        counted(start..end, bins, |rank| ((share(rank) * bins as f64) as u64).min(bins - 1))
    })
}

fn counted(mut ranks: Range<u64>, bins: u64, bin_at: impl Fn(u64) -> u64) -> Vec<u64> {
    let count = |bin| {
        let end = partition_point(ranks.clone(), |rank| bin_at(rank) <= bin);
        end - std::mem::replace(&mut ranks.start, end)
    };
    (0..bins).map(count).collect()
}

/// The first of `ranks` that fails `test`, or their end.
fn partition_point(mut ranks: Range<u64>, test: impl Fn(u64) -> bool) -> u64 {
    while !ranks.is_empty() {
        let middle = ranks.start.midpoint(ranks.end);
        ranks = if test(middle) { middle + 1..ranks.end } else { ranks.start..middle };
    }
    ranks.start
}
