//! The `{change, fields}` that describes a pair of rows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListBuilder, StringArray, StringBuilder, StructArray};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::Result;

use super::values::Common;

pub(super) fn fields() -> Fields {
    let names = DataType::new_list(DataType::Utf8, true);
    vec![Field::new("change", DataType::Utf8, true), Field::new("fields", names, true)].into()
}

/// How each struct of `new` differs from its peer in `old`, or NULL where it does not.
pub(super) fn describe(common: &Common, old: &ArrayRef, new: &ArrayRef) -> Result<StructArray> {
    let (old, new) = (common.align(old)?, common.align(new)?);
    let mut differences = common.differences(&old, &new)?;
    let differs =
        differences.iter().fold(BooleanBuffer::new_unset(old.len()), |any, d| &any | &d.rows);
    // The first is the whole row, which differs only where one side is NULL.
    differences.remove(0);
    differences.retain(|field| field.rows.count_set_bits() > 0);

    let change = |row: usize| match (old.is_valid(row), new.is_valid(row)) {
        (false, _) => "added",
        (_, false) => "missing",
        _ => "changed",
    };
    let changes: StringArray =
        (0..old.len()).map(|row| differs.value(row).then(|| change(row))).collect();
    let mut names = ListBuilder::new(StringBuilder::new());
    for (row, differs) in differs.iter().enumerate() {
        for field in differences.iter().filter(|field| differs && field.rows.value(row)) {
            names.values().append_value(&field.path);
        }
        names.append(differs);
    }
    let columns: Vec<ArrayRef> = vec![Arc::new(changes), Arc::new(names.finish())];
    Ok(StructArray::try_new(fields(), columns, Some(NullBuffer::new(differs)))?)
}
