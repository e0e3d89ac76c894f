//! What aliases and operators stand for where DataFusion has no function with their meaning.

mod calendar;
mod formats;
mod intervals;
#[cfg(feature = "json")]
mod json;
mod text;
mod times;

use std::sync::Arc;

use datafusion::arrow::array::StringViewArray;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use datafusion::sql::sqlparser::ast::{BinaryOperator, CastKind, DataType as SqlType, Expr};
pub(super) use intervals::Planner;

use super::nodes::{call, name_of, unnested};
use crate::common::canonical::{canonical, canonical_type};
use crate::common::kernels::{as_bits, bits_type};
use crate::common::types::sql_name;
use crate::corrections::walk::taken;
use crate::planner::registry::Registry;
use crate::udf::{FunctionSpec, Internal, Parameter, Row, Scalar};

/// Of a function that is registered as `fu_<name>`, and documented by its alias.
const fn spec(
    name: &'static str,
    usage: &'static str,
    parameters: &'static [Parameter],
    counts: std::ops::RangeInclusive<usize>,
) -> FunctionSpec {
    FunctionSpec { name, usage, parameters, counts, doc: None }
}

static TYPEOF: Scalar = Scalar::new(
    spec("typeof", "typeof(x)", &[Row("x")], 1..=1),
    |_| Ok(DataType::Utf8View),
    |call, x| {
        let name = sql_name(&call.types()[0]);
        Ok(Arc::new(StringViewArray::from_iter_values(std::iter::repeat_n(name, x[0].len()))))
    },
);

/// DataFusion's estimate takes no floats.
static COUNTABLE: Scalar = Scalar::new(
    spec("countable", "approx_count_distinct(x)", &[Row("x")], 1..=1),
    |call| Ok(bits_type(&canonical_type(&call.types()[0]))),
    |_, x| as_bits(&canonical(&x[0])?),
);

pub(crate) fn add_to(registry: &mut Registry) {
    let scalars = [&TYPEOF, &COUNTABLE, &intervals::SCALE].into_iter();
    let scalars = scalars.chain(calendar::ALL).chain(formats::ALL).chain(text::ALL);
    #[cfg(feature = "json")]
    let scalars = scalars.chain(json::ALL);
    scalars.for_each(|function| registry.add(function));
    registry.scalars.push(Arc::new(Internal::renaming("fu_named")));
    registry.scalars.push(Arc::new(Internal::udf(
        "fu_cast",
        Some(2),
        |call| Ok(Field::clone(&call.arg_fields[0])),
        |call| call.args[0].to_array(call.number_rows),
    )));
}

/// Turns JSON's arrows and casts, and `INTERVAL (n) DAY`, into calls and arithmetic.
pub(super) fn operators_as_calls(expr: &mut Expr) -> Result<()> {
    use BinaryOperator::{Arrow, Eq, LongArrow, NotEq};
    *expr = match expr {
        Expr::BinaryOp { left, op: Arrow, right } => {
            call("json_extract", [taken(left), taken(right)])
        }
        Expr::BinaryOp { left, op: LongArrow, right } => {
            call("json_extract_string", [taken(left), taken(right)])
        }
        Expr::BinaryOp { left, op: Eq | NotEq, right } => return refuse_bare_text(left, right),
        Expr::Cast { kind, expr: value, data_type: SqlType::JSON | SqlType::JSONB, .. } => {
            let is_try = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
            call(if is_try { "try_json" } else { "json" }, [taken(value)])
        }
        Expr::Interval(own) => match intervals::of_count(own) {
            Some(product) => product,
            None => return Ok(()),
        },
        _ => return Ok(()),
    };
    Ok(())
}

/// `j->'kind' = 'view'` would be false for every row, since JSON's text has quotes.
fn refuse_bare_text(left: &Expr, right: &Expr) -> Result<()> {
    let is_json = matches!(unnested(left), Expr::Function(own) if name_of(own).is_some_and(|name| name == "fu_json_extract"));
    let Expr::Value(value) = unnested(right) else { return Ok(()) };
    match value.clone().into_string().filter(|_| is_json) {
        #[cfg(feature = "json")]
        Some(text) if json::check(&text).is_err() => datafusion::common::plan_err!(
            "-> gives JSON, which never equals {value}; write ->> for the text without its quotes"
        ),
        _ => Ok(()),
    }
}
