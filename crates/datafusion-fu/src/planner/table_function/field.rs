//! `fu_field(row, index, nullable)`: a field of a struct, where the struct itself is never NULL.
//!
//! DataFusion's `get_field` would make every column nullable, where a job may promise the input's
//! columns.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, lit};

use crate::udf::Internal;

pub(crate) fn udf() -> ScalarUDF {
    Internal::udf("fu_field", Some(3), returns, run)
}

pub(crate) fn field_at(row: Expr, index: usize, nullable: bool) -> Expr {
    udf().call(vec![row, lit(index as u64), lit(nullable)])
}

/// A struct of these names and values, of which there is at least one.
pub(crate) fn struct_of(fields: impl IntoIterator<Item = (String, Expr)>) -> Expr {
    named_struct(fields.into_iter().flat_map(|(name, value)| [lit(name), value]).collect())
}

fn checked_index(row: &DataType, index: Option<&ScalarValue>) -> Result<(usize, FieldRef)> {
    if let (DataType::Struct(fields), Some(ScalarValue::UInt64(Some(index)))) = (row, index)
        && let Some(field) = fields.get(*index as usize)
    {
        return Ok((*index as usize, Arc::clone(field)));
    }
    plan_err!("fu_field is internal to datafusion-fu")
}

fn returns(call: &ReturnFieldArgs) -> Result<Field> {
    let (_, field) = checked_index(call.arg_fields[0].data_type(), call.scalar_arguments[1])?;
    Ok(Field::clone(&field)
        .with_nullable(call.scalar_arguments[2] != Some(&ScalarValue::from(false))))
}

fn run(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let rows = call.args[0].to_array(call.number_rows)?;
    let index = ScalarValue::try_from_array(&call.args[1].to_array(1)?, 0)?;
    let (index, _) = checked_index(rows.data_type(), Some(&index))?;
    Ok(Arc::clone(rows.as_struct().column(index)))
}
