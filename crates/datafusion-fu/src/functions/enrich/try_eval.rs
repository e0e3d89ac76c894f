//! `fu_try(_ -> expr)`: a struct of `expr`'s value and its error, one of which is NULL.
//!
//! Enriching computes expressions on rows that the query's own filters would have kept from them.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    Array, ArrayRef, NullArray, StringViewBuilder, StructArray, new_null_array,
};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DataFusionError, Result, plan_err};
use datafusion::functions::core::{coalesce, nvl};
use datafusion::logical_expr::expr::{HigherOrderFunction, Lambda};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs,
    HigherOrderSignature, HigherOrderUDF, HigherOrderUDFImpl, LambdaArgument,
    LambdaParametersProgress, Operator, ValueOrLambda, Volatility,
};

use crate::common::types::decoded;
use crate::planner::table_function::field_at;

pub(super) fn udf() -> Arc<HigherOrderUDF> {
    static UDF: LazyLock<Arc<HigherOrderUDF>> = LazyLock::new(|| {
        let signature = HigherOrderSignature::any(1, Volatility::Immutable);
        Arc::new(HigherOrderUDF::new_from_impl(Try(signature)))
    });
    Arc::clone(&UDF)
}

pub(super) fn try_eval(expr: Expr) -> Expr {
    let lambda = Expr::Lambda(Lambda::new(vec!["_".to_owned()], expr));
    Expr::HigherOrderFunction(HigherOrderFunction::new(udf(), vec![lambda]))
}

pub(super) fn value_of(attempt: Expr) -> Expr {
    field_at(attempt, 0, true)
}

pub(super) fn error_of(attempt: Expr) -> Expr {
    field_at(attempt, 1, true)
}

/// Whether `expr` might fail on some rows and not on others. In doubt, it might.
pub(super) fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    let is_safe = |part: &Expr| match part {
        Expr::BinaryExpr(binary) => matches!(
            binary.op,
            And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
        ),
        Expr::Cast(cast) => {
            cast.expr.get_type(schema).is_ok_and(|from| widens(&from, cast.field.data_type()))
        }
        Expr::ScalarFunction(call) => call.func == coalesce() || call.func == nvl(),
        Expr::Like(like) => !like.pattern.any_column_refs(),
        Expr::Column(_)
        | Expr::Alias(_)
        | Expr::Not(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsTrue(_)
        | Expr::IsNotTrue(_)
        | Expr::IsFalse(_)
        | Expr::IsNotFalse(_)
        | Expr::Between(_)
        | Expr::InList(_)
        | Expr::Case(_)
        | Expr::TryCast(_) => true,
        _ => false,
    };
    expr.exists(|part| Ok(!is_safe(part) && part.any_column_refs())).unwrap_or(true)
}

fn widens(from: &DataType, to: &DataType) -> bool {
    let from = decoded(from);
    let is_wider = from.primitive_width() < to.primitive_width();
    (from.is_string() && to.is_string())
        || (from.is_numeric() && *to == DataType::Float64)
        || (from.is_integer() && to.is_signed_integer() && is_wider)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Try(HigherOrderSignature);

fn fields(value: &DataType) -> Fields {
    vec![Field::new("value", value.clone(), true), Field::new("error", DataType::Utf8View, true)]
        .into()
}

fn misuse<T>() -> Result<T> {
    plan_err!("fu_try is internal to datafusion-fu")
}

impl HigherOrderUDFImpl for Try {
    fn name(&self) -> &str {
        "fu_try"
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.0
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn lambda_parameters(
        &self,
        _: usize,
        _: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> Result<LambdaParametersProgress> {
        let unused = Arc::new(Field::new("_", DataType::Null, true));
        Ok(LambdaParametersProgress::Complete(vec![vec![unused]]))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs) -> Result<FieldRef> {
        let [ValueOrLambda::Lambda(value)] = call.arg_fields else { return misuse() };
        Ok(Arc::new(Field::new_struct("fu_try", fields(value.data_type()), false)))
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> Result<ColumnarValue> {
        let ([ValueOrLambda::Lambda(lambda)], [ValueOrLambda::Lambda(value)]) =
            (call.args.as_slice(), call.arg_fields.as_slice())
        else {
            return misuse();
        };
        let columns = match evaluate(lambda, 0..call.number_rows) {
            Ok(values) => vec![values, new_null_array(&DataType::Utf8View, call.number_rows)],
            Err(_) => bisect(lambda, call.number_rows, value.data_type())?,
        };
        let attempts = StructArray::try_new(fields(value.data_type()), columns, None)?;
        Ok(ColumnarValue::Array(Arc::new(attempts)))
    }
}

fn evaluate(lambda: &LambdaArgument, rows: Range<usize>) -> Result<ArrayRef> {
    let unused = || -> Result<ArrayRef> { Ok(Arc::new(NullArray::new(rows.len()))) };
    let slice =
        |all: &[ArrayRef]| Ok(all.iter().map(|c| c.slice(rows.start, rows.len())).collect());
    lambda.evaluate(&[&unused], slice)?.into_array(rows.len())
}

/// Kernels fail for a whole array, so the failing rows are found by halving it.
fn bisect(lambda: &LambdaArgument, count: usize, data_type: &DataType) -> Result<Vec<ArrayRef>> {
    let null = new_null_array(data_type, 1);
    let mut values = vec![null.slice(0, 0)];
    let mut errors = StringViewBuilder::new().with_deduplicate_strings();
    let (mut start, mut size) = (0, count);
    while start < count {
        let end = count.min(start + size);
        match evaluate(lambda, start..end) {
            Ok(part) => {
                (start..end).for_each(|_| errors.append_null());
                values.push(part);
                (start, size) = (end, size * 2);
            }
            Err(error) if !is_about_data(&error) => return Err(error),
            Err(_) if end - start > 1 => size = (end - start) / 2,
            Err(error) => {
                errors.append_value(error.find_root().message());
                values.push(Arc::clone(&null));
                (start, size) = (end, 1);
            }
        }
    }
    let values: Vec<&dyn Array> = values.iter().map(AsRef::as_ref).collect();
    Ok(vec![concat(&values)?, Arc::new(errors.finish())])
}

fn is_about_data(error: &DataFusionError) -> bool {
    use DataFusionError::{IoError, NotImplemented, ResourcesExhausted};
    !matches!(error.find_root(), IoError(_) | NotImplemented(_) | ResourcesExhausted(_))
}
