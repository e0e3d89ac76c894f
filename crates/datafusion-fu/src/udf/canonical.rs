//! `fu_canonical(x)`: lets stock grouping and sorting follow the pack's equality.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use crate::common::canonical::{canonical, canonical_type, needs_rewriting};

pub(crate) fn udf() -> Arc<ScalarUDF> {
    static UDF: LazyLock<Arc<ScalarUDF>> =
        LazyLock::new(|| Arc::new(Canonical(Signature::any(1, Volatility::Immutable)).into()));
    Arc::clone(&UDF)
}

/// `expr` in canonical form, or `expr` itself where its type has only one form.
pub(crate) fn canonical_expr(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(match needs_rewriting(&expr.get_type(schema)?) {
        true => udf().call(vec![expr]),
        false => expr,
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Canonical(Signature);

impl ScalarUDFImpl for Canonical {
    fn name(&self) -> &str {
        "fu_canonical"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(canonical_type(&arguments[0]))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        canonical(&call.args[0].to_array(call.number_rows)?).map(ColumnarValue::Array)
    }
}
