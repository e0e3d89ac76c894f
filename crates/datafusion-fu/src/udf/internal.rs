//! A scalar function that only our own plans call. It sees its arguments as DataFusion passes them.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use itertools::Itertools;

use super::identified_by_name;

type Returns = fn(&ReturnFieldArgs) -> Result<Field>;

#[derive(Debug)]
pub(crate) struct Internal {
    name: &'static str,
    signature: Signature,
    returns: Returns,
    run: fn(ScalarFunctionArgs) -> Result<ArrayRef>,
    naming: Naming,
}

/// What its column is called.
#[derive(Debug)]
enum Naming {
    AsCall,
    /// As that of its first argument, as a cast's is.
    AsArgument,
    /// By the text that is its last argument.
    ByText,
}

identified_by_name!(Internal);

impl Internal {
    /// `count` is that of the arguments, or `None` for one or more.
    pub fn udf(
        name: &'static str,
        count: Option<usize>,
        returns: Returns,
        run: fn(ScalarFunctionArgs) -> Result<ArrayRef>,
    ) -> ScalarUDF {
        Self::new(name, count, returns, run).into()
    }

    /// As [`udf`](Self::udf), for one that stands for syntax, and so must not show in a column's name.
    pub fn named_as_argument(
        name: &'static str,
        count: Option<usize>,
        returns: Returns,
        run: fn(ScalarFunctionArgs) -> Result<ArrayRef>,
    ) -> ScalarUDF {
        Self { naming: Naming::AsArgument, ..Self::new(name, count, returns, run) }.into()
    }

    /// `name(x, 'text')` is `x` in a column of that name.
    pub fn renaming(name: &'static str) -> ScalarUDF {
        let returns: Returns = |call| Ok(Field::clone(&call.arg_fields[0]));
        let own = Self::new(name, Some(2), returns, |call| call.args[0].to_array(call.number_rows));
        Self { naming: Naming::ByText, ..own }.into()
    }

    fn new(
        name: &'static str,
        count: Option<usize>,
        returns: Returns,
        run: fn(ScalarFunctionArgs) -> Result<ArrayRef>,
    ) -> Self {
        let signature = match count {
            // With no arguments, it would be a constant if it were not volatile.
            Some(0) => Signature::nullary(Volatility::Volatile),
            Some(count) => Signature::any(count, Volatility::Immutable),
            None => Signature::variadic_any(Volatility::Immutable),
        };
        Self { name, signature, returns, run, naming: Naming::AsCall }
    }
}

impl ScalarUDFImpl for Internal {
    fn name(&self) -> &str {
        self.name
    }

    fn schema_name(&self, arguments: &[Expr]) -> Result<String> {
        let mut names = arguments.iter().map(|argument| argument.schema_name().to_string());
        Ok(match self.naming {
            Naming::AsCall => format!("{}({})", self.name, names.join(",")),
            Naming::AsArgument => names.next().unwrap_or_default(),
            Naming::ByText => arguments.last().and_then(Expr::as_literal).iter().join(""),
        })
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} has return_field_from_args", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok((self.returns)(&call)?.with_name(self.name).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.run)(call).map(ColumnarValue::Array)
    }
}
