//! `+`, `-` and `*` on integers wrap around. <https://github.com/apache/datafusion/issues/12140>,
//! <https://github.com/apache/datafusion/issues/21318>

use datafusion::arrow::array::{ArrayRef, Datum};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, exec_datafusion_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, cast,
};
use datafusion::physical_expr_common::datum::apply;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::walk::{Changed, Context, binary, type_as_written};
use crate::udf::Internal;

pub(super) fn checked(expr: Expr, context: &Context) -> Changed {
    let (function, operands) = match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus, right }) => (0, [right, left]),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Minus, right }) => (1, [right, left]),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right }) => (2, [right, left]),
        Expr::Negative(value) => (3, [value, value]),
        _ => return Ok(Transformed::no(expr)),
    };
    let own = context.type_of(operands[0]);
    if !own.is_integer() || own != context.type_of(operands[1]) {
        return Ok(Transformed::no(expr));
    }
    let arguments = match expr {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) => vec![*left, *right],
        Expr::Negative(value) => vec![*value],
        other => return Ok(Transformed::no(other)),
    };
    Ok(Transformed::yes(udfs()[function].call(arguments)))
}

pub(super) fn udfs() -> [ScalarUDF; 4] {
    [
        Internal::udf("fu_add", Some(2), returns, |call| run(call, numeric::add)),
        Internal::udf("fu_subtract", Some(2), returns, |call| run(call, numeric::sub)),
        Internal::udf("fu_multiply", Some(2), returns, |call| run(call, numeric::mul)),
        Internal::udf("fu_negate", Some(1), returns, |call| {
            run(call, |value, _| numeric::neg(value.get().0))
        }),
    ]
}

fn returns(call: &ReturnFieldArgs) -> Result<Field> {
    Ok(Field::new(
        "",
        call.arg_fields[0].data_type().clone(),
        call.arg_fields.iter().any(|field| field.is_nullable()),
    ))
}

fn run(
    call: ScalarFunctionArgs,
    kernel: fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>,
) -> Result<ArrayRef> {
    let result = apply(&call.args[0], &call.args[call.args.len() - 1], kernel).map_err(|error| {
        let (cause, own) = (error.strip_backtrace(), call.return_type());
        let wider =
            if own.primitive_width() < Some(8) { "BIGINT" } else { "DECIMAL(38, 0) or DOUBLE" };
        exec_datafusion_err!(
            "{} overflows {own}; CAST an operand to {wider}",
            cause.rsplit(": ").next().unwrap_or_default()
        )
    });
    result?.into_array(call.number_rows)
}

/// `row_number()` and its kin are unsigned. The difference of two may be negative, and with a signed
/// integer they would make a decimal, which `/` does not cut to a whole number.
#[derive(Debug)]
pub(super) struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match expr.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            _ => return Ok(PlannerResult::Original(expr)),
        };
        let [left, right] = [&expr.left, &expr.right]
            .map(|side| type_as_written(side, schema).unwrap_or(DataType::Null));
        let is_signed = match (left.is_unsigned_integer(), right.is_unsigned_integer()) {
            (true, true) => operator == Operator::Minus,
            _ => {
                left.is_integer() && right.is_integer() && [left, right].contains(&DataType::UInt64)
            }
        };
        if !is_signed {
            return Ok(PlannerResult::Original(expr));
        }
        let [left, right] =
            [expr.left, expr.right].map(|side| cast(side, DataType::Decimal128(20, 0)));
        Ok(PlannerResult::Planned(cast(binary(left, operator, right), DataType::Int64)))
    }
}
