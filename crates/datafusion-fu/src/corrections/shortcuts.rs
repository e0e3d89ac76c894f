//! Shortcuts in DataFusion's simplifier and functions that change the value.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions::math::expr_fn::log10;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit, try_cast};

use super::walk::{Changed, Context, is_constant, opaque, replace};

fn text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

pub(super) fn avoided(mut expr: Expr, context: &Context) -> Changed {
    match &mut expr {
        // `x % 1` is 0 for any `x` that is no float and cannot be NULL.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Modulo, right })
            if is_constant(right) && context.type_of(left).is_decimal() =>
        {
            let own = context.type_of(left);
            replace(left, |left| try_cast(left, own));
        }
        // A pattern of plain text becomes one for LIKE, with its backslashes unescaped.
        Expr::BinaryExpr(BinaryExpr {
            op:
                Operator::RegexMatch
                | Operator::RegexNotMatch
                | Operator::RegexIMatch
                | Operator::RegexNotIMatch,
            right,
            ..
        }) if text(right).is_some_and(|pattern| pattern.contains(r"\\")) => {
            **right = lit(format!("(?:{})()", text(right).unwrap_or_default()));
        }
        Expr::ScalarFunction(call) => match (call.func.name(), &mut call.args[..]) {
            // `^(a)|b.*$` is taken to match the whole text.
            ("regexp_replace", [_, pattern, ..])
                if text(pattern).is_some_and(|own| own.starts_with('^') && own.contains('|')) =>
            {
                *pattern = lit(format!("(?:{})", text(pattern).unwrap_or_default()));
            }
            // It has no signature for these, and would make text or a DOUBLE of them.
            ("nvl", both)
                if both
                    .iter()
                    .map(|own| context.type_of(own))
                    .any(|own| own.is_temporal() || own.is_decimal()) =>
            {
                return Ok(Transformed::yes(coalesce(both.to_vec())));
            }
            // A duration gives its whole length in the unit, where an interval gives that field.
            ("date_part", [field, value])
                if matches!(context.type_of(value), DataType::Duration(_)) =>
            {
                return Ok(
                    match text(field)
                        .map(|own| own.to_lowercase().trim_end_matches('s').to_owned())
                        .as_deref()
                    {
                        Some("hour") => Transformed::yes(expr % lit(24_i32)),
                        Some("minute" | "second") => Transformed::yes(expr % lit(60_i32)),
                        _ => Transformed::no(expr),
                    },
                );
            }
            // `log(1000)` is a little less than 3.
            ("log", [value]) if !context.type_of(value).is_decimal() => {
                return Ok(Transformed::yes(log10(value.clone())));
            }
            // `log(b, b)` and `log(b, 1)` are constants even for NULL, and any base keeps the order.
            ("log", [_, value]) if !is_constant(value) => {
                replace(value, |value| opaque().call(vec![value]))
            }
            _ => return Ok(Transformed::no(expr)),
        },
        _ => return Ok(Transformed::no(expr)),
    }
    Ok(Transformed::yes(expr))
}
