//! A function that gives its first argument back, to change only what the optimizer may do with it.

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    name: &'static str,
    signature: Signature,
    /// Calls with different serials are different expressions, though plans show them alike.
    serial: u64,
}

impl Identity {
    pub fn udf(name: &'static str, volatility: Volatility, serial: u64) -> ScalarUDF {
        Self { name, signature: Signature::variadic_any(volatility), serial }.into()
    }
}

impl ScalarUDFImpl for Identity {
    fn name(&self) -> &str {
        self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let argument = arguments.first().map(|argument| argument.schema_name().to_string());
        Ok(format!("{}#{}({})", self.name, self.serial, argument.unwrap_or_default()))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}
