//! `fu_canonical(x)`: lets stock grouping and sorting follow the pack's equality.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

use crate::common::canonical::{canonical, canonical_type, needs_normalizing, needs_rewriting};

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

/// Whether stock's equality and the pack's agree on `expr`'s values over `input`.
pub(crate) fn is_canonical(expr: &Arc<dyn PhysicalExpr>, input: &Arc<dyn ExecutionPlan>) -> bool {
    if let (Some(column), Some(below)) =
        (expr.downcast_ref::<Column>(), input.downcast_ref::<ProjectionExec>())
    {
        return is_canonical(&below.expr()[column.index()].expr, below.input());
    }
    ScalarFunctionExpr::try_downcast_func::<Canonical>(expr.as_ref()).is_some()
        || expr.data_type(&input.schema()).is_ok_and(|data_type| !needs_normalizing(&data_type))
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
