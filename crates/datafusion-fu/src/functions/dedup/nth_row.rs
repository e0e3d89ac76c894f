//! Runs the aggregates `first_value`, `last_value` and `nth_value` as one search for each row that
//! they want. DataFusion plans `array_agg(x ORDER BY ts)[n]` as the last of them.
//!
//! `fu_nth_row(n, directions, column, ...)` gives that row as a struct, whose fields are NULL for a
//! group with fewer rows. SQL leaves the choice among ties open.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StructArray, UInt32Array, new_null_array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions_aggregate::first_last::{FirstValue, LastValue};
use datafusion::functions_aggregate::nth_value::NthValueAgg;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{self, Expr, LogicalPlan, Projection, SortExpr, ident, lit};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig};
use indexmap::IndexSet;
use itertools::Itertools;

use super::columns::{Columns, spell_directions};
use super::job::{directions_of, in_sql_order};
use super::rewrite::{MAX_ROWS_PER_KEY, applies, without_constants};
use crate::planner::rule::{Rewritten, Rule};
use crate::planner::table_function::{all_columns, field_at, with_narrow_rows};
use crate::udf::accumulators::{
    AggregateSpec, Kept, ManyGroups, OneGroup, Rows, TopRows, state_type,
};
use crate::udf::{Accumulators, Aggregate, Call, Constant, FunctionSpec, Row};

const CONSTANTS: usize = 2;

pub(super) static NTH_ROW: Aggregate = Aggregate::with_accumulators(
    FunctionSpec {
        name: "nth_row",
        usage: "first_value(x ORDER BY ts)",
        parameters: &[Constant("n"), Constant("directions"), Row("column")],
        counts: CONSTANTS + 1..=usize::MAX,
        doc: None,
    },
    Accumulators {
        result: |call| Ok(DataType::Struct(columns(call).fields().collect())),
        state: |call| state_type(&columns(call).types()),
        one_group: Some(|call, _| Ok(Box::new(OneGroup::new(groups(call)?)))),
        many_groups: Some(|call, _| Ok(Box::new(groups(call)?))),
    },
)
.screened(|call| columns(call).screen(columns(call).n()?));

fn columns(call: &Call) -> Columns<'_> {
    Columns { call, directions_at: CONSTANTS - 1 }
}

fn groups(call: &Call) -> Result<ManyGroups> {
    let (fields, types) = (columns(call).fields().collect::<Fields>(), columns(call).types());
    let n = columns(call).n()?;
    let answer = move |kept: &Kept| {
        let nth = kept.groups().map(|mut rows| rows.nth(n - 1).map(|row| row as u32));
        let nth = UInt32Array::from_iter(nth);
        let column = |column: &ArrayRef| match column.len() {
            rows if n == 1 && rows == nth.len() => Ok(Arc::clone(column)),
            0 => Ok(new_null_array(column.data_type(), nth.len())),
            _ => take(column, &nth, None),
        };
        let columns = kept.columns.iter().map(column).try_collect()?;
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns, None)?) as ArrayRef)
    };
    let top = TopRows::new(n, columns(call).directions()?, types.clone());
    let rows = |arguments: &[ArrayRef]| Ok(Rows::all(arguments[CONSTANTS..].to_vec()));
    Ok(ManyGroups::new(AggregateSpec::new(rows, top, answer), &types))
}

pub(super) const NTH_VALUES_AS_ROWS: Rule =
    Rule("fu_rewrite_dedup_nth_value", Some(ApplyOrder::BottomUp), nth_values_as_rows);

fn nth_values_as_rows(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    Ok(as_rows(&plan, config)?.map_or(Transformed::no(plan), Transformed::yes))
}

/// The rows of a group that pass `filter`, in `order`.
#[derive(PartialEq)]
struct Ranking {
    order: Vec<SortExpr>,
    filter: Option<Expr>,
}

/// What a call wants: `value` in the `n`th row of `ranking`.
struct Pick<'a> {
    ranking: Ranking,
    n: u64,
    value: &'a Expr,
    /// Whether DataFusion would sort the whole input for it.
    needs_sort: bool,
}

impl<'a> Pick<'a> {
    fn of(call: &'a Expr, keys: &[Expr]) -> Option<Self> {
        let AggregateFunction { func, params } = match call {
            Expr::Alias(alias) => return Self::of(&alias.expr, keys),
            Expr::AggregateFunction(call) => call,
            _ => return None,
        };
        let needs_sort = func.inner().is::<NthValueAgg>();
        let (value, place) = match &params.args[..] {
            [value] if func.inner().is::<FirstValue>() => (value, 1),
            [value] if func.inner().is::<LastValue>() => (value, -1),
            [value, n] if needs_sort && !params.distinct => match n.clone().unalias() {
                Expr::Literal(ScalarValue::Int64(Some(n)), _) => (value, n),
                _ => return None,
            },
            _ => return None,
        };
        let mut order = without_constants(&params.order_by, keys);
        if place < 0 {
            order = order.iter().map(SortExpr::reverse).collect();
        }
        let skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let tests = params.filter.as_deref().cloned().into_iter();
        let filter = conjunction(tests.chain(skips_nulls.then(|| value.clone().is_not_null())));
        let n = place.unsigned_abs();
        (!order.is_empty() && !call.is_volatile() && (1..=MAX_ROWS_PER_KEY).contains(&n))
            .then_some(Self { ranking: Ranking { order, filter }, n, value, needs_sort })
    }
}

/// The picks from one ranking. Values break ties, so each row is searched for with all of them:
/// the first and the second are then two rows.
struct Search<'a> {
    ranking: Ranking,
    places: IndexSet<u64>,
    values: IndexSet<&'a Expr>,
}

impl Search<'_> {
    fn call(&self, n: u64, schema: &DFSchema) -> Result<Expr> {
        let Ranking { order, filter } = &self.ranking;
        let mut arguments = vec![lit(n), lit(spell_directions(&directions_of(order)))];
        for sort in order {
            arguments.push(in_sql_order(sort.expr.clone(), schema)?);
        }
        arguments.extend(self.values.iter().copied().cloned());
        let (function, filter) = (Arc::new(NTH_ROW.udaf()), filter.clone().map(Box::new));
        let call = AggregateFunction::new_udf(function, arguments, false, filter, vec![], None);
        Ok(Expr::AggregateFunction(call))
    }
}

fn as_rows(plan: &LogicalPlan, config: &dyn OptimizerConfig) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Aggregate(old) = plan else { return Ok(None) };
    let name = |search: usize, n: u64| format!("__fu_row_{search}_{n}");
    let mut output = all_columns(plan);
    let key_count = output.len() - old.aggr_expr.len();
    let (mut calls, mut searches, mut pays) = (Vec::new(), Vec::<Search>::new(), false);
    for (index, call) in (key_count..).zip(&old.aggr_expr) {
        let Some(Pick { ranking, n, value, needs_sort }) = Pick::of(call, &old.group_expr) else {
            calls.push(call.clone());
            continue;
        };
        pays |= needs_sort || key_count > 0;
        let at = searches.iter().position(|own| own.ranking == ranking).unwrap_or_else(|| {
            searches.push(Search { ranking, places: IndexSet::new(), values: IndexSet::new() });
            searches.len() - 1
        });
        let (search, (qualifier, field)) = (&mut searches[at], old.schema.qualified_field(index));
        search.places.insert(n);
        let column = search.ranking.order.len() + search.values.insert_full(value).0;
        output[index] = field_at(ident(name(at, n)), column, true)
            .alias_qualified(qualifier.cloned(), field.name());
    }
    let has_sets = matches!(old.group_expr[..], [Expr::GroupingSet(_)]);
    let order = searches.iter().flat_map(|search| &search.ranking.order);
    if !pays || has_sets || !applies(&old.group_expr, order, &old.input, config)? {
        return Ok(None);
    }
    for (at, search) in searches.iter().enumerate() {
        for n in &search.places {
            calls.push(search.call(*n, old.input.schema())?.alias(name(at, *n)));
        }
    }
    let new =
        logical_expr::Aggregate::try_new(Arc::clone(&old.input), old.group_expr.clone(), calls)?;
    let output = Projection::try_new(output, Arc::new(LogicalPlan::Aggregate(new)))?;
    with_narrow_rows(LogicalPlan::Projection(output)).map(Some)
}
