//! Finds things in the rows of `table_diff`.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Fields, Schema};

/// The key is followed by `change`, `fields`, `old` and `new`.
pub fn key_count(differences: &Schema) -> usize {
    differences.fields().len().saturating_sub(4)
}

pub fn field_at<'a>(row: &'a ArrayRef, path: &str) -> Option<&'a ArrayRef> {
    let row = row.as_struct_opt()?;
    row.fields().iter().zip(row.columns()).find_map(|(field, column)| {
        match path.strip_prefix(field.name())? {
            "" => Some(column),
            rest => field_at(column, rest.strip_prefix('.')?),
        }
    })
}

pub fn type_at<'a>(fields: &'a Fields, path: &str) -> Option<&'a DataType> {
    fn inside<'a>(data_type: &'a DataType, path: &str) -> Option<&'a DataType> {
        match data_type {
            DataType::List(item) | DataType::LargeList(item) => inside(item.data_type(), path),
            DataType::Struct(fields) => type_at(fields, path),
            _ => None,
        }
    }
    fields.iter().find_map(|field| match path.strip_prefix(field.name())? {
        "" => Some(field.data_type()),
        rest => inside(field.data_type(), rest.strip_prefix('.')?),
    })
}
