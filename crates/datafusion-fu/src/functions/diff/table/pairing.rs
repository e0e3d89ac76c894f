//! Pairs the rows of two tables that are in memory.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::common::Result;
use itertools::{EitherOrBoth, Itertools};

use super::comparison::Comparison;
use crate::common::group_values::GroupIndexer;

/// A row of old, a row of new, or one of each.
pub(super) type Pair = EitherOrBoth<u32>;

#[derive(Debug, Default)]
pub(super) struct DiffCounts {
    pub unchanged: usize,
    pub duplicate_keys: usize,
}

const ABSENT: u32 = u32::MAX;

/// The pairs that may differ, and counts of the rest.
pub(super) fn pair(
    comparison: &Comparison,
    rows: &[StructArray; 2],
) -> Result<(Vec<Pair>, DiffCounts)> {
    let keys = [comparison.key_columns(&rows[0])?, comparison.key_columns(&rows[1])?];
    let mut indexer = GroupIndexer::like(&keys[0], rows[0].len())?;
    let mut groups = [Vec::new(), Vec::new()];
    for (keys, groups) in keys.iter().zip(&mut groups) {
        indexer.assign(keys, groups)?;
    }

    let mut is_repeated = vec![false; indexer.group_count()];
    let [old_rows, new_rows] = groups.each_ref().map(|groups| {
        let mut row_of = vec![ABSENT; is_repeated.len()];
        for (group, row) in groups.iter().zip(0..) {
            is_repeated[*group] |= std::mem::replace(&mut row_of[*group], row) != ABSENT;
        }
        row_of
    });
    let mut counts = DiffCounts::default();
    let mut pairs = Vec::new();
    for (group, old) in old_rows.iter().enumerate() {
        match (*old, new_rows[group]) {
            _ if is_repeated[group] => counts.duplicate_keys += 1,
            (old, ABSENT) => pairs.push(Pair::Left(old)),
            (ABSENT, new) => pairs.push(Pair::Right(new)),
            _ => counts.unchanged += 1,
        }
    }

    if counts.unchanged > 0 {
        // Every row of new is compared with some row of old, so that only one side has to move.
        let last = rows[0].len() as u32 - 1;
        let partners =
            UInt32Array::from_iter_values(groups[1].iter().map(|g| old_rows[*g].min(last)));
        let [old, new] = rows.each_ref().map(|rows| Arc::new(rows.clone()) as ArrayRef);
        let values = &comparison.values;
        let old = take(&values.align(&old)?, &partners, None)?;
        for new in values.differs(&old, &values.align(&new)?)?.set_indices() {
            let group = groups[1][new];
            if old_rows[group] != ABSENT && !is_repeated[group] {
                pairs.push(Pair::Both(old_rows[group], new as u32));
                counts.unchanged -= 1;
            }
        }
    }
    if counts.duplicate_keys > 0 {
        let repeated = groups.map(|groups| {
            groups.iter().positions(|group| is_repeated[*group]).map(|row| row as u32).collect()
        });
        counts.unchanged += pair_repeated(comparison, rows, repeated, &mut pairs)?;
    }
    Ok((pairs, counts))
}

/// Equal rows cancel, and the rest of each key pair in sorted order. Gives how many cancelled.
fn pair_repeated(
    comparison: &Comparison,
    rows: &[StructArray; 2],
    picked: [UInt32Array; 2],
    pairs: &mut Vec<Pair>,
) -> Result<usize> {
    let sort_keys =
        |side: usize| comparison.sort_keys(take(&rows[side], &picked[side], None)?.as_struct());
    let sort_keys = [sort_keys(0)?, sort_keys(1)?];
    let [old, new] = [0, 1].map(|side| {
        let entry = |(index, row): (usize, &u32)| {
            (sort_keys[side].each_ref().map(|k| k.value(index)), *row)
        };
        picked[side].values().iter().enumerate().map(entry).sorted_unstable()
    });
    let (mut old_left, mut new_left, mut cancelled) = (Vec::new(), Vec::new(), 0);
    for pair in old.merge_join_by(new, |(old, _), (new, _)| old[..2].cmp(&new[..2])) {
        match pair {
            EitherOrBoth::Both(..) => cancelled += 1,
            EitherOrBoth::Left(([key, ..], row)) => old_left.push((key, row)),
            EitherOrBoth::Right(([key, ..], row)) => new_left.push((key, row)),
        }
    }
    let by_key = old_left.into_iter().merge_join_by(new_left, |(old, _), (new, _)| old.cmp(new));
    pairs.extend(by_key.map(|pair| pair.map_any(|(_, row)| row, |(_, row)| row)));
    Ok(cancelled)
}
