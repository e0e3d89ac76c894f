//! Tests the plan's filter on few columns, before the others are decoded.
//!
//! The plan tests every row that is left again. So a condition is skipped where it drops too
//! little to pay, and where it fails: it may fail on an entry that no wanted row has.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{DynamicFilterTracking, conjunction, split_conjunction};
use datafusion::physical_expr_common::physical_expr::{is_volatile, snapshot_physical_expr};
use itertools::Itertools;

use crate::decode::{Encoded, Selection};
use crate::projection::{Expr, Projection};
use crate::row_group::RowGroup;

/// A condition is first tried on this many rows,
const TRIAL_ROWS: usize = 1024;
/// and goes on if it keeps at most one in this many.
const WORTHWHILE: usize = 3;

/// The parts of `predicate` that give the same answer each time that they are asked.
pub(crate) fn conjuncts(predicate: Option<&Expr>, with_dynamic: bool) -> Result<Vec<Expr>> {
    let is_wanted = |part: &&Expr| {
        with_dynamic || !DynamicFilterTracking::classify(part).contains_dynamic_filter()
    };
    let parts = predicate.into_iter().flat_map(split_conjunction).filter(is_wanted);
    let parts: Vec<_> = parts.cloned().map(snapshot_physical_expr).try_collect()?;
    Ok(parts.into_iter().filter(|part| !is_volatile(part)).collect())
}

/// One condition for each set of columns, in the order of their first mention.
pub(crate) fn conditions(conjuncts: Vec<Expr>, schema: &SchemaRef) -> Result<Vec<Projection>> {
    let mut groups: Vec<(_, Vec<Expr>)> = Vec::new();
    for conjunct in conjuncts {
        let columns = collect_columns(&conjunct);
        let is_flat = columns.iter().all(|own| !schema.field(own.index()).data_type().is_nested());
        match groups.iter_mut().find(|(known, _)| *known == columns) {
            Some((_, parts)) => parts.push(conjunct),
            None if is_flat && !columns.is_empty() => groups.push((columns, vec![conjunct])),
            None => {}
        }
    }
    groups.into_iter().map(|(_, parts)| Projection::new(vec![conjunction(parts)], schema)).collect()
}

/// Those of `rows` that may pass `condition`.
pub(crate) fn apply(
    condition: &Projection,
    group: &mut RowGroup,
    rows: Selection,
) -> Result<Selection> {
    let trial = rows.slice(0..rows.len().min(TRIAL_ROWS));
    let Some(passed) = test_rows(condition, group, &trial)? else { return Ok(rows) };
    if passed.count_set_bits() * WORTHWHILE > trial.len() {
        return Ok(rows);
    }
    let by_entry = match condition.columns()[..] {
        [column] => group.chunk(column).filter(|chunk| chunk.entry_count(&rows) < rows.len()),
        _ => None,
    };
    let positions = match by_entry.map(|chunk| chunk.encoded(&rows)).transpose()? {
        Some(Encoded { entries, codes }) => {
            let count = entries.len();
            test(condition, vec![entries], count).map(|passed| rows_with(&passed, &codes))
        }
        None => test_rows(condition, group, &rows)?.map(|own| own.set_indices_u32().collect()),
    };
    Ok(positions.map_or_else(|| rows.clone(), |positions| rows.at(positions)))
}

fn test_rows(
    condition: &Projection,
    group: &mut RowGroup,
    rows: &Selection,
) -> Result<Option<BooleanBuffer>> {
    let mut columns = Vec::new();
    for column in condition.columns() {
        let Some(chunk) = group.chunk(*column) else { return Ok(None) };
        let Some(values) = chunk.read_window(rows)? else { return Ok(None) };
        columns.push(values);
    }
    Ok(test(condition, columns, rows.len()))
}

fn test(condition: &Projection, columns: Vec<ArrayRef>, rows: usize) -> Option<BooleanBuffer> {
    let answers = condition.evaluate(columns, rows).ok()?;
    let answers = answers[0].as_boolean_opt()?;
    Some(answers.nulls().map_or_else(|| answers.values().clone(), |n| answers.values() & n.inner()))
}

/// The positions of the `codes` whose entry is set.
pub fn rows_with(entries: &BooleanBuffer, codes: &[u32]) -> Vec<u32> {
    let mut positions = Vec::new();
    // A byte for each entry is read in one step, and a bit in four.
    let mut flags = vec![0_u8; entries.len()];
    if entries.set_indices().map(|entry| flags[entry] = 1).count() == 0 {
        return positions;
    }
    let (groups, rest) = codes.as_chunks::<64>();
    let mut note = |start: usize, mut word: u64| {
        while word != 0 {
            positions.push(start as u32 + word.trailing_zeros());
            word &= word - 1;
        }
    };
    let bits = |codes: &[u32]| {
        // Forwards, since the processor does not fetch ahead for reads that zigzag.
        let word = codes.iter().fold(0_u64, |word, c| word * 2 + u64::from(flags[*c as usize]));
        word.reverse_bits().unbounded_shr(64 - codes.len() as u32)
    };
    groups.iter().enumerate().for_each(|(index, group)| note(index * 64, bits(group)));
    note(groups.len() * 64, bits(rest));
    positions
}
