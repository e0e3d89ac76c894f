//! What matchers share. A matcher knows its part of a plan by a marker: a call of one of our
//! functions, which it tells by type and never by name.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::udaf::AggregateFunctionExpr;
use datafusion::physical_plan::unnest::UnnestExec;
use itertools::Itertools;

use super::Plan;
use super::wrapper::unwrapped;
use crate::udf::{Aggregate, Call};

type Expr = Arc<dyn PhysicalExpr>;

pub(crate) enum Match {
    NotMine,
    Replaced(Plan),
    /// The marker is there, but the operator cannot run this. EXPLAIN shows the reason.
    Declined(&'static str),
}

pub(crate) const UNKNOWN_SHAPE: &str = "the plan has a shape that it does not know";

/// The expression that computes `expr`, which may be a column that passes projections and filters.
pub(crate) fn origin<'a>(expr: &'a Expr, input: &'a Plan) -> &'a Expr {
    expr.downcast_ref()
        .and_then(|column| column_origin(Column::index(column), input))
        .unwrap_or(expr)
}

pub(crate) fn column_origin(index: usize, plan: &Plan) -> Option<&Expr> {
    let plan = unwrapped(plan);
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        return column_origin(
            filter.projection().as_ref().map_or(index, |kept| kept[index]),
            filter.input(),
        );
    }
    let projection = plan.downcast_ref::<ProjectionExec>()?;
    Some(origin(&projection.expr()[index].expr, projection.input()))
}

pub(crate) fn calls(expr: &Expr, function: &ScalarUDF) -> bool {
    expr.downcast_ref::<ScalarFunctionExpr>().is_some_and(|call| call.fun() == function)
}

/// `plan`, if it is the stage of an aggregation that gives the results.
pub(crate) fn last_stage(plan: &Plan) -> Option<&AggregateExec> {
    plan.downcast_ref::<AggregateExec>().filter(|last| *last.mode() != AggregateMode::Partial)
}

/// The stage below `last` that reads the rows.
pub(crate) fn first_stage(last: &AggregateExec) -> Option<&AggregateExec> {
    let first = unwrapped(last.input()).downcast_ref::<AggregateExec>()?;
    let is_last = matches!(last.mode(), AggregateMode::Final | AggregateMode::FinalPartitioned);
    (is_last && *first.mode() == AggregateMode::Partial).then_some(first)
}

/// What a table function is lowered to: an aggregation whose marker gives a list, and its unnest.
pub(crate) struct Fragment<'a> {
    pub groups: &'a AggregateExec,
    pub marker: &'static Aggregate,
    pub call: &'a AggregateFunctionExpr,
    /// For each column of the output, the aggregation's column.
    pub columns: Vec<usize>,
    /// Of the output.
    pub schema: SchemaRef,
}

impl<'a> Fragment<'a> {
    /// Gives `operator`'s answer at the unnest if that replaces it, and else at the aggregation.
    pub fn replace(
        plan: &'a Plan,
        markers: &[&'static Aggregate],
        operator: impl FnOnce(Self) -> Result<Match>,
    ) -> Result<Match> {
        if let Some(fragment) = Self::of(plan, markers) {
            return Ok(match operator(fragment)? {
                Match::Declined(_) => Match::NotMine,
                answer => answer,
            });
        }
        let is_marked =
            |call: &Arc<AggregateFunctionExpr>| markers.iter().any(|own| own.is(call.fun()));
        if !last_stage(plan).is_some_and(|last| last.aggr_expr().iter().any(is_marked)) {
            return Ok(Match::NotMine);
        }
        let list = plan.schema().fields().len() - 1;
        Ok(match Self::at(plan, markers, vec![list], plan.schema()).map(operator).transpose()? {
            Some(Match::Replaced(_)) | None => Match::Declined(UNKNOWN_SHAPE),
            Some(answer) => answer,
        })
    }

    /// The fragment whose unnest is `plan`.
    pub fn of(plan: &'a Plan, markers: &[&'static Aggregate]) -> Option<Self> {
        let unnest = plan.downcast_ref::<UnnestExec>()?;
        let [list] = unnest.list_column_indices() else { return None };
        let (schema, at) = (unnest.input().schema(), list.index_in_input_schema);
        let (input, columns): (_, Vec<_>) = match unnest.input().downcast_ref::<ProjectionExec>() {
            Some(projection) => {
                let columns =
                    projection.expr().iter().map(|e| e.expr.downcast_ref().map(Column::index));
                (projection.input(), columns.collect::<Option<_>>()?)
            }
            None => (unnest.input(), (0..schema.fields().len()).collect()),
        };
        let is_plain = list.depth == 1
            && unnest.struct_column_indices().is_empty()
            && !unnest.options().preserve_nulls()
            && matches!(schema.field(at).data_type(), DataType::List(_))
            && columns[at] + 1 == input.schema().fields().len();
        Self::at(unwrapped(input), markers, columns, plan.schema()).filter(|_| is_plain)
    }

    fn at(
        last: &'a Plan,
        markers: &[&'static Aggregate],
        columns: Vec<usize>,
        schema: SchemaRef,
    ) -> Option<Self> {
        let groups = first_stage(last_stage(last)?)?;
        let call = groups.aggr_expr().last()?;
        let marker = markers.iter().find(|marker| marker.is(call.fun()))?;
        let is_plain =
            groups.group_expr().is_single() && groups.filter_expr().iter().all(Option::is_none);
        is_plain.then_some(Self { groups, marker, call, columns, schema })
    }

    /// Whether the output is the list's items alone, with no key or other aggregate.
    pub fn gives_only_items(&self) -> bool {
        self.columns.len() == 1
    }

    pub fn arguments(&self) -> Result<Call> {
        let (arguments, schema) = (self.call.expressions(), self.groups.input().schema());
        let types: Vec<_> =
            arguments.iter().map(|argument| argument.data_type(&schema)).try_collect()?;
        self.marker.physical_call(&arguments, &types)
    }
}

/// A join in which NULL keys match nothing, whichever of DataFusion's algorithms was chosen.
pub(crate) struct JoinParts<'a> {
    pub kind: JoinType,
    pub sides: [&'a Plan; 2],
    pub keys: [Vec<Expr>; 2],
    pub filter: Option<&'a JoinFilter>,
    /// Where each column of the output comes from.
    pub columns: Vec<ColumnIndex>,
}

impl<'a> JoinParts<'a> {
    pub fn of(plan: &'a Plan) -> Option<Self> {
        let skips_nulls = |equality| equality == NullEquality::NullEqualsNothing;
        let (kind, on, filter, projection): (_, &[_], _, Option<&[usize]>) =
            if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
                (*join.join_type(), &[], join.filter(), join.projection().as_deref())
            } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
                (skips_nulls(join.null_equality) && !join.null_aware).then_some(())?;
                (join.join_type, &join.on, join.filter(), join.projection.as_deref())
            } else {
                let join = plan
                    .downcast_ref::<SortMergeJoinExec>()
                    .filter(|j| skips_nulls(j.null_equality))?;
                (join.join_type, &join.on, join.filter.as_ref(), None)
            };
        let [left, right] = plan.children()[..] else { return None };
        let (_, all) = build_join_schema(&left.schema(), &right.schema(), &kind);
        let columns = match projection {
            Some(kept) => kept.iter().map(|index| all[*index].clone()).collect(),
            None => all,
        };
        let keys: (Vec<_>, Vec<_>) = on.iter().cloned().unzip();
        plan.fetch().is_none().then(|| Self {
            kind,
            sides: [left, right],
            keys: keys.into(),
            filter,
            columns,
        })
    }
}
