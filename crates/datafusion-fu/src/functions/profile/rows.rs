//! The rows of the result.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use datafusion::common::Result;

use super::summary::Findings;
use crate::common::kernels::{lists_with, record_of};

#[derive(Debug)]
pub(super) struct Row {
    pub name: String,
    pub type_name: String,
    pub rows: u64,
    pub nulls: u64,
    pub values: Findings,
}

impl Row {
    fn is_unique(&self) -> Option<bool> {
        if self.nulls > 0 { Some(false) } else { self.values.has_repeats.map(|repeats| !repeats) }
    }
}

/// Each column's name and values.
pub(super) fn columns(rows: &[Row]) -> Result<Vec<(&'static str, ArrayRef)>> {
    let values = || rows.iter().map(|row| &row.values);
    let quartile = |index: usize| texts(values().map(|found| found.quartiles[index].as_ref()));
    let common = || values().flat_map(|found| found.most_common.iter().flatten());
    let common = [
        ("value", texts(common().map(|(value, _)| Some(value)))),
        ("count", counts(common().map(|(_, count)| *count))),
    ];
    let common = lists(values().map(|found| &found.most_common), record_of(common, None)?)?;
    let bins = counts(values().flat_map(|found| found.histogram.iter().flatten().copied()));
    Ok(vec![
        ("position", counts(1..=rows.len() as u64)),
        ("column_name", texts(rows.iter().map(|row| Some(&row.name)))),
        ("column_type", texts(rows.iter().map(|row| Some(&row.type_name)))),
        ("row_count", counts(rows.iter().map(|row| row.rows))),
        ("null_count", counts(rows.iter().map(|row| row.nulls))),
        ("distinct_count", counts(values().map(|found| found.distinct))),
        ("is_exact", Arc::new(BooleanArray::from_iter(values().map(|found| Some(found.is_exact))))),
        ("is_unique", Arc::new(BooleanArray::from_iter(rows.iter().map(Row::is_unique)))),
        ("min", texts(values().map(|found| found.min.as_ref()))),
        ("max", texts(values().map(|found| found.max.as_ref()))),
        ("mean", Arc::new(Float64Array::from_iter(values().map(|found| found.mean)))),
        ("q25", quartile(0)),
        ("q50", quartile(1)),
        ("q75", quartile(2)),
        ("most_common", common),
        ("histogram", lists(values().map(|found| &found.histogram), bins)?),
    ])
}

fn counts(counts: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(counts.map(u64::cast_signed)))
}

fn texts<'a>(texts: impl Iterator<Item = Option<&'a String>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(texts))
}

/// `items` has those of all `lists`, end to end.
fn lists<'a, T: 'a>(
    lists: impl Iterator<Item = &'a Option<Vec<T>>> + Clone,
    items: ArrayRef,
) -> Result<ArrayRef> {
    let nulls = lists.clone().map(Option::is_some).collect();
    lists_with(lists.map(|list| list.as_ref().map_or(0, Vec::len)), items, Some(nulls))
}
