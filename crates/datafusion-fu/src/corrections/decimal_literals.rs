//! A literal with a fraction goes through a DOUBLE, even where it has more digits than that holds, or
//! is meant for a decimal. <https://github.com/apache/datafusion/issues/7121>

use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, TryCast, lit};
use datafusion::sql::sqlparser::ast::{self, CastKind, ExactNumberInfo, Value};

use super::walk::{Changed, Context, Syntax, binary, compared};

/// Every decimal of this many digits comes back from a DOUBLE unchanged.
const SAFE_DIGITS: usize = 15;

/// A number that a DOUBLE would change is a decimal.
pub(super) const SYNTAX: Syntax = Syntax::Expr(|expr| {
    if let ast::Expr::Value(ast::ValueWithSpan { value: Value::Number(text, _), .. }) = expr
        && text.len() > SAFE_DIGITS
        && text.parse::<u64>().is_err()
        && let Some((precision, scale)) =
            places(text).filter(|(precision, _)| *precision <= DECIMAL256_MAX_PRECISION)
        && !fits_double(text)
    {
        let data_type = ast::DataType::Decimal(ExactNumberInfo::PrecisionAndScale(
            precision.into(),
            scale.into(),
        ));
        let text = Box::new(ast::Expr::value(Value::SingleQuotedString(text.clone())));
        *expr = ast::Expr::Cast {
            kind: CastKind::Cast,
            expr: text,
            data_type,
            array: false,
            format: None,
        };
    }
    Ok(())
});

/// The precision and scale of digits with no sign or exponent.
fn places(text: &str) -> Option<(u8, i8)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.trim_start_matches('0').len() + fraction.len();
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    Some((digits.max(1).try_into().ok()?, fraction.len().try_into().ok()?)).filter(|_| is_plain)
}

fn fits_double(text: &str) -> bool {
    let (Ok(double), Some((_, fraction))) = (text.parse::<f64>(), text.split_once('.')) else {
        return false;
    };
    let fraction = fraction.trim_end_matches('0').len();
    let bare = |text: &str| text.trim_matches('0').trim_end_matches('.').to_owned();
    [format!("{double:?}"), format!("{double:.fraction$}")]
        .iter()
        .any(|own| own.contains('.') && bare(own) == bare(text))
}

/// Where a literal is cast to a decimal or compared with one, it counts as it was written.
pub(super) fn exact(mut expr: Expr, context: &Context) -> Changed {
    let mut sides = match &mut expr {
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field })
            if field.data_type().is_decimal() =>
        {
            vec![expr.as_mut()]
        }
        other => {
            let sides = compared(other);
            let is_decimal = sides
                .iter()
                .any(|side| side.any_column_refs() && context.type_of(side).is_decimal());
            if is_decimal { sides } else { Vec::new() }
        }
    };
    let mut has_changed = false;
    for side in sides.iter_mut().filter(|side| context.type_of(side) == DataType::Float64) {
        if let Some(decimal) = as_decimal(side) {
            (**side, has_changed) = (decimal, true);
        }
    }
    Ok(Transformed::new_transformed(expr, has_changed))
}

fn as_decimal(constant: &Expr) -> Option<Expr> {
    match constant {
        Expr::Literal(ScalarValue::Float64(Some(value)), _) => {
            let (precision, scale) = places(&value.abs().to_string())
                .filter(|(precision, _)| *precision <= DECIMAL128_MAX_PRECISION)?;
            ScalarValue::from(value.to_string())
                .cast_to(&DataType::Decimal128(precision, scale))
                .ok()
                .map(lit)
        }
        Expr::Literal(ScalarValue::Int64(Some(value)), _) => {
            as_decimal(&lit(*value as f64)).filter(|_| value.unsigned_abs() < 1 << 53)
        }
        Expr::Negative(inner) => Some(-as_decimal(inner)?),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) => Some(binary(as_decimal(left)?, *op, as_decimal(right)?)),
        _ => None,
    }
}
