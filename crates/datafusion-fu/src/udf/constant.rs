//! Reads arguments that must be the same on every row.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;

use crate::common::types::decoded;

/// The value of `argument`, which `function` needs to be constant. `example` is a valid call.
///
/// It is evaluated, not matched as a literal, so that it works with constant folding off.
pub(crate) fn physical(
    function: &str,
    argument: &str,
    expr: &Arc<dyn PhysicalExpr>,
    example: &str,
) -> Result<ScalarValue> {
    let columns = collect_columns(expr);
    let got = match columns.iter().map(|column| column.name()).min() {
        Some(column) => format!("column {column:?}"),
        None if is_volatile(expr) => format!("{expr}, which changes from row to row"),
        None => {
            let one_row = RecordBatchOptions::new().with_row_count(Some(1));
            let batch =
                RecordBatch::try_new_with_options(Schema::empty().into(), vec![], &one_row)?;
            return ScalarValue::try_from_array(&expr.evaluate(&batch)?.into_array(1)?, 0);
        }
    };
    not_constant(function, argument, &got, example)
}

/// Like [`physical`], at planning. `None` means constant but not yet known, as `$1` is.
pub(crate) fn logical(
    function: &str,
    argument: &str,
    expr: &Expr,
    example: &str,
) -> Result<Option<ScalarValue>> {
    if let Some(column) = expr.column_refs().iter().map(|column| column.name()).min() {
        return not_constant(function, argument, &format!("column {column:?}"), example);
    }
    if expr.is_volatile() {
        let got = format!("{expr}, which changes from row to row");
        return not_constant(function, argument, &got, example);
    }
    if expr.exists(|e| Ok(matches!(e, Expr::ScalarSubquery(_))))? {
        return not_constant(function, argument, "a subquery", example);
    }
    if has_placeholder(expr) {
        return Ok(None);
    }
    let simplifier = ExprSimplifier::new(SimplifyContext::default());
    let folded = simplifier.simplify(simplifier.coerce(expr.clone(), &DFSchema::empty())?)?;
    Ok(folded.unalias().as_literal().cloned())
}

pub(crate) fn has_placeholder(expr: &Expr) -> bool {
    expr.exists(|e| Ok(matches!(e, Expr::Placeholder(_)))).unwrap_or(false)
}

fn not_constant<T>(function: &str, argument: &str, got: &str, example: &str) -> Result<T> {
    plan_err!(
        "{function}: {argument} must be a constant, got {got}; write a value, as in {example}"
    )
}

/// `value` as a count of at least 1.
pub(crate) fn at_least_one(function: &str, argument: &str, value: &ScalarValue) -> Result<u64> {
    let count = match value.data_type().is_integer() {
        true => value.cast_to(&DataType::UInt64).ok(),
        false => None,
    };
    match count {
        Some(ScalarValue::UInt64(Some(count @ 1..))) => Ok(count),
        _ => plan_err!(
            "{function}: {argument} must be a whole number of at least 1, got {}; write 1, 2, 3, ...",
            describe(value)
        ),
    }
}

/// A number of any type as a double, through its text, so that 0.1 is the same in every type.
pub(crate) fn fraction(value: &ScalarValue) -> Option<f64> {
    match value {
        ScalarValue::Float64(value) => *value,
        _ if decoded(&value.data_type()).is_numeric() => {
            value.cast_to(&DataType::Utf8).ok()?.try_as_str()??.parse().ok()
        }
        _ => None,
    }
}

/// `value` as an error message shows it.
pub(crate) fn describe(value: &ScalarValue) -> String {
    match value.try_as_str() {
        _ if value.is_null() => "NULL".to_owned(),
        Some(Some(text)) => format!("'{}'", text.escape_debug()),
        _ if value.data_type().is_integer() => value.to_string(),
        _ => {
            // A scalar shows a timestamp as its count, and an interval as a Rust value.
            let array = value.to_array().ok().filter(|_| value.data_type().is_temporal());
            let shown = array.and_then(|array| array_value_to_string(&array, 0).ok());
            format!("{} ({})", shown.unwrap_or_else(|| value.to_string()), value.data_type())
        }
    }
}
