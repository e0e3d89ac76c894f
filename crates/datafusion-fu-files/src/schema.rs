//! One schema for several files.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;

/// Every column of both, matched by name and widened where their types differ. Fails with a
/// field of `new`, and the type in `old` that it cannot join.
pub fn merge_columns(old: &Fields, new: &Fields) -> Result<Fields, (FieldRef, DataType)> {
    if old == new {
        return Ok(old.clone());
    }
    let optional = |field: &FieldRef| field.as_ref().clone().with_nullable(true);
    let mut merged: Vec<Field> = old.iter().map(optional).collect();
    for field in new {
        match merged.iter_mut().find(|other| other.name() == field.name()) {
            Some(other) => match widen(other.data_type(), field.data_type()) {
                Some(wider) => other.set_data_type(wider),
                None => return Err((field.clone(), other.data_type().clone())),
            },
            None => merged.push(optional(field)),
        }
    }
    Ok(merged.into())
}

pub(crate) fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    match (a, b) {
        _ if a == b => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Dictionary(_, values), other) | (other, Dictionary(_, values)) => widen(values, other),
        _ if a.is_string() && b.is_string() => Some(Utf8View),
        _ if a.is_binary() && b.is_binary() => Some(BinaryView),
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => {
            Some(Float64)
        }
        _ if a.is_numeric() && b.is_numeric() => binary_numeric_coercion(a, b),
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            Some(Timestamp(*a.max(b), zone.clone()))
        }
        (Duration(a), Duration(b)) => Some(Duration(*a.max(b))),
        (Date32 | Date64, Date32 | Date64) => Some(Date64),
        (Struct(a), Struct(b)) => merge_columns(a, b).ok().map(Struct),
        (List(x) | LargeList(x), List(y) | LargeList(y)) => {
            let item = Arc::new(Field::new(x.name(), widen(x.data_type(), y.data_type())?, true));
            Some(if matches!(a, List(_)) { List(item) } else { LargeList(item) })
        }
        _ => a.equals_datatype(b).then(|| a.clone()),
    }
}
