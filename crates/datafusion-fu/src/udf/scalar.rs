//! A declared scalar function, as DataFusion sees it.

use datafusion::arrow::array::{Array, ArrayRef, new_empty_array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, lit,
};
use itertools::{Either, Itertools};

use super::call::Resource;
use super::doc::FunctionKind;
use super::{Call, Constant, FunctionSpec, identified_by_name};

type Returns = fn(&Call) -> Result<DataType>;
/// Gets an array for each argument. Those of constants are empty: the call has their values.
type Run = fn(&Call, &[ArrayRef]) -> Result<ArrayRef>;
/// The position of a constant that names a file, and a text for it that also fixes the file's content.
type Pin = fn(&Call) -> Result<Option<(usize, String)>>;

#[derive(Debug)]
pub(crate) struct Scalar {
    pub spec: FunctionSpec,
    returns: Returns,
    run: Run,
    volatility: Volatility,
    nullable: bool,
    pin: Option<Pin>,
}

impl Scalar {
    pub const fn new(spec: FunctionSpec, returns: Returns, run: Run) -> Self {
        Self { spec, returns, run, volatility: Volatility::Immutable, nullable: true, pin: None }
    }

    pub const fn volatile(self) -> Self {
        Self { volatility: Volatility::Volatile, ..self }
    }

    pub const fn never_null(self) -> Self {
        Self { nullable: false, ..self }
    }

    /// It reads a file. Planning puts what `pin` gives in the place of the file's name.
    pub const fn pinning(self, pin: Pin) -> Self {
        Self { pin: Some(pin), ..self }
    }

    pub fn udf(&'static self) -> ScalarUDF {
        self.instance(None).into()
    }

    /// One whose calls get at `resource`.
    #[cfg(feature = "opennlp")]
    pub fn udf_with(&'static self, resource: Resource) -> ScalarUDF {
        self.instance(Some(resource)).into()
    }

    fn instance(&'static self, resource: Option<Resource>) -> Udf {
        let signature = Signature::one_of(super::any_arguments(), self.volatility);
        let documentation = self.spec.entry(FunctionKind::Scalar).map(|doc| doc.documentation());
        Udf {
            name: self.spec.registered_name(),
            signature,
            documentation,
            function: self,
            resource,
        }
    }
}

/// For a call of one of the pack's functions that reads a file, such as a model: a text that changes
/// whenever that file's content does.
pub fn pinned_arguments(call: &ScalarFunction) -> Result<Option<String>> {
    let ours = call.func.inner().downcast_ref::<Udf>();
    let Some((udf, pin)) = ours.and_then(|udf| Some((udf, udf.function.pin?))) else {
        return Ok(None);
    };
    let mut own = udf.call(call.args.iter().map(|_| &DataType::Null))?;
    own.read_constants(&call.args)?;
    Ok(pin(&own)?.map(|(_, pinned)| pinned))
}

#[derive(Debug, Clone)]
struct Udf {
    name: String,
    signature: Signature,
    documentation: Option<Documentation>,
    function: &'static Scalar,
    resource: Option<Resource>,
}
identified_by_name!(Udf);

impl Udf {
    fn call<'a>(&self, types: impl IntoIterator<Item = &'a DataType>) -> Result<Call> {
        let mut call = Call::new(&self.function.spec, types)?;
        call.resource = self.resource.clone();
        Ok(call)
    }

    fn run(&self, call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
        (self.function.run)(call, arguments).map_err(|error| match error {
            DataFusionError::ArrowError(cause, _) => exec_datafusion_err!(
                "{}: values must fit the type that they are read as, got \"{cause}\"; \
                 cast the arguments, or filter such rows out",
                call.name()
            ),
            ours => ours,
        })
    }
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.documentation.as_ref()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        (self.function.returns)(&self.call(arguments)?)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let call = self.call(arguments.arg_fields.iter().map(|field| field.data_type()))?;
        let call =
            call.with_values(arguments.scalar_arguments.iter().map(|v| v.cloned()).collect());
        Ok(Field::new(&self.name, (self.function.returns)(&call)?, self.function.nullable).into())
    }

    // A run on no rows checks the constants at planning.
    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        info: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let types = arguments.iter().map(|argument| info.get_data_type(argument));
        if let Ok(types) = types.collect::<Result<Vec<_>>>() {
            let mut call = self.call(&types)?;
            if call.read_constants(&arguments)? {
                self.run(&call, &types.iter().map(new_empty_array).collect_vec())?;
                if let Some((index, pinned)) =
                    self.function.pin.map_or(Ok(None), |pin| pin(&call))?
                    && call.text(index)? != Some(&pinned)
                {
                    arguments[index] = lit(pinned);
                    let function = ScalarUDF::from(self.clone());
                    return Ok(ExprSimplifyResult::Simplified(function.call(arguments)));
                }
            }
        }
        Ok(ExprSimplifyResult::Original(arguments))
    }

    // These two keep the optimizer from moving a repeated `$1 / 100` into a column.
    fn short_circuits(&self) -> bool {
        self.function.spec.parameters.iter().any(|parameter| matches!(parameter, Constant(_)))
    }

    fn conditional_arguments<'a>(&self, all: &'a [Expr]) -> Option<(Vec<&'a Expr>, Vec<&'a Expr>)> {
        let side = |(index, argument)| match self.function.spec.constant_at(index, all.len()) {
            None => Either::Left(argument),
            Some(_) => Either::Right(argument),
        };
        self.short_circuits().then(|| all.iter().enumerate().partition_map(side))
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ScalarFunctionArgs { args, number_rows, return_field, .. } = arguments;
        if number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(return_field.data_type())));
        }
        let types = args.iter().map(ColumnarValue::data_type).collect_vec();
        let call = self.call(&types)?;
        let is_one_value = self.function.volatility == Volatility::Immutable
            && args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let (mut values, mut arrays) = (Vec::new(), Vec::new());
        for (index, argument) in args.iter().enumerate() {
            let is_constant = self.function.spec.constant_at(index, args.len()).is_some();
            values.push(match argument {
                ColumnarValue::Scalar(value) => Some(value.clone()),
                ColumnarValue::Array(array) if is_constant => Some(one_value(&call, index, array)?),
                ColumnarValue::Array(_) => None,
            });
            arrays.push(match is_constant {
                true => new_empty_array(&types[index]),
                false => argument.to_array(if is_one_value { 1 } else { number_rows })?,
            });
        }
        let result = self.run(&call.with_values(values), &arrays)?;
        Ok(match is_one_value {
            true => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
            false => ColumnarValue::Array(result),
        })
    }
}

/// The value of a constant, which arrives as a whole array when called through the FFI.
fn one_value(call: &Call, index: usize, array: &ArrayRef) -> Result<ScalarValue> {
    let others = array.len() - 1;
    if array.slice(0, others).to_data() != array.slice(1, others).to_data() {
        return Err(call.bad_row(index, "be a constant", "several values", ""));
    }
    ScalarValue::try_from_array(array, 0)
}
