//! The other functions over a session's window, for rows that are already in its order.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_window::lead_lag::WindowShift;
use datafusion::functions_window::row_number::RowNumber;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{
    StandardWindowExpr, StandardWindowFunctionExpr, WindowExpr,
};
use datafusion::physical_plan::windows::WindowUDFExpr;
use itertools::Itertools;

use crate::common::kernels::joined;

pub(super) fn function_of(window: &dyn WindowExpr) -> Option<&WindowUDFExpr> {
    let function = window.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
    function.as_any().downcast_ref()
}

/// The column of `window`. Key `k` has the `rows` from `bounds[k]` to `bounds[k + 1]`.
pub(super) fn evaluate(
    window: &dyn WindowExpr,
    rows: &RecordBatch,
    bounds: &[usize],
) -> Result<ArrayRef> {
    let keys = bounds.windows(2).map(|bounds| bounds[0]..bounds[1]);
    // The most common ones are done for all keys at once, since a key may have very few rows.
    let function = function_of(window);
    if function.is_some_and(|function| function.fun().inner().is::<RowNumber>()) {
        return Ok(Arc::new(UInt64Array::from_iter_values(
            keys.flat_map(|key| 1..key.len() as u64 + 1),
        )));
    }
    if let Some(function) = function
        && let Some(offset) = offset_of(function)
    {
        let values = window.evaluate_args(rows)?.swap_remove(0);
        // A row on its own has no neighbour.
        let default = function.create_evaluator()?.evaluate_all(&[values.slice(0, 1)], 1)?;
        let sources = keys.flat_map(|key| {
            key.clone().map(move |row| {
                let source = row.checked_add_signed(offset).filter(|source| key.contains(source));
                source.map_or((1, 0), |source| (0, source))
            })
        });
        return Ok(interleave(&[&values, &default], &sources.collect_vec())?);
    }
    let pieces: Vec<_> =
        keys.map(|key| window.evaluate(&rows.slice(key.start, key.len()))).try_collect()?;
    joined(&pieces, window.field()?.data_type())
}

/// How far ahead the row is that `lag` or `lead` reads, unless that depends on the values.
fn offset_of(function: &WindowUDFExpr) -> Option<isize> {
    function.fun().inner().is::<WindowShift>().then_some(())?;
    let distance = match function.args().get(1) {
        Some(given) => given.downcast_ref::<Literal>()?.value().cast_to(&DataType::Int64).ok()?,
        None => ScalarValue::Int64(Some(1)),
    };
    let distance = isize::try_from(i64::try_from(distance).ok()?.unsigned_abs()).ok()?;
    // Only the rows that it asks for show IGNORE NULLS, with which they have no bound.
    let (middle, count) = (usize::MAX / 4, usize::MAX / 2);
    let needed = function.create_evaluator().ok()?.get_range(middle, count).ok()?;
    let offset = if needed.start < middle { -distance } else { distance };
    (needed.start > 0 && needed.end < count).then_some(offset)
}
