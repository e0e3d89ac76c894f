//! Takes a wide struct apart in two steps.
//!
//! Whenever DataFusion plans a projection, it builds a NULL of a column's type for each expression
//! that reads the column. Reading every field of one struct would cost the square of their number.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ExprSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Expr, LogicalPlan, Projection, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ident, lit,
};
use itertools::Itertools;

use super::{all_columns, field};
use crate::udf::Internal;

const MAX_FIELDS: usize = 64;

/// `fu_fields(row, part)`: a struct of the next [`MAX_FIELDS`] fields after `part` such structs.
pub(crate) fn udf() -> ScalarUDF {
    Internal::udf("fu_fields", Some(2), returns, run)
}

fn fields_of(row: &DataType, part: Option<&ScalarValue>) -> Result<(usize, Fields)> {
    if let (DataType::Struct(fields), Some(ScalarValue::UInt64(Some(part)))) = (row, part)
        && let Some(own) = fields.chunks(MAX_FIELDS).nth(*part as usize)
    {
        return Ok((*part as usize * MAX_FIELDS, own.into()));
    }
    plan_err!("fu_fields is internal to datafusion-fu")
}

fn returns(call: &ReturnFieldArgs) -> Result<Field> {
    let (_, fields) = fields_of(call.arg_fields[0].data_type(), call.scalar_arguments[1])?;
    Ok(Field::new("", DataType::Struct(fields), true))
}

fn run(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let rows = call.args[0].to_array(call.number_rows)?;
    let part = ScalarValue::try_from_array(&call.args[1].to_array(1)?, 0)?;
    let (start, fields) = fields_of(rows.data_type(), Some(&part))?;
    let columns = rows.as_struct().columns()[start..][..fields.len()].to_vec();
    Ok(Arc::new(StructArray::try_new(fields, columns, rows.nulls().cloned())?))
}

/// If `plan` is a projection, its calls of `fu_field` read narrow structs that are made below it.
pub(crate) fn with_narrow_rows(plan: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(Projection { expr, input, .. }) = &plan else { return Ok(plan) };
    let (mut parts, name) = (Vec::new(), |at: usize| format!("__fu_fields_{at}"));
    let mut narrowed = |mut expr: Expr| {
        let found = wide_field(&expr, input.schema());
        let (Some((row, index)), Expr::ScalarFunction(call)) = (found, &mut expr) else {
            return Ok(Transformed::no(expr));
        };
        let part = (row, index / MAX_FIELDS as u64);
        let at = parts.iter().rposition(|other| *other == part).unwrap_or_else(|| {
            parts.push(part);
            parts.len() - 1
        });
        (call.args[0], call.args[1]) = (ident(name(at)), lit(index % MAX_FIELDS as u64));
        Ok(Transformed::yes(expr))
    };
    let names = NamePreserver::new_for_projection();
    let output = expr.iter().map(|own| -> Result<_> {
        Ok(names.save(own).restore(own.clone().transform_up(&mut narrowed)?.data))
    });
    let output = output.try_collect()?;
    if parts.is_empty() {
        return Ok(plan);
    }
    let parts = parts.into_iter().enumerate();
    let parts =
        parts.map(|(at, (row, part))| udf().call(vec![row.into(), lit(part)]).alias(name(at)));
    let below = all_columns(input).into_iter().chain(parts).collect();
    let below = LogicalPlan::Projection(Projection::try_new(below, Arc::clone(input))?);
    Projection::try_new(output, Arc::new(below)).map(LogicalPlan::Projection)
}

/// The struct and the index, if `expr` reads a field of a wide one.
fn wide_field(expr: &Expr, schema: &DFSchema) -> Option<(Column, u64)> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let [Expr::Column(row), Expr::Literal(ScalarValue::UInt64(Some(index)), _), _] = &call.args[..]
    else {
        return None;
    };
    let is_wide =
        matches!(schema.data_type(row), Ok(DataType::Struct(all)) if all.len() > MAX_FIELDS);
    (is_wide && *call.func == field::udf()).then(|| (row.clone(), *index))
}
