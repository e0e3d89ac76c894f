//! Reads the field of a list's structs that an argument names.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use crate::common::kernels::unpacked;
use crate::udf::Call;

/// The field of `items` that argument `index` names. A dot enters a struct, unless a name has it.
pub(super) fn field_of(call: &Call, index: usize, items: &ArrayRef) -> Result<ArrayRef> {
    let whole = call.text(index)?.unwrap_or_default();
    let (mut values, mut path) = (items.clone(), whole);
    loop {
        let got = format!("'{whole}'");
        let records = match values.data_type() {
            DataType::Struct(_) => values.as_struct(),
            DataType::Null => return Ok(new_null_array(&DataType::Null, items.len())),
            other => {
                let way_out = format!("a value of type {other} has no fields");
                return Err(call.misuse(index, "name a field of a struct", got, &way_out));
            }
        };
        let (name, rest) = match path.split_once('.') {
            Some((name, rest)) if records.column_by_name(path).is_none() => (name, Some(rest)),
            _ => (path, None),
        };
        let Some(field) = records.column_by_name(name) else {
            let way_out = format!("choose from '{}'", records.column_names().iter().join("', '"));
            return Err(call.misuse(index, "name a field of the list's items", got, &way_out));
        };
        let field = unpacked(field)?;
        values = match records.null_count() {
            0 => field,
            _ if field.data_type().is_null() => field,
            _ => nullif(&field, &is_null(records)?)?,
        };
        match rest {
            Some(rest) => path = rest,
            None => return Ok(values),
        }
    }
}
