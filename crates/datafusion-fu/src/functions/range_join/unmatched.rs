//! The entries of an index that have yet to match, for joins that need one match for each.
//!
//! The index's links cannot skip an entry that has matched, so this is a tree of maxima.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The children of a node: one cache line.
const FAN: usize = 8;
const REMOVED: u64 = 0;

/// The first level has each entry's high end. Values only fall, so a thread that sees an old one
/// merely looks in vain.
#[derive(Debug)]
pub(super) struct Unmatched(Vec<Vec<AtomicU64>>);

fn above_removed(word: u64) -> u64 {
    word.max(REMOVED + 1)
}

fn greatest(nodes: &[AtomicU64]) -> u64 {
    nodes.iter().map(|node| node.load(Relaxed)).max().unwrap_or(REMOVED)
}

impl Unmatched {
    pub fn new(highs: impl Iterator<Item = u64>) -> Self {
        let leaves: Vec<AtomicU64> = highs.map(|high| above_removed(high).into()).collect();
        let parents = |level: &Vec<AtomicU64>| {
            (level.len() > FAN).then(|| level.chunks(FAN).map(|all| greatest(all).into()).collect())
        };
        Self(std::iter::successors(Some(leaves), parents).collect())
    }

    pub fn remove(&self, mut entry: usize) {
        let mut value = REMOVED;
        for level in &self.0 {
            // A store would take the cache line from the other threads.
            if level[entry].load(Relaxed) <= value {
                return;
            }
            level[entry].fetch_min(value, Relaxed);
            entry /= FAN;
            value = greatest(&level[entry * FAN..level.len().min((entry + 1) * FAN)]);
        }
    }

    /// The last of `entries` whose high end reaches `low`.
    pub fn last(&self, entries: Range<usize>, low: u64) -> Option<usize> {
        // The nodes of `level` before `end` are left to try.
        let (mut level, mut end) = (0, entries.end);
        while end * FAN.pow(level as u32) > entries.start {
            if self.0[level][end - 1].load(Relaxed) < above_removed(low) {
                end -= 1;
                if end % FAN == 0 && level + 1 < self.0.len() {
                    (level, end) = (level + 1, end / FAN);
                }
            } else if level == 0 {
                return Some(end - 1);
            } else {
                (level, end) = (level - 1, end * FAN);
            }
        }
        None
    }
}
