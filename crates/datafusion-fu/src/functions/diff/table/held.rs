//! The old table as packed rows, which the new one streams past.
//!
//! A row that is the same in both, and whose key no other row has, cancels here. Most rows do, so
//! the new table is never held. All others are paired afterwards.

use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::{ArrayRef, StructArray};
use datafusion::arrow::datatypes::Fields;
use datafusion::common::Result;
use itertools::Itertools;

use super::comparison::Comparison;
use crate::common::canonical::needs_normalizing;
use crate::common::kernels::{Packing, RowFormat, prefetch};

// A slot has 16 bits of its key's hash, two flags, and the number and offset of its row's chunk.
const TAG: u64 = 0xffff << 48;
/// A row of new was the same, and was dropped.
const CANCELLED: u64 = 1 << 47;
/// Another row has this key, so that all of them must be paired.
const CONTESTED: u64 = 1 << 46;
const OFFSET_BITS: u32 = 26;
const ADDRESS: u64 = CONTESTED - 1;
const EMPTY: u64 = 0;

/// Memory is asked for this many rows at a time, which then all stay in the cache.
const BLOCK: usize = 128;

/// A packed row is the keys in their common form, then each column that those do not repeat.
#[derive(Debug)]
pub(super) struct Packer {
    comparison: Arc<Comparison>,
    format: RowFormat,
    key_count: usize,
    /// For each column of the tables, its place in a packed row.
    places: Vec<usize>,
}

impl Packer {
    /// `None` unless the tables have the same flat columns, and all are compared.
    pub fn new(comparison: &Arc<Comparison>) -> Option<Self> {
        let ([old, new], keys) = (&comparison.sides, comparison.key_members());
        if old != new || old.len() != keys.len() + comparison.values.members().len() {
            return None;
        }
        let mut types = keys.iter().map(|(_, key)| key.data_type()).collect_vec();
        let mut places = Vec::new();
        for field in old {
            let own = field.data_type();
            let key = keys.iter().position(|(name, _)| name == field.name());
            let is_kept = |key: &usize| types[*key] == *own && !keys[*key].1.is_folded();
            let key = key.filter(|key| is_kept(key) && !needs_normalizing(own));
            places.push(key.unwrap_or_else(|| {
                types.push(own.clone());
                types.len() - 1
            }));
        }
        let (format, comparison) =
            (RowFormat::new(types)?.trimming(keys.len()), Arc::clone(comparison));
        Some(Self { key_count: keys.len(), comparison, format, places })
    }

    pub fn pack(&self, rows: &StructArray) -> Result<Packing<'_>> {
        let mut columns = self.comparison.key_columns(rows)?;
        let others = rows.columns().iter().zip(&self.places);
        columns.extend(
            others.filter(|(_, place)| **place >= self.key_count).map(|(own, _)| own.clone()),
        );
        self.format.pack(&columns)
    }

    pub fn unpack(&self, rows: Vec<&[u8]>) -> Result<StructArray> {
        let (columns, fields): (_, &Fields) =
            (self.format.unpack(rows)?, &self.comparison.sides[0]);
        let columns: Vec<ArrayRef> =
            self.places.iter().map(|place| columns[*place].clone()).collect();
        Ok(StructArray::try_new(fields.clone(), columns, None)?)
    }

    /// The rows that were packed into `chunk`.
    pub fn rows_in<'a>(&self, mut chunk: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || {
            let length =
                (!chunk.is_empty()).then(|| self.format.length(chunk, self.format.width()))?;
            chunk.split_off(..length)
        })
    }

    #[inline(always)]
    fn key_of<'a>(&self, row: &'a [u8]) -> &'a [u8] {
        &row[..self.format.length(row, self.key_count)]
    }
}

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

    /// Where the search for `row` starts, and its tag.
    #[inline(always)]
    fn home(&self, row: &[u8]) -> (usize, u64) {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(self.packer.key_of(row));
        let hash = hasher.finish();
        (((u128::from(hash) * self.slots.len() as u128) >> 64) as usize, hash << 48)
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

    /// Fills `block` with the next of `rows`, each with its first slot and its tag, and pulls
    /// those slots into the cache. False once there are no more.
    fn next_block<'a>(
        &self,
        rows: impl Iterator<Item = &'a [u8]>,
        block: &mut Vec<(&'a [u8], usize, u64)>,
    ) -> bool {
        block.clear();
        block.extend(rows.take(BLOCK).map(|row| {
            let (at, tag) = self.home(row);
            prefetch(&self.slots, at);
            prefetch(&self.slots, at + 7);
            (row, at, tag)
        }));
        !block.is_empty()
    }

    /// Gives the rows of chunk `number` their slots. Those whose key has one already are left over.
    pub fn index(&self, number: usize) -> Outcome<'_> {
        let (mut rows, mut block) = (self.packer.rows_in(&self.chunks[number]), Vec::new());
        let (mut address, mut repeated) = ((number as u64 + 1) << OFFSET_BITS, Vec::new());
        while self.next_block(&mut rows, &mut block) {
            for (row, at, tag) in &block {
                if !self.insert(row, *at, tag | address) {
                    repeated.push(*row);
                }
                address += row.len() as u64;
            }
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
        let (mut left_over, mut position) = (Vec::new(), 0);
        for slice in self.packer.pack(rows)? {
            let (mut rows, mut block) = (slice.iter(), Vec::new());
            while self.next_block(&mut rows, &mut block) {
                for (row, at, slot) in &mut block {
                    (*at, *slot) = self.seek(*at, *slot);
                    if *slot != EMPTY {
                        prefetch(self.row(*slot), 0);
                        prefetch(self.row(*slot), row.len() - 1);
                    }
                }
                for (row, at, slot) in &block {
                    if !self.cancels(row, (*at, *slot), can_cancel) {
                        left_over.push(position);
                    }
                    position += 1;
                }
            }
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
