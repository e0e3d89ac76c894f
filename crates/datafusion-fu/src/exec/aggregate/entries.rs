//! The keys of a window of a row group, as entries that rows refer to by code.

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, UInt32Array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{filter, take};
use datafusion::common::Result;
use itertools::Itertools;

use super::table::GroupTable;
use crate::exec::radix::{BUCKETS, buckets_of};

const UNKNOWN: u32 = u32::MAX;
const PENDING: u32 = u32::MAX - 1;
/// Rows per entry from which a row seldom has a new one.
const RARE: usize = 12;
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

/// Several entries may hold one key, and some may belong to no row.
pub(super) struct Entries {
    keys: Vec<ArrayRef>,
    /// Each entry's group in the table that it goes to, once it has been looked up.
    groups: Vec<u32>,
    /// Each entry's bucket, once [`Self::split`] was called.
    buckets: Vec<u8>,
    /// For each bucket, the table that all its entries' `groups` are of.
    tables: Vec<Option<usize>>,
}

impl Entries {
    pub fn new(keys: Vec<ArrayRef>) -> Self {
        let groups = vec![UNKNOWN; keys[0].len()];
        Self { keys, groups, buckets: Vec::new(), tables: vec![None; BUCKETS] }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// Each entry's bucket. From the first call on, entries go to the shared tables.
    pub fn split(&mut self) -> Result<&[u8]> {
        if self.buckets.is_empty() {
            buckets_of(&self.keys, &mut self.buckets)?;
            self.groups.fill(UNKNOWN);
            self.tables.fill(None);
        }
        Ok(&self.buckets)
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
        let keys: Vec<_> = self.keys.iter().map(|key| take(key, &new, None)).try_collect()?;
        table.assign(&keys, groups)?;
        new.values().iter().zip(&*groups).for_each(|(c, g)| self.groups[*c as usize] = *g as u32);
        if new.len() < codes.len() {
            self.look_up(codes, groups);
        }
        Ok(())
    }

    /// Those of `codes` that have no group yet, each once.
    fn claim_unknown(&mut self, codes: &[u32]) -> Vec<u32> {
        let (groups, tables) =
            (&mut self.groups, if self.buckets.is_empty() { 1 } else { BUCKETS });
        // A branch is cheaper than a store for each row only if it is seldom taken.
        if codes.len() * tables >= RARE * groups.len() {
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
        let mut most = 0;
        groups.clear();
        groups.extend(codes.iter().map(|code| {
            let group = self.groups[*code as usize];
            most = group.max(most);
            group as usize
        }));
        most != UNKNOWN
    }
}
