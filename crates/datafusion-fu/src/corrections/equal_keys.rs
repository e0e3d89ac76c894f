//! Values are compared, sorted and grouped by their bits. So -0.0 differs from 0.0, a NaN with a sign
//! is less than every number, and `INTERVAL '30 hours'` is less than a day.
//! <https://github.com/apache/datafusion/issues/22826>, <https://github.com/apache/datafusion/issues/7273>,
//! <https://github.com/apache/datafusion/issues/8468>
//!
//! So wherever that is done, equal values are first given the same bits.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{
    DataType, Field, Float32Type, Float64Type, IntervalDayTime, IntervalDayTimeType,
    IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Distinct, DistinctOn, Expr, ExprSchemable, LogicalPlan, Operator,
    ScalarUDF, SortExpr, ident, lit,
};

use super::walk::{
    Changed, Context, binary, compared, each_expr, fresh_name, is_call, project, replace,
};
use crate::common::canonical::canonical;
use crate::common::types::contains;
use crate::planner::rule::Rewritten;
use crate::planner::table_function::all_columns;
use crate::udf::Internal;

const KEY: &str = "fu_key";
const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
/// As in PostgreSQL and DuckDB.
const DAYS_PER_MONTH: i128 = 30;
const COMPARING: [&str; 19] = [
    "greatest",
    "least",
    "nullif",
    "median",
    "array_has",
    "array_has_all",
    "array_has_any",
    "array_distinct",
    "array_sort",
    "array_min",
    "array_max",
    "array_position",
    "array_positions",
    "array_union",
    "array_intersect",
    "array_except",
    "array_remove",
    "array_remove_all",
    "array_remove_n",
];

fn is_interval(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(IntervalUnit::DayTime | IntervalUnit::MonthDayNano))
}

pub(super) fn needs_key(data_type: &DataType) -> bool {
    contains(data_type, &|own| own.is_floating() || is_interval(own))
}

/// `fu_key(x)` equals `x` and has its type, and its bits are those of every other such value.
pub(super) fn udf() -> ScalarUDF {
    Internal::udf(
        KEY,
        Some(1),
        |call| Ok(Field::clone(&call.arg_fields[0])),
        |call| keys(&call.args[0].to_array(call.number_rows)?),
    )
}

/// In nanoseconds.
pub(super) fn length_of(interval: IntervalMonthDayNano) -> i128 {
    (i128::from(interval.months) * DAYS_PER_MONTH + i128::from(interval.days)) * NANOSECONDS_PER_DAY
        + i128::from(interval.nanoseconds)
}

fn keys(array: &ArrayRef) -> Result<ArrayRef> {
    macro_rules! has_one_form {
        ($type:ty) => {
            !array
                .as_primitive::<$type>()
                .values()
                .iter()
                .fold(false, |odd, x| odd | x.is_nan() | (x.to_bits() != (x + 0.0).to_bits()))
        };
    }
    let narrow = |count: i128| count.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    Ok(match array.data_type() {
        DataType::Float32 if has_one_form!(Float32Type) => Arc::clone(array),
        DataType::Float64 if has_one_form!(Float64Type) => Arc::clone(array),
        own if own.is_floating() => canonical(array)?,
        DataType::Interval(IntervalUnit::MonthDayNano) => Arc::new(
            array.as_primitive::<IntervalMonthDayNanoType>().unary::<_, IntervalMonthDayNanoType>(
                |interval| {
                    let (days, rest) = (
                        length_of(interval).div_euclid(NANOSECONDS_PER_DAY),
                        length_of(interval).rem_euclid(NANOSECONDS_PER_DAY),
                    );
                    IntervalMonthDayNano::new(
                        narrow(days.div_euclid(DAYS_PER_MONTH)),
                        days.rem_euclid(DAYS_PER_MONTH) as i32,
                        rest as i64,
                    )
                },
            ),
        ),
        DataType::Interval(IntervalUnit::DayTime) => Arc::new(
            array.as_primitive::<IntervalDayTimeType>().unary::<_, IntervalDayTimeType>(|own| {
                let day = (NANOSECONDS_PER_DAY / 1_000_000) as i32;
                IntervalDayTime::new(
                    own.days.saturating_add(own.milliseconds.div_euclid(day)),
                    own.milliseconds.rem_euclid(day),
                )
            }),
        ),
        own if needs_key(own) => {
            let data = array.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(keys(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => Arc::clone(array),
    })
}

/// Puts each of `values` that needs it into `fu_key`, and says whether there was one.
fn to_keys<'a>(values: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> bool {
    let needing = values.into_iter().filter(|value| {
        !is_call(value, KEY) && value.get_type(schema).is_ok_and(|own| needs_key(&own))
    });
    needing.map(|value| replace(value, |value| udf().call(vec![value]))).count() > 0
}

fn sorted(order: &mut [SortExpr]) -> impl Iterator<Item = &mut Expr> {
    order.iter_mut().map(|key| &mut key.expr)
}

pub(super) fn in_expr(mut expr: Expr, context: &Context) -> Changed {
    if let Some(test) = with_number(&expr, context) {
        return Ok(Transformed::yes(test));
    }
    let values: Vec<_> = match &mut expr {
        Expr::ScalarFunction(call) if COMPARING.contains(&call.func.name()) => {
            call.args.iter_mut().collect()
        }
        Expr::AggregateFunction(call) => {
            let compares = call.params.distinct
                || call.func.name() == "approx_distinct"
                || COMPARING.contains(&call.func.name());
            call.params
                .args
                .iter_mut()
                .take(if compares { usize::MAX } else { 0 })
                .chain(sorted(&mut call.params.order_by))
                .collect()
        }
        Expr::WindowFunction(call) => {
            let (count, params) = (
                if call.params.distinct || COMPARING.contains(&call.fun.name()) {
                    usize::MAX
                } else {
                    0
                },
                &mut call.params,
            );
            params
                .args
                .iter_mut()
                .take(count)
                .chain(&mut params.partition_by)
                .chain(sorted(&mut params.order_by))
                .collect()
        }
        // Only the first has to be typed, since they have been given one type.
        other => Some(compared(other))
            .filter(|all| all.last().is_some_and(|last| needs_key(&context.type_of(last))))
            .unwrap_or_default(),
    };
    let has_changed = to_keys(values, context.schema);
    Ok(Transformed::new_transformed(expr, has_changed))
}

/// A comparison of a float column with a number, in a form that lets a scan skip rows.
fn with_number(test: &Expr, context: &Context) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = test else { return None };
    let number = match right.as_ref() {
        Expr::Cast(cast) if cast.field.data_type().is_floating() => cast.expr.as_literal()?,
        other => other.as_literal()?,
    };
    let is_number = number.data_type().is_numeric()
        && matches!(number.cast_to(&DataType::Float64), Ok(ScalarValue::Float64(Some(own))) if own.is_finite() && own != 0.0);
    let is_stored =
        left.try_as_col().is_some() || (is_call(left, "get_field") && !left.is_volatile());
    let own =
        (is_number && is_stored).then(|| context.type_of(left)).filter(DataType::is_floating)?;
    let lowest = lit(ScalarValue::from(f64::NEG_INFINITY).cast_to(&own).ok()?);
    match op {
        Operator::Eq | Operator::NotEq => Some(test.clone()),
        Operator::Lt | Operator::LtEq => {
            Some(test.clone().and(binary(*left.clone(), Operator::GtEq, lowest)))
        }
        Operator::Gt | Operator::GtEq => {
            Some(test.clone().or(binary(*left.clone(), Operator::Lt, lowest)))
        }
        _ => None,
    }
}

pub(super) fn in_node(mut node: LogicalPlan) -> Rewritten {
    let has_changed = match &mut node {
        LogicalPlan::Sort(sort) => to_keys(sorted(&mut sort.expr), sort.input.schema()),
        LogicalPlan::Join(join) => {
            to_keys(join.on.iter_mut().map(|(left, _)| left), join.left.schema())
                | to_keys(join.on.iter_mut().map(|(_, right)| right), join.right.schema())
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => to_keys(
            distinct
                .on_expr
                .iter_mut()
                .chain(distinct.sort_expr.iter_mut().flat_map(|order| sorted(order))),
            distinct.input.schema(),
        ),
        LogicalPlan::Distinct(Distinct::All(input)) => {
            return distinct(input).map(|own| own.map_or(Transformed::no(node), Transformed::yes));
        }
        LogicalPlan::Aggregate(_) => return grouped(node),
        _ => false,
    };
    Ok(Transformed::new_transformed(node, has_changed))
}

fn has_interval(value: &Expr, schema: &DFSchema) -> bool {
    value.get_type(schema).is_ok_and(|own| contains(&own, &is_interval))
}

/// `input`, with keys in place of the columns that are `chosen`. `None` if that changes nothing.
fn with_key_columns(
    input: &LogicalPlan,
    chosen: impl Fn(&Expr) -> bool,
) -> Result<Option<LogicalPlan>> {
    let (mut columns, names) = (all_columns(input), input.schema().columns());
    let has_changed = to_keys(columns.iter_mut().filter(|column| chosen(column)), input.schema());
    let columns = columns.into_iter().zip(names).map(|(value, name)| {
        if is_call(&value, KEY) { value.alias_qualified(name.relation, name.name) } else { value }
    });
    has_changed.then(|| project(input.clone(), columns.collect())).transpose()
}

fn distinct(input: &Arc<LogicalPlan>) -> Result<Option<LogicalPlan>> {
    let mut keys = all_columns(input);
    if !keys.iter().any(|column| has_interval(column, input.schema())) {
        return Ok(with_key_columns(input, |_| true)?
            .map(|input| LogicalPlan::Distinct(Distinct::All(input.into()))));
    }
    to_keys(&mut keys, input.schema());
    Ok(Some(LogicalPlan::Distinct(Distinct::On(DistinctOn::try_new(
        keys,
        all_columns(input),
        None,
        Arc::clone(input),
    )?))))
}

fn grouped(node: LogicalPlan) -> Rewritten {
    let LogicalPlan::Aggregate(Aggregate { input, group_expr: keys, aggr_expr: calls, .. }) = &node
    else {
        return Ok(Transformed::no(node));
    };
    let input = Arc::clone(input);
    if let [Expr::GroupingSet(sets)] = &keys[..] {
        // A column's key is computed below, since grouping() finds a column by its name.
        let wider = with_key_columns(&input, |column| sets.distinct_expr().contains(&column))?;
        let (has_changed, rows) = (wider.is_some(), wider.map_or(Arc::clone(&input), Arc::new));
        let (keys, calls) = (keys.clone(), calls.clone());
        let node = each_expr(
            LogicalPlan::Aggregate(Aggregate::try_new(rows, keys, calls.clone())?),
            |expr| {
                let mut value = expr.clone().unalias();
                let is_computed_key = !calls.contains(&expr) && value.try_as_col().is_none();
                Ok(if is_computed_key && to_keys([&mut value], input.schema()) {
                    Transformed::yes(value)
                } else {
                    Transformed::no(expr)
                })
            },
        )?;
        return Ok(Transformed::new_transformed(node.data, has_changed || node.transformed));
    }
    // An interval's key is equal to it, but a month is not 30 days once it is added to a date.
    let (mut columns, mut calls, mut keys) = (all_columns(&node), calls.clone(), keys.clone());
    let count = calls.len();
    for ((key, column), name) in keys.iter_mut().zip(&mut columns).zip(node.schema().columns()) {
        if has_interval(key, input.schema()) && !is_call(&key.clone().unalias(), KEY) {
            let (value, first) = (key.clone().unalias(), fresh_name());
            (*key, *column) = (
                udf().call(vec![value.clone()]).alias(fresh_name()),
                ident(&first).alias_qualified(name.relation, name.name),
            );
            calls.push(first_value(value, Vec::new()).alias(first));
        }
    }
    let mut remaining = keys.len();
    let with_keys = |node| {
        each_expr(node, |expr| {
            let is_key = remaining > 0;
            remaining = remaining.saturating_sub(1);
            let mut value = expr.clone().unalias();
            Ok(if is_key && to_keys([&mut value], input.schema()) {
                Transformed::yes(value)
            } else {
                Transformed::no(expr)
            })
        })
    };
    if calls.len() == count {
        return { with_keys }(node)?.map_data(LogicalPlan::recompute_schema);
    }
    let node = { with_keys }(LogicalPlan::Aggregate(Aggregate::try_new(
        Arc::clone(&input),
        keys,
        calls,
    )?))?;
    project(node.data.recompute_schema()?, columns).map(Transformed::yes)
}
