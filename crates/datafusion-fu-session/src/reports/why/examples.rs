//! A few of the rows that each step drops, with the columns that it goes by.

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::prelude::{Expr, ident};
use datafusion_fu::trace::{Clause, Naming, Trace};
use datafusion_fu::{DataFrameExt, Dedup, Diff};
use itertools::Itertools;

use super::analysis::Step;
use super::lookup::is_plain;
use super::names::{Tables, is_written, windows_read};
use super::operation::Choice;
use super::runner::{Runner, named_columns, numbered};
use crate::execution::collect;

/// Gives each of `steps`, which are the checks of `trace`, the `count` least rows that it drops.
pub async fn of_checks(
    runner: &Runner,
    tables: &Tables,
    trace: &Trace,
    steps: &mut [Step],
    count: u16,
) -> Result<()> {
    let checks = trace.clauses().iter().filter(|clause| clause.check.is_some());
    let shown: Vec<_> = checks.map(|clause| columns(tables, trace, clause)).try_collect()?;
    let values = shown.iter().flatten().map(|(_, value)| value.clone()).unique().collect_vec();
    if values.is_empty() {
        return Ok(());
    }
    let (items, order) = numbered("column", values.clone());
    let items = items.into_iter().chain([trace.dropped_at().alias("step")]);
    let dropped = runner.frame(trace.rows()?).select(items)?.filter(ident("step").is_not_null())?;
    let least = Dedup::earliest([ident("step")], order.clone()).with_n(count.into());
    let rows = collect(dropped.dedup(least)?.sort_by(order)?).await?;
    for ((index, step), shown) in (0..).zip(steps).zip(&shown) {
        let own = filter_record_batch(&rows, &eq(&rows["step"], &Int64Array::new_scalar(index))?)?;
        let place = |value: &Expr| values.iter().position(|other| other == value);
        let places = shown.iter().filter_map(|(name, value)| Some((name, place(value)?)));
        step.examples = Some(named_columns(&own, places)?).filter(|own| own.num_rows() > 0);
    }
    Ok(())
}

/// The names and values of the columns that tell rows apart, and of those that `clause` reads.
fn columns(tables: &Tables, trace: &Trace, clause: &Clause) -> Result<Vec<(String, Expr)>> {
    let names = tables.in_clause(clause)?;
    let mut read = Vec::new();
    for expr in decided_by(clause)? {
        read.push((names.sql(&expr)?, trace.value(&clause.scope, &expr)?));
    }
    // A table's first column is most often its id, and so is a query's.
    let mut own = Vec::new();
    for column in trace.input().schema.columns().into_iter().filter(|own| is_written(&own.name)) {
        let value = trace.value(trace.input(), &column.clone().into())?;
        own.push((column, value));
    }
    let first = trace.output().schema.iter().next();
    let first = first.map(|column| trace.value(trace.output(), &column.into())).transpose()?;
    let is_id = |(place, (_, value)): &(usize, (_, Expr))| {
        (*place == 0 || first.as_ref() == Some(value)) && !read.iter().any(|(_, v)| v == value)
    };
    let name = |column: Column| match column.relation {
        Some(_) => column.name,
        None => names.column(&column),
    };
    let ids = own.into_iter().enumerate().filter(is_id);
    let ids = ids.map(|(_, (column, value))| (name(column), value)).collect_vec();
    Ok([ids, read].concat())
}

/// What `clause` reads, after the keys of the groups or windows that it reads it from.
pub fn decided_by(clause: &Clause) -> Result<Vec<Expr>> {
    let mut exprs = Vec::new();
    if let LogicalPlan::Aggregate(own) = clause.input.as_ref() {
        let keys = grouping_set_to_exprlist(&own.group_expr)?.len();
        exprs.extend(own.schema.iter().take(keys).map(Expr::from));
    }
    for window in windows_read(clause)? {
        exprs.extend(window.partition_by);
        exprs.extend(window.order_by.into_iter().map(|sort| sort.expr));
    }
    exprs.retain(|expr| expr.any_column_refs() && is_plain(expr));
    exprs.extend(clause.columns()?.into_iter().map(Expr::from));
    Ok(exprs.into_iter().unique().collect())
}

/// The `count` least rows that `choice` drops.
pub async fn of_choice(runner: &Runner, choice: &Choice, count: u16) -> Result<RecordBatch> {
    let [before, after] = [&choice.before, &choice.after].map(|rows| runner.frame(rows.clone()));
    let fields = choice.before.schema().fields().iter();
    let (items, order) =
        numbered("old", fields.map(|own| get_field(ident("old"), own.name().as_str())));
    let dropped =
        before.table_diff(after, Diff::whole_rows())?.filter(ident("old").is_not_null())?;
    let rows =
        collect(dropped.select(items)?.sort_by(order)?.limit(0, Some(count.into()))?).await?;
    named_columns(&rows, choice.names.iter().zip(0..))
}
