//! Questions about Arrow types.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;

/// Whether `test` holds for `data_type` or for a type inside it.
pub(crate) fn contains(data_type: &DataType, test: &dyn Fn(&DataType) -> bool) -> bool {
    use DataType::*;
    let inside = |field: &FieldRef| contains(field.data_type(), test);
    test(data_type)
        || match data_type {
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) => inside(item),
            FixedSizeList(item, _) | Map(item, _) | RunEndEncoded(_, item) => inside(item),
            Struct(fields) => fields.iter().any(inside),
            Union(fields, _) => fields.iter().any(|(_, field)| inside(field)),
            Dictionary(_, values) => contains(values, test),
            _ => false,
        }
}

/// The type of the values that a dictionary or runs stand for.
pub(crate) fn decoded(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => decoded(values),
        DataType::RunEndEncoded(_, values) => decoded(values.data_type()),
        plain => plain,
    }
}

/// The item type of any kind of list.
pub(crate) fn item_of(data_type: &DataType) -> Option<&DataType> {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => Some(item.data_type()),
        _ => None,
    }
}

/// The type in which keys of two types are compared. Text never compares with anything else.
pub(crate) fn common_key_type(a: &DataType, b: &DataType) -> Option<DataType> {
    let are_alike = a.is_null() || b.is_null() || a.is_string() == b.is_string();
    comparison_coercion(a, b).filter(|_| are_alike)
}

/// The name of a type in SQL.
pub(crate) fn sql_name(data_type: &DataType) -> String {
    match decoded(data_type) {
        DataType::Int64 => "BIGINT".into(),
        DataType::Int32 => "INT".into(),
        DataType::Float64 => "DOUBLE".into(),
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Date32 => "DATE".into(),
        text if text.is_string() => "TEXT".into(),
        other => other.to_string(),
    }
}
