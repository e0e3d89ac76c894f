//! An expression that fails to plan, since a closure's expression is built with no `Result`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::Expr;

pub(super) fn refusal(problem: String) -> Expr {
    ScalarUDF::from(Refusal { problem, signature: Signature::nullary(Volatility::Volatile) })
        .call(Vec::new())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Refusal {
    problem: String,
    signature: Signature,
}

impl ScalarUDFImpl for Refusal {
    fn name(&self) -> &str {
        "fu_refused"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        plan_err!("typed: {}", self.problem)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("typed: {}", self.problem)
    }
}
