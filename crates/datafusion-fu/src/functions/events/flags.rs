//! `fu_flags(condition, ...)`: a bit for each condition that is true, from the lowest on.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, UInt32Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF};

use super::text_test::with_text_tests;
use crate::common::types::decoded;
use crate::exec::keyed::Piece;
use crate::planner::table_function::row_exprs;
use crate::udf::Internal;

pub(super) const MAX_FLAGS: usize = u32::BITS as usize;

pub(super) fn udf() -> ScalarUDF {
    Internal::udf("fu_flags", None, |_| Ok(Field::new("", DataType::UInt32, false)), run)
}

/// The flags of `conditions`, each of which comes with the name of its argument.
pub(super) fn flags_of<'a>(
    function: &str,
    conditions: impl IntoIterator<Item = (&'a str, Expr)>,
    table: &LogicalPlan,
) -> Result<Expr> {
    let checked = |(argument, condition): (&str, Expr)| {
        let condition = row_exprs(function, argument, vec![condition], table)?.remove(0);
        match decoded(&condition.get_type(table.schema())?) {
            DataType::Boolean | DataType::Null => with_text_tests(condition, table.schema()),
            other => plan_err!(
                "{function}: {argument} must be a condition, got {} of type {other}; write a test \
                 such as kind = 'view'",
                condition.human_display()
            ),
        }
    };
    Ok(udf().call(conditions.into_iter().map(checked).collect::<Result<_>>()?))
}

/// Each row's flags, which are `absent` if the call has no conditions.
pub(super) fn flags_in(piece: &Piece, place: Option<usize>, absent: u32) -> ScalarBuffer<u32> {
    match place.and_then(|place| piece.column(place).as_primitive_opt::<UInt32Type>()) {
        Some(flags) => flags.values().clone(),
        None => vec![absent; piece.rows.num_rows()].into(),
    }
}

fn run(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let mut flags = vec![0_u32; call.number_rows];
    for (bit, condition) in call.args.iter().take(MAX_FLAGS).enumerate() {
        let holds = cast(&condition.to_array(call.number_rows)?, &DataType::Boolean)?;
        let (values, nulls) = (holds.as_boolean().values(), holds.nulls());
        let holds = nulls.map_or(values.clone(), |nulls| values & nulls.inner());
        holds.set_indices().for_each(|row| flags[row] |= 1 << bit);
    }
    Ok(Arc::new(UInt32Array::from(flags)))
}
