//! Runs the `first_value` and `last_value` aggregates of one order as one search for a row.
//!
//! `fu_first_row(directions, column, ...)` gives that row as a struct, whose fields are NULL for a
//! group with no rows. SQL leaves the choice among ties open.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray, UInt32Array, new_null_array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::first_last::{FirstValue, LastValue};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{self, Expr, LogicalPlan, Projection, SortExpr, ident, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig};
use itertools::Itertools;

use super::columns::{Columns, spell_directions};
use super::job::{directions_of, in_sql_order};
use super::rewrite::{applies, without_constants};
use crate::planner::rule::{Rewritten, Rule};
use crate::planner::table_function::{all_columns, field_at, with_narrow_rows};
use crate::udf::accumulators::{
    AggregateSpec, Kept, ManyGroups, OneGroup, Rows, TopRows, state_type,
};
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Row};

pub(super) static FIRST_ROW: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "first_row",
        usage: "first_value(x ORDER BY ts)",
        parameters: &[Constant("directions"), Row("column")],
        counts: 2..=usize::MAX,
        doc: None,
    },
    Accumulators {
        result: |call| Ok(DataType::Struct(columns(call).fields().collect())),
        state: |call| state_type(&columns(call).types()),
        one_group: Some(|call, _| Ok(Box::new(OneGroup::new(groups(call)?)))),
        many_groups: Some(|call, _| Ok(Box::new(groups(call)?))),
    },
)
.screened(|call| columns(call).screen(1));

fn columns(call: &Call) -> Columns<'_> {
    Columns { call, directions_at: 0 }
}

fn groups(call: &Call) -> Result<ManyGroups> {
    let (fields, types) = (columns(call).fields().collect::<Fields>(), columns(call).types());
    let answer = move |kept: &Kept| {
        let first = kept.groups().map(|mut rows| rows.next().map(|row| row as u32));
        let first = UInt32Array::from_iter(first);
        let column = |column: &ArrayRef| match column.len() {
            rows if rows == first.len() => Ok(Arc::clone(column)),
            0 => Ok(new_null_array(column.data_type(), first.len())),
            _ => take(column, &first, None),
        };
        let columns = kept.columns.iter().map(column).try_collect()?;
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?) as ArrayRef)
    };
    let top = TopRows::new(1, columns(call).directions()?, types.clone());
    let rows = |arguments: &[ArrayRef]| Ok(Rows::all(arguments[1..].to_vec()));
    Ok(ManyGroups::new(AggregateSpec::new(rows, top, answer), &types))
}

pub(super) const FIRST_VALUES_AS_ROW: Rule =
    Rule("fu_rewrite_dedup_first_value", Some(ApplyOrder::BottomUp), first_values_as_row);

fn first_values_as_row(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    Ok(as_rows(&plan, config)?.map_or(Transformed::no(plan), Transformed::yes))
}

/// Which row of a group is wanted: the first in `order` that passes `filter`.
#[derive(PartialEq)]
struct Search {
    order: Vec<SortExpr>,
    filter: Option<Expr>,
}

impl Search {
    /// With the value that `call` takes from the row.
    fn of<'a>(call: &'a Expr, keys: &[Expr]) -> Option<(Self, &'a Expr)> {
        let AggregateFunction { func, params } = match call {
            Expr::Alias(alias) => return Self::of(&alias.expr, keys),
            Expr::AggregateFunction(call) => call,
            _ => return None,
        };
        let order = match func.inner() {
            own if own.is::<FirstValue>() => without_constants(&params.order_by, keys),
            own if own.is::<LastValue>() => {
                without_constants(&params.order_by, keys).iter().map(SortExpr::reverse).collect()
            }
            _ => return None,
        };
        let [value] = &params.args[..] else { return None };
        let skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let tests = params.filter.as_deref().cloned().into_iter();
        let filter = conjunction(tests.chain(skips_nulls.then(|| value.clone().is_not_null())));
        (!order.is_empty() && !call.is_volatile()).then_some((Self { order, filter }, value))
    }

    fn call(self, values: Vec<Expr>, schema: &DFSchema) -> Result<Expr> {
        let mut arguments = vec![lit(spell_directions(&directions_of(&self.order)))];
        for sort in self.order {
            arguments.push(in_sql_order(sort.expr, schema)?);
        }
        arguments.extend(values);
        let (function, filter) = (Arc::new(FIRST_ROW.udaf()), self.filter.map(Box::new));
        let call = AggregateFunction::new_udf(function, arguments, false, filter, vec![], None);
        Ok(Expr::AggregateFunction(call))
    }
}

fn as_rows(plan: &LogicalPlan, config: &dyn OptimizerConfig) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Aggregate(old) = plan else { return Ok(None) };
    let name = |search: usize| format!("__fu_first_{search}");
    let mut output = all_columns(plan);
    let key_count = output.len() - old.aggr_expr.len();
    let (mut calls, mut searches) = (Vec::new(), Vec::<(Search, Vec<Expr>)>::new());
    for (index, call) in (key_count..).zip(&old.aggr_expr) {
        let Some((search, value)) = Search::of(call, &old.group_expr) else {
            calls.push(call.clone());
            continue;
        };
        let at = searches.iter().position(|(other, _)| *other == search).unwrap_or_else(|| {
            searches.push((search, Vec::new()));
            searches.len() - 1
        });
        let ((search, values), (qualifier, field)) =
            (&mut searches[at], old.schema.qualified_field(index));
        output[index] = field_at(ident(name(at)), search.order.len() + values.len(), true)
            .alias_qualified(qualifier.cloned(), field.name());
        values.push(value.clone());
    }
    let has_sets = matches!(old.group_expr[..], [Expr::GroupingSet(_)]);
    let order = searches.iter().flat_map(|(search, _)| &search.order);
    if searches.is_empty() || has_sets || !applies(&old.group_expr, order, &old.input, config)? {
        return Ok(None);
    }
    for (at, (search, values)) in searches.into_iter().enumerate() {
        calls.push(search.call(values, old.input.schema())?.alias(name(at)));
    }
    let new =
        logical_expr::Aggregate::try_new(Arc::clone(&old.input), old.group_expr.clone(), calls)?;
    let output = Projection::try_new(output, Arc::new(LogicalPlan::Aggregate(new)))?;
    with_narrow_rows(LogicalPlan::Projection(output)).map(Some)
}
