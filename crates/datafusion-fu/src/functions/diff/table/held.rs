//! The old table as packed rows, which the new one streams past.
//!
//! A row that is the same in both, and whose key no other row has, cancels here. Most rows do, so
//! the new table is never held. All others are paired afterwards.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::StructArray;
use datafusion::common::Result;
use itertools::Itertools;

use super::packer::Packer;
use crate::common::kernels::{prefetch, prefetch_for_write};

// A slot has 16 bits of its key's hash, two flags, and the number and offset of its row's chunk.
const TAG: u64 = 0xffff << 48;
/// A row of new was the same, and was dropped.
const CANCELLED: u64 = 1 << 47;
/// Another row has this key, so that all of them must be paired.
const CONTESTED: u64 = 1 << 46;
const OFFSET_BITS: u32 = 26;
const ADDRESS: u64 = CONTESTED - 1;
const EMPTY: u64 = 0;

/// Memory is asked for this many rows before it is read. Each turn of a loop takes another step for
/// another row, so that the processor has work while it waits.
const AHEAD: usize = 32;
/// Holds the searches that are under way.
const RING: usize = 4 * AHEAD;

pub(super) struct Held {
    pub packer: Arc<Packer>,
    chunks: Vec<Vec<u8>>,
    /// Linear probing.
    slots: Vec<AtomicU64>,
    hasher: foldhash::quality::RandomState,
}

/// What became of some held rows.
#[derive(Default)]
pub(super) struct Outcome<'a> {
    pub unchanged: usize,
    /// Of old and of new.
    pub left_over: [Vec<&'a [u8]>; 2],
}

impl Held {
    /// Whether a slot can point into a chunk of this number and size.
    pub fn can_address(number: usize, bytes: usize) -> bool {
        bytes < 1 << OFFSET_BITS && (number as u64 + 1) < ADDRESS >> OFFSET_BITS
    }

    pub fn slot_bytes(rows: usize) -> usize {
        (rows + rows * 2 / 5 + 1) * size_of::<u64>()
    }

    /// Each of `chunks` must then be [indexed](Self::index).
    pub fn new(packer: Arc<Packer>, chunks: Vec<Vec<u8>>, rows: usize) -> Self {
        // Zeroed memory is not touched here, but by all threads as they fill it.
        let slots = vec![EMPTY; Self::slot_bytes(rows) / size_of::<u64>()];
        let slots = slots.into_iter().map(AtomicU64::new).collect();
        Self { packer, chunks, slots, hasher: Default::default() }
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// Where the search for `row` starts, which it pulls into the cache, and its tag.
    #[inline(always)]
    fn home(&self, row: &[u8]) -> (usize, u64) {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(self.packer.key_of(row));
        let hash = hasher.finish();
        let at = ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize;
        prefetch_for_write(&self.slots, at);
        prefetch_for_write(&self.slots, at + 5);
        (at, hash << 48)
    }

    fn after(&self, at: usize) -> usize {
        if at + 1 == self.slots.len() { 0 } else { at + 1 }
    }

    /// From the start of the row of `slot` to the end of its chunk.
    fn row(&self, slot: u64) -> &[u8] {
        let (chunk, offset) = ((slot & ADDRESS) >> OFFSET_BITS, slot & ((1 << OFFSET_BITS) - 1));
        &self.chunks[chunk as usize - 1][offset as usize..]
    }

    /// The first slot from `at` that is empty or has `tag`, and what it holds.
    #[inline(always)]
    fn seek(&self, mut at: usize, tag: u64) -> (usize, u64) {
        loop {
            let slot = self.slots[at].load(Relaxed);
            if (slot == EMPTY) | (slot & TAG == tag) {
                return (at, slot);
            }
            at = self.after(at);
        }
    }

    /// Gives the rows of chunk `number` their slots. Those whose key has one already are left over.
    pub fn index(&self, number: usize) -> Outcome<'_> {
        let (mut address, mut repeated) = ((number as u64 + 1) << OFFSET_BITS, Vec::new());
        let mut rows = self.packer.rows_in(&self.chunks[number]).map(|row| (row, self.home(row)));
        let mut waiting: VecDeque<_> = rows.by_ref().take(AHEAD).collect();
        while let Some((row, (at, tag))) = waiting.pop_front() {
            if let Some(later) = rows.next() {
                waiting.push_back(later);
            }
            if !self.insert(row, at, tag | address) {
                repeated.push(row);
            }
            address += row.len() as u64;
        }
        Outcome { unchanged: 0, left_over: [repeated, Vec::new()] }
    }

    #[inline(always)]
    fn insert(&self, row: &[u8], mut at: usize, own: u64) -> bool {
        loop {
            let slot;
            (at, slot) = self.seek(at, own & TAG);
            if slot == EMPTY {
                if self.slots[at].compare_exchange(EMPTY, own, Relaxed, Relaxed).is_ok() {
                    return true;
                }
            } else if self.row(slot).starts_with(self.packer.key_of(row)) {
                self.contest(at, slot);
                return false;
            } else {
                at = self.after(at);
            }
        }
    }

    fn contest(&self, at: usize, slot: u64) {
        // Threads that write to the slot of a hot key would wait for each other.
        if slot & CONTESTED == 0 {
            self.slots[at].fetch_or(CONTESTED, Relaxed);
        }
    }

    /// The positions of those of `rows` that do not cancel a held row. Only rows of new `can_cancel`.
    pub fn cancel(&self, rows: &StructArray, can_cancel: bool) -> Result<Vec<u32>> {
        let (mut left_over, mut start, mut ring) = (Vec::new(), 0, [(0, EMPTY); RING]);
        for slice in self.packer.pack(rows)? {
            let rows = slice.iter().collect_vec();
            for turn in 0..rows.len() + 2 * AHEAD {
                let [seeking, comparing] = [AHEAD, 2 * AHEAD].map(|lag| turn.wrapping_sub(lag));
                if let Some(row) = rows.get(turn) {
                    ring[turn % RING] = self.home(row);
                }
                if let Some(row) = rows.get(seeking) {
                    let (at, slot) = &mut ring[seeking % RING];
                    (*at, *slot) = self.seek(*at, *slot);
                    if *slot != EMPTY {
                        prefetch(self.row(*slot), 0);
                        prefetch(self.row(*slot), row.len() - 1);
                    }
                }
                if let Some(row) = rows.get(comparing)
                    && !self.cancels(row, ring[comparing % RING], can_cancel)
                {
                    left_over.push((start + comparing) as u32);
                }
            }
            start += rows.len();
        }
        Ok(left_over)
    }

    #[inline(always)]
    fn cancels(&self, row: &[u8], (mut at, mut slot): (usize, u64), can_cancel: bool) -> bool {
        while slot != EMPTY {
            // No packed row is the start of another.
            if can_cancel
                && self.row(slot).starts_with(row)
                && self.slots[at].fetch_or(CANCELLED, Relaxed) & CANCELLED == 0
            {
                return true;
            }
            if self.row(slot).starts_with(self.packer.key_of(row)) {
                self.contest(at, slot);
                break;
            }
            (at, slot) = self.seek(self.after(at), slot & TAG);
        }
        false
    }

    /// Once all rows have passed. A contested row gives back its twin, which has the same bytes.
    pub fn outcome(&self, slots: std::ops::Range<usize>) -> Outcome<'_> {
        let mut outcome = Outcome::default();
        for slot in self.slots[slots].iter().map(|slot| slot.load(Relaxed)) {
            let is_unchanged = slot & (CANCELLED | CONTESTED) == CANCELLED;
            outcome.unchanged += usize::from(is_unchanged);
            if !is_unchanged & (slot != EMPTY) {
                prefetch(self.row(slot), 0);
                outcome.left_over[0].push(self.row(slot));
                outcome.left_over[1].extend((slot & CANCELLED != 0).then(|| self.row(slot)));
            }
        }
        outcome
    }
}
