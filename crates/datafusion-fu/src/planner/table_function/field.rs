//! `fu_field(row, index, nullable)`: a field of a struct, where the struct itself is never NULL.
//!
//! Stock `get_field` would make every column nullable, where a job may promise the input's columns.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err, plan_err};
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, lit,
};

pub(crate) fn udf() -> Arc<ScalarUDF> {
    static UDF: LazyLock<Arc<ScalarUDF>> =
        LazyLock::new(|| Arc::new(FieldAt(Signature::any(3, Volatility::Immutable)).into()));
    Arc::clone(&UDF)
}

pub(crate) fn field_at(row: Expr, index: usize, nullable: bool) -> Expr {
    udf().call(vec![row, lit(index as u64), lit(nullable)])
}

/// A struct of these names and values, of which there is at least one.
pub(crate) fn struct_of(fields: impl IntoIterator<Item = (String, Expr)>) -> Expr {
    named_struct(fields.into_iter().flat_map(|(name, value)| [lit(name), value]).collect())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FieldAt(Signature);

fn checked_index(row: &DataType, index: Option<&ScalarValue>) -> Result<(usize, FieldRef)> {
    if let (DataType::Struct(fields), Some(ScalarValue::UInt64(Some(index)))) = (row, index)
        && let Some(field) = fields.get(*index as usize)
    {
        return Ok((*index as usize, Arc::clone(field)));
    }
    plan_err!("fu_field is internal to datafusion-fu")
}

impl ScalarUDFImpl for FieldAt {
    fn name(&self) -> &str {
        "fu_field"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("fu_field has return_field_from_args")
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let (_, field) = checked_index(call.arg_fields[0].data_type(), call.scalar_arguments[1])?;
        let nullable = call.scalar_arguments[2] != Some(&ScalarValue::from(false));
        Ok(Arc::new(Field::clone(&field).with_nullable(nullable)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.args[0].to_array(call.number_rows)?;
        let index = ScalarValue::try_from_array(&call.args[1].to_array(1)?, 0)?;
        let (index, _) = checked_index(rows.data_type(), Some(&index))?;
        Ok(ColumnarValue::Array(Arc::clone(rows.as_struct().column(index))))
    }
}
