//! Turns pairs of rows into what a diff gives: a row for each difference, or counts.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringArray, StructArray, UInt32Array,
    new_null_array,
};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{cast, filter, is_not_null, take};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Result, internal_datafusion_err};
use itertools::Itertools;

use super::comparison::{COMPUTED_KEY, Comparison};
use super::pairing::{DiffCounts, Pair};
use crate::common::kernels::gc_views;
use crate::functions::diff::change;

/// The rows of a summary that are always there, in order.
pub(super) const TOTALS: [&str; 5] = ["unchanged", "added", "missing", "changed", "duplicate_key"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Report {
    Rows,
    /// Parts of the summary's counts, to be added up.
    Counts,
}

impl Report {
    pub(super) fn function(self) -> &'static str {
        match self {
            Self::Rows => "table_diff",
            Self::Counts => "diff_summary",
        }
    }

    /// `keys` are the key columns, in the types that they are shown in.
    pub(super) fn fields(self, sides: &[Fields; 2], keys: &Fields) -> Fields {
        if self == Self::Counts {
            let types = [DataType::Int64, DataType::Utf8, DataType::Utf8, DataType::Int64];
            let columns = ["position", "change", "field", "count"].into_iter().zip(types);
            return columns.map(|(name, data_type)| Field::new(name, data_type, true)).collect();
        }
        let row = |(name, side): (&str, &Fields)| {
            let fields: Fields = side.iter().filter(|field| is_shown(field)).cloned().collect();
            Arc::new(Field::new_struct(name, fields, true))
        };
        let rows = ["old", "new"].into_iter().zip(sides).map(row);
        keys.iter().chain(&change::fields()).cloned().chain(rows).collect()
    }
}

fn is_shown(field: &FieldRef) -> bool {
    !field.name().starts_with(COMPUTED_KEY)
}

#[derive(Debug)]
pub(super) struct Reporter {
    pub comparison: Arc<Comparison>,
    report: Report,
    keys: Fields,
    fields: Fields,
}

impl Reporter {
    pub fn new(comparison: Comparison, report: Report, keys: Fields) -> Self {
        let fields = report.fields(&comparison.sides, &keys);
        Self { comparison: Arc::new(comparison), report, keys, fields }
    }

    pub fn report(
        &self,
        rows: &[StructArray; 2],
        pairs: &[Pair],
        counts: &DiffCounts,
    ) -> Result<ArrayRef> {
        let old = pick(&rows[0], pairs.iter().map(|pair| pair.as_ref().left().copied()).collect())?;
        let new =
            pick(&rows[1], pairs.iter().map(|pair| pair.as_ref().right().copied()).collect())?;
        match self.report {
            Report::Rows => self.differences(&old, &new),
            Report::Counts => self.counts(&old, &new, counts),
        }
    }

    fn differences(&self, old: &ArrayRef, new: &ArrayRef) -> Result<ArrayRef> {
        let changes = change::describe(&self.comparison.values, old, new)?;
        let has_old = is_not_null(old)?;
        let (old, new) = (old.as_struct(), new.as_struct());
        let key = |key: &FieldRef| -> Result<ArrayRef> {
            let column = |rows: &StructArray| -> Result<ArrayRef> {
                let column = rows.column_by_name(key.name());
                Ok(cast(
                    column.ok_or_else(|| internal_datafusion_err!("no key"))?,
                    key.data_type(),
                )?)
            };
            Ok(zip(&has_old, &column(old)?, &column(new)?)?)
        };
        let mut columns: Vec<_> = self.keys.iter().map(key).try_collect()?;
        columns.extend_from_slice(changes.columns());
        for rows in [old, new] {
            let shown = rows.fields().iter().cloned().zip(rows.columns().iter().cloned());
            let (fields, shown): (Vec<_>, _) = shown.filter(|(field, _)| is_shown(field)).unzip();
            let nulls = rows.nulls().cloned();
            columns.push(Arc::new(StructArray::try_new_with_length(
                fields.into(),
                shown,
                nulls,
                rows.len(),
            )?));
        }
        let differs: BooleanArray = is_not_null(&changes)?;
        let rows = StructArray::try_new(self.fields.clone(), columns, None)?;
        Ok(gc_views(&filter(&rows, &differs)?)?)
    }

    fn counts(&self, old: &ArrayRef, new: &ArrayRef, counts: &DiffCounts) -> Result<ArrayRef> {
        let values = &self.comparison.values;
        let differences = values.differences(&values.align(old)?, &values.align(new)?)?;
        // The first is the whole row, which differs only where one side is absent.
        let fields = &differences[1..];
        let changed =
            fields.iter().map(|field| field.rows.clone()).reduce(|any, rows| &any | &rows);
        let changed = changed.map_or(0, |rows| rows.count_set_bits());
        let (added, missing) = (old.null_count(), new.null_count());
        let unchanged = counts.unchanged + old.len() - added - missing - changed;
        let duplicates = if self.comparison.is_keyed { counts.duplicate_keys } else { 0 };

        let totals = TOTALS.into_iter().zip([unchanged, added, missing, changed, duplicates]);
        let by_field =
            fields.iter().map(|f| ("changed", Some(f.path.as_str()), f.rows.count_set_bits()));
        let counts = totals.map(|(change, count)| (change, None, count)).chain(by_field).zip(0..);
        let counts = counts.filter(|((.., count), _)| *count > 0);
        let (positions, changes, fields, counts): (Vec<i64>, Vec<_>, Vec<_>, Vec<_>) = counts
            .map(|((change, field, count), at)| (at, change, field, count as i64))
            .multiunzip();
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from(positions)),
            Arc::new(StringArray::from(changes)),
            Arc::new(StringArray::from(fields)),
            Arc::new(Int64Array::from(counts)),
        ];
        Ok(Arc::new(StructArray::try_new(self.fields.clone(), columns, None)?))
    }
}

fn pick(rows: &StructArray, picked: UInt32Array) -> Result<ArrayRef> {
    Ok(match rows.is_empty() {
        true => new_null_array(rows.data_type(), picked.len()),
        false => take(rows, &picked, None)?,
    })
}
