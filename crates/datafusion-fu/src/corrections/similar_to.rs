//! The pattern of `SIMILAR TO` is taken for a regular expression, so `%` and `_` stand for themselves
//! and any part of the text may match. <https://github.com/apache/datafusion/pull/23188>

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, Like, Operator, ScalarUDF, lit};

use super::walk::{Changed, Context, binary};
use crate::udf::Internal;

pub(super) fn as_regex(expr: Expr, _: &Context) -> Changed {
    let Expr::SimilarTo(Like { negated, expr, pattern, escape_char, .. }) = expr else {
        return Ok(Transformed::no(expr));
    };
    let pattern = udf().call(vec![*pattern, lit(escape_char.unwrap_or('\\').to_string())]);
    Ok(Transformed::yes(binary(
        *expr,
        if negated { Operator::RegexNotMatch } else { Operator::RegexMatch },
        pattern,
    )))
}

/// `fu_similar_regex(pattern, escape)`
pub(super) fn udf() -> ScalarUDF {
    Internal::udf(
        "fu_similar_regex",
        Some(2),
        |_| Ok(Field::new("", DataType::Utf8, true)),
        |call| {
            let text = |at: usize| {
                Ok::<_, datafusion::error::DataFusionError>(cast(
                    &call.args[at].to_array(call.number_rows)?,
                    &DataType::Utf8,
                )?)
            };
            let (patterns, escapes) = (text(0)?, text(1)?);
            let both = patterns.as_string::<i32>().iter().zip(escapes.as_string::<i32>());
            Ok(Arc::new(
                both.map(|(pattern, escape)| Some(regex(pattern?, escape?)))
                    .collect::<StringArray>(),
            ))
        },
    )
}

fn regex(pattern: &str, escape: &str) -> String {
    let (mut regex, mut in_class, mut characters) =
        (String::from("(?s)^(?:"), false, pattern.chars());
    while let Some(c) = characters.next() {
        match c {
            // As in PostgreSQL, `\d` keeps its meaning in a regular expression.
            _ if escape.starts_with(c) => {
                let next = characters.next();
                regex.extend(
                    next.is_none_or(|next| next.is_ascii() && !"<>".contains(next)).then_some('\\'),
                );
                regex.push(next.unwrap_or('\\'));
            }
            '\\' => regex.push_str(r"\\"),
            '[' | ']' => {
                in_class = c == '[';
                regex.push(c);
            }
            '%' if !in_class => regex.push_str(".*"),
            '_' if !in_class => regex.push('.'),
            '.' | '^' | '$' if !in_class => regex.extend(['\\', c]),
            _ => regex.push(c),
        }
    }
    regex + ")$"
}
