//! The keys of a window of a row group, as entries that rows refer to by code.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{filter, take};
use datafusion::common::Result;
use itertools::Itertools;

use super::table::GroupTable;
use crate::common::kernels::Scatter;
use crate::exec::radix::{BUCKETS, Placement};

const UNKNOWN: u32 = u32::MAX;
const PENDING: u32 = u32::MAX - 1;
/// Rows per entry from which a row seldom has a new one.
const RARE: usize = 12;
const SHORT_SEGMENT: usize = 8;
/// Entries are searched for equal neighbours if this many in their middle have some.
const TRIAL_ENTRIES: usize = 256;

/// Makes one entry of equal neighbours, which sorted or skewed keys with no dictionary have.
pub(super) fn join_neighbours(columns: &mut [ArrayRef], codes: &mut [u32]) -> Result<()> {
    let differ = |start: usize, count: usize| -> Result<BooleanBuffer> {
        columns.iter().try_fold(BooleanBuffer::new_unset(count), |found, column| {
            Ok(&found
                | distinct(&column.slice(start, count), &column.slice(start + 1, count))?.values())
        })
    };
    let count = columns[0].len();
    if count <= 2 * TRIAL_ENTRIES
        || differ(count / 2, TRIAL_ENTRIES)?.count_set_bits() > TRIAL_ENTRIES * 2 / 3
    {
        return Ok(());
    }
    let mut are_first = BooleanBufferBuilder::new(count);
    are_first.append(true);
    are_first.append_buffer(&differ(0, count - 1)?);
    let are_first = BooleanArray::new(are_first.finish(), None);
    let mut last = u32::MAX;
    let new_code = |is_first: bool| {
        last = last.wrapping_add(is_first.into());
        last
    };
    let new_codes = are_first.values().iter().map(new_code).collect_vec();
    codes.iter_mut().for_each(|code| *code = new_codes[*code as usize]);
    for column in columns {
        *column = filter(column, &are_first)?;
    }
    Ok(())
}

/// Rows in order of their entry, where each entry's rows are one segment.
pub(super) struct Segments {
    entries: Vec<u32>,
    /// Where each segment starts, and where the last one ends.
    starts: Vec<u32>,
    by_bucket: Vec<Range<usize>>,
}

/// Several entries may hold one key, and some may belong to no row.
pub(super) struct Entries {
    keys: Vec<ArrayRef>,
    /// Each entry's group in the table that it goes to, once it has been looked up.
    groups: Vec<u32>,
    /// Where each bucket's entries start and end, once [`Self::split`] was called.
    bounds: Vec<usize>,
    /// For each bucket, the table that all its entries' `groups` are of.
    tables: Vec<Option<usize>>,
}

impl Entries {
    pub fn new(keys: Vec<ArrayRef>) -> Self {
        let groups = vec![UNKNOWN; keys[0].len()];
        Self { keys, groups, bounds: Vec::new(), tables: vec![None; BUCKETS] }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn keys_at(&self, entries: &UInt32Array) -> Result<Vec<ArrayRef>> {
        Ok(self.keys.iter().map(|key| take(key, entries, None)).try_collect()?)
    }

    /// Puts the entries in order of their bucket, and changes `codes` to match. From the first
    /// call on, entries go to the shared tables.
    pub fn split(&mut self, codes: &mut [u32]) -> Result<()> {
        if self.bounds.is_empty() {
            let Placement { places, bounds } = Placement::by_hash(&self.keys)?;
            codes.iter_mut().for_each(|code| *code = places[*code as usize]);
            let scatter = Scatter::new(places);
            self.keys = self.keys.iter().map(|key| scatter.apply(&[key.as_ref()])).try_collect()?;
            self.bounds = bounds;
            self.groups.fill(UNKNOWN);
            self.tables.fill(None);
        }
        Ok(())
    }

    /// The entries that `codes` have, in order.
    pub fn used_by(&self, codes: &[u32]) -> Vec<u32> {
        let mut is_used = vec![false; self.len()];
        codes.iter().for_each(|code| is_used[*code as usize] = true);
        let (mut used, mut count) = (vec![0; self.len() + 1], 0);
        for (is_used, entry) in is_used.into_iter().zip(0..) {
            used[count] = entry;
            count += usize::from(is_used);
        }
        used.truncate(count);
        used
    }

    /// Once split: for each bucket, which of the ascending entries `used` are in it.
    pub fn by_bucket(&self, used: &[u32]) -> Vec<Range<usize>> {
        let place = |bound: &usize| used.partition_point(|entry| (*entry as usize) < *bound);
        self.bounds.iter().map(place).tuple_windows().map(|(start, end)| start..end).collect()
    }

    /// Once split: sorts rows by their `codes`, and so by bucket too.
    pub fn sort(&self, codes: &[u32]) -> (Placement, Segments) {
        let mut cursors = vec![0_u32; self.len()];
        codes.iter().for_each(|code| cursors[*code as usize] += 1);
        let room = self.len().min(codes.len()) + 1;
        let (mut entries, mut starts) = (vec![0; room], vec![0; room]);
        let (mut count, mut total) = (0, 0);
        for (cursor, entry) in cursors.iter_mut().zip(0..) {
            (entries[count], starts[count]) = (entry, total);
            count += usize::from(*cursor > 0);
            total += std::mem::replace(cursor, total);
        }
        starts[count] = total;
        entries.truncate(count);
        let place = |code: &u32| {
            let cursor = &mut cursors[*code as usize];
            *cursor += 1;
            *cursor - 1
        };
        let (places, by_bucket) = (codes.iter().map(place).collect(), self.by_bucket(&entries));
        let bounds = by_bucket.iter().map(|own| starts[own.start]).chain([total]);
        let bounds = bounds.map(|bound| bound as usize).collect();
        (Placement { places, bounds }, Segments { entries, starts, by_bucket })
    }

    /// As [`Self::assign`], for the rows of `bucket` in the order that [`Self::sort`] gave them.
    pub fn assign_sorted(
        &mut self,
        (bucket, table): (usize, &mut GroupTable),
        segments: &Segments,
        groups: &mut Vec<usize>,
    ) -> Result<()> {
        let (own, mut of_entry) = (segments.by_bucket[bucket].clone(), Vec::new());
        self.assign((bucket, table), &segments.entries[own.clone()], &mut of_entry)?;
        let (starts, first) = (&segments.starts[own.start..=own.end], segments.starts[own.start]);
        let rows = (segments.starts[own.end] - first) as usize;
        // A short segment writes past its end, and so needs no branch on its length.
        groups.resize(rows + SHORT_SEGMENT, 0);
        for (group, bounds) in of_entry.into_iter().zip(starts.windows(2)) {
            let (start, end) = ((bounds[0] - first) as usize, (bounds[1] - first) as usize);
            groups[start..][..SHORT_SEGMENT].fill(group);
            if end - start > SHORT_SEGMENT {
                groups[start..end].fill(group);
            }
        }
        groups.truncate(rows);
        Ok(())
    }

    /// Sets `groups` to the group in `table` of each of `codes`, which all are of `bucket`.
    ///
    /// It adds no other group: DataFusion's accumulators take a new group to have had a row.
    pub fn assign(
        &mut self,
        (bucket, table): (usize, &mut GroupTable),
        codes: &[u32],
        groups: &mut Vec<usize>,
    ) -> Result<()> {
        // The table was spilled since, and this one numbers its groups anew.
        if *self.tables[bucket].get_or_insert(table.id()) != table.id() {
            codes.iter().for_each(|code| self.groups[*code as usize] = UNKNOWN);
        }
        let is_known = |code: &u32| self.groups[*code as usize] != UNKNOWN;
        if codes.iter().take(16).all(is_known) && self.look_up(codes, groups) {
            return Ok(());
        }
        let new = UInt32Array::from(self.claim_unknown(codes));
        table.assign(&self.keys_at(&new)?, groups)?;
        new.values().iter().zip(&*groups).for_each(|(c, g)| self.groups[*c as usize] = *g as u32);
        if new.len() < codes.len() {
            self.look_up(codes, groups);
        }
        Ok(())
    }

    /// Those of `codes` that have no group yet, each once.
    fn claim_unknown(&mut self, codes: &[u32]) -> Vec<u32> {
        let groups = self.groups.as_mut_slice();
        // A branch is cheaper than a store for each row only if it is seldom taken.
        if codes.len() >= RARE * groups.len() {
            let claim = |code: &u32| {
                let group = &mut groups[*code as usize];
                (*group == UNKNOWN).then(|| *group = PENDING).is_some()
            };
            return codes.iter().copied().filter(claim).collect();
        }
        let (mut new, mut count) = (vec![0; codes.len() + 1], 0);
        for code in codes {
            let group = &mut groups[*code as usize];
            new[count] = *code;
            count += usize::from(*group == UNKNOWN);
            *group = PENDING.min(*group);
        }
        new.truncate(count);
        new
    }

    /// Says whether all were known.
    fn look_up(&self, codes: &[u32], groups: &mut Vec<usize>) -> bool {
        let (of_entry, mut most) = (self.groups.as_slice(), 0);
        groups.resize(codes.len(), 0);
        for (place, code) in groups.iter_mut().zip(codes) {
            let group = of_entry[*code as usize];
            most = group.max(most);
            *place = group as usize;
        }
        most != UNKNOWN
    }
}
