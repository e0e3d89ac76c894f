//! Exact tests of decimals. SQL would cast both sides to one type, which may overflow.
//!
//! Once a column's type is known, a test against constants becomes a plain one in that type, which
//! prunes.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::BooleanArray;
use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Decimal256Type, DecimalType, i256,
};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    binary_expr, expr_vec_fmt,
};
use datafusion::prelude::{Expr, lit};
use rust_decimal::Decimal;

use super::logic::{Test, accepts};
use crate::decimal::{rescale, scale, units};

/// The digits of `Decimal::MAX`.
const DIGITS: u8 = 29;

pub(super) fn literal(value: Decimal) -> Expr {
    lit(ScalarValue::Decimal128(Some(value.mantissa()), DIGITS, value.scale() as i8))
}

pub(super) fn compare(left: Expr, operator: Operator, right: Expr) -> Test {
    DecimalTest::call(format!("fu_decimal[{operator}]"), Kind::Compare(operator), vec![left, right])
}

pub(super) fn is_among(needle: Expr, literals: Vec<Expr>) -> Test {
    let name = format!("fu_decimal[IN {}]", expr_vec_fmt!(literals));
    DecimalTest::call(name, Kind::Among(literals), vec![needle])
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Kind {
    Compare(Operator),
    Among(Vec<Expr>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct DecimalTest {
    /// Shows the test, since a plan tells its columns apart by name.
    name: String,
    kind: Kind,
    signature: Signature,
}

impl DecimalTest {
    fn call(name: String, kind: Kind, arguments: Vec<Expr>) -> Test {
        let signature = Signature::any(arguments.len(), Volatility::Immutable);
        Test::of(ScalarUDF::from(Self { name, kind, signature }).call(arguments))
    }
}

/// A constant in the units of a column, rounded down, and whether that is exact.
fn in_units(constant: &Expr, column: &DataType) -> Option<(i256, bool)> {
    let ScalarValue::Decimal128(Some(units), _, from) = constant.as_literal()? else { return None };
    Some(rescale(*from, scale(column))(i256::from_i128(*units)))
}

/// The constants that do not fall between two units of a column.
fn whole_units(constants: &[Expr], column: &DataType) -> impl Iterator<Item = i256> {
    let rounded = constants.iter().filter_map(|constant| in_units(constant, column));
    rounded.filter_map(|(units, is_exact)| is_exact.then_some(units))
}

/// A literal of the column's own type, if that holds so many units.
fn literal_for(units: i256, column: &DataType) -> Option<Expr> {
    if let DataType::Decimal256(digits, scale) = *column {
        let fits = Decimal256Type::is_valid_decimal_precision(units, digits);
        return fits.then(|| lit(ScalarValue::Decimal256(Some(units), digits, scale)));
    }
    let digits = DECIMAL128_MAX_PRECISION;
    let units =
        units.to_i128().filter(|n| Decimal128Type::is_valid_decimal_precision(*n, digits))?;
    ScalarValue::Decimal128(Some(units), digits, scale(column)).cast_to(column).ok().map(lit)
}

impl Kind {
    fn as_plain_sql(&self, arguments: &[Expr], column: &DataType) -> Option<Expr> {
        let left = arguments[0].clone();
        match self {
            Self::Compare(operator) => {
                let (units, is_exact) = in_units(&arguments[1], column)?;
                let operator = match operator {
                    _ if is_exact => *operator,
                    Operator::Lt | Operator::LtEq => Operator::LtEq,
                    Operator::Gt | Operator::GtEq => Operator::Gt,
                    _ => return None,
                };
                Some(binary_expr(left, operator, literal_for(units, column)?))
            }
            Self::Among(constants) => {
                let held = whole_units(constants, column).filter_map(|n| literal_for(n, column));
                let held: Vec<_> = held.collect();
                (!held.is_empty()).then(|| left.in_list(held, false))
            }
        }
    }
}

impl ScalarUDFImpl for DecimalTest {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments = ColumnarValue::values_to_arrays(&call.args)?;
        let left = units(&arguments[0])?;
        let passes = match &self.kind {
            Kind::Compare(operator) => {
                let right = units(&arguments[1])?;
                let finer = left.scale().max(right.scale());
                let (first, second) = (rescale(left.scale(), finer), rescale(right.scale(), finer));
                BooleanArray::from_binary(&left, &right, |left, right| {
                    accepts(*operator, first(left).0.cmp(&second(right).0))
                })
            }
            Kind::Among(constants) => {
                let set: HashSet<_> = whole_units(constants, arguments[0].data_type()).collect();
                BooleanArray::from_unary(&left, |units| set.contains(&units))
            }
        };
        Ok(ColumnarValue::Array(Arc::new(passes)))
    }

    fn simplify(&self, arguments: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let column = info.get_data_type(&arguments[0])?;
        let plain = column.is_numeric().then(|| self.kind.as_plain_sql(&arguments, &column));
        Ok(match plain.flatten() {
            Some(plain) => ExprSimplifyResult::Simplified(plain),
            None => ExprSimplifyResult::Original(arguments),
        })
    }
}
