//! Questions about Arrow types.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use itertools::Itertools;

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

/// The name of a type in SQL, as DuckDB spells it. Encodings and units of time do not show.
pub fn sql_name(data_type: &DataType) -> String {
    use DataType::*;
    let member = |field: &FieldRef| {
        let name = datafusion::common::utils::quote_identifier(field.name());
        format!("{name} {}", sql_name(field.data_type()))
    };
    let plain = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "UTINYINT",
        UInt16 => "USMALLINT",
        UInt32 => "UINTEGER",
        UInt64 => "UBIGINT",
        Float16 | Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BLOB",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, None) => "TIMESTAMP",
        Timestamp(_, Some(_)) => "TIMESTAMP WITH TIME ZONE",
        Duration(_) | Interval(_) => "INTERVAL",
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            return format!("DECIMAL({p},{s})");
        }
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
            return format!("{}[]", sql_name(item.data_type()));
        }
        FixedSizeList(item, length) => return format!("{}[{length}]", sql_name(item.data_type())),
        Struct(fields) => return format!("STRUCT({})", fields.iter().map(member).join(", ")),
        Union(fields, _) => {
            return format!("UNION({})", fields.iter().map(|(_, own)| member(own)).join(", "));
        }
        Map(entries, _) => {
            let Struct(pair) = entries.data_type() else { return "MAP".to_owned() };
            return format!("MAP({})", pair.iter().map(|own| sql_name(own.data_type())).join(", "));
        }
        Dictionary(..) | RunEndEncoded(..) => return sql_name(decoded(data_type)),
    };
    plain.to_owned()
}
