//! `+`, `-` and `*` on integers wrap around. <https://github.com/apache/datafusion/issues/12140>,
//! <https://github.com/apache/datafusion/issues/21318>

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue, exec_datafusion_err, exec_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    cast, lit,
};
use datafusion::physical_expr_common::datum::apply;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::walk::{Changed, Context, binary, type_as_written};
use crate::udf::Internal;

const ARITHMETIC: &str = "fu_arithmetic";

pub(super) fn checked(expr: Expr, context: &Context) -> Changed {
    use Operator::{Minus, Multiply, Plus};
    let operands = match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Plus | Minus | Multiply, right }) => [right, left],
        Expr::Negative(value) => [value, value],
        _ => return Ok(Transformed::no(expr)),
    };
    let own = context.type_of(operands[0]);
    if !own.is_integer() || own != context.type_of(operands[1]) {
        return Ok(Transformed::no(expr));
    }
    let [arithmetic, negate] = udfs();
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            // One call takes a whole chain, since typing nested calls takes cubic time.
            let (mut arguments, mut signs) = match *left {
                Expr::ScalarFunction(mut call) if call.name() == ARITHMETIC => {
                    let signs = call.args.pop();
                    let signs = signs.as_ref().and_then(|own| own.as_literal()?.try_as_str()?);
                    (call.args, signs.unwrap_or_default().to_owned())
                }
                first => (vec![first], String::new()),
            };
            signs += &op.to_string();
            arguments.extend([*right, lit(signs)]);
            Transformed::yes(arithmetic.call(arguments))
        }
        Expr::Negative(value) => Transformed::yes(negate.call(vec![*value])),
        other => Transformed::no(other),
    })
}

/// `fu_arithmetic(a, b, c, '+*')` is `(a + b) * c`.
pub(super) fn udfs() -> [ScalarUDF; 2] {
    [
        Internal::udf(ARITHMETIC, None, returns, |call| explained(&call, chain(&call.args))),
        Internal::udf("fu_negate", Some(1), returns, |call| {
            let value = &call.args[0];
            explained(&call, apply(value, value, |value, _| numeric::neg(value.get().0)))
        }),
    ]
}

fn chain(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let [first, others @ .., ColumnarValue::Scalar(ScalarValue::Utf8(Some(signs)))] = arguments
    else {
        return exec_err!("{ARITHMETIC} is internal to datafusion-fu");
    };
    others.iter().zip(signs.chars()).try_fold(first.clone(), |left, (right, sign)| match sign {
        '+' => apply(&left, right, numeric::add),
        '-' => apply(&left, right, numeric::sub),
        _ => apply(&left, right, numeric::mul),
    })
}

fn returns(call: &ReturnFieldArgs) -> Result<Field> {
    Ok(Field::new(
        "",
        call.arg_fields[0].data_type().clone(),
        call.arg_fields.iter().any(|field| field.is_nullable()),
    ))
}

fn explained(call: &ScalarFunctionArgs, result: Result<ColumnarValue>) -> Result<ArrayRef> {
    let result = result.map_err(|error| {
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
