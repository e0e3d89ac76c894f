//! Runs `DISTINCT ON`, and filters on a row's number or rank, without their sort.
//!
//! They keep each group's first rows in SQL's own order, and leave the choice among ties open, so
//! dedup's answer is one that DataFusion could give. Keys and order columns are compared as
//! DataFusion would compare them, except that a key plays no part in the order of its own rows.

use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::functions_window::rank::{dense_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, ScalarUDF, Sort,
    SortExpr, WindowFunctionDefinition, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig};
use itertools::Itertools;

use super::bound::upper_bound;
use super::job;
use super::job::Origin;
use super::peers::Numbering;
use crate::common::canonical::needs_normalizing;
use crate::common::kernels::{as_bits, bits_type};
use crate::planner::options::REWRITE_DEDUP;
use crate::planner::rule::{Rewritten, Rule};
use crate::planner::table_function::reads_other_rows;
use crate::planner::unbounded::reads_unbounded;
use crate::udf::Internal;

/// One key's kept rows cannot spill, where DataFusion's sort can.
pub(super) const MAX_ROWS_PER_KEY: u64 = 10_000;

pub(super) fn applies<'a>(
    keys: &'a [Expr],
    order: impl IntoIterator<Item = &'a SortExpr>,
    input: &LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<bool> {
    let is_plain = |key: &Expr| {
        let data_type = key.get_type(input.schema());
        !key.is_volatile() && data_type.is_ok_and(|t| t.is_floating() || !needs_normalizing(&t))
    };
    Ok(REWRITE_DEDUP.is_on(&config.options())
        && keys.iter().all(is_plain)
        && !keys.iter().chain(order.into_iter().map(|sort| &sort.expr)).any(reads_other_rows)
        && input.all_out_ref_exprs().is_empty()
        && !reads_unbounded(input)?)
}

/// `order` without what is the same for every row of a group: `keys`, or such as `(SELECT NULL)`.
pub(super) fn without_constants(order: &[SortExpr], keys: &[Expr]) -> Vec<SortExpr> {
    fn is_constant(expr: &Expr) -> bool {
        match expr {
            Expr::Literal(..) => true,
            // One of several rows must still fail.
            Expr::ScalarSubquery(own) => {
                own.outer_ref_columns.is_empty()
                    && own.subquery.max_rows().is_some_and(|rows| rows <= 1)
            }
            Expr::ScalarFunction(call) => !expr.is_volatile() && call.args.iter().all(is_constant),
            _ => false,
        }
    }
    order
        .iter()
        .filter(|sort| !is_constant(&sort.expr) && !keys.contains(&sort.expr))
        .cloned()
        .collect()
}

/// `DISTINCT ON (k) ... ORDER BY k, ts` becomes a dedup, then a sort of what it kept.
pub(super) const DISTINCT_ON_AS_DEDUP: Rule =
    Rule("fu_rewrite_dedup_distinct_on", Some(ApplyOrder::BottomUp), distinct_on_as_dedup);

fn distinct_on_as_dedup(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    let LogicalPlan::Distinct(Distinct::On(on)) = &plan else {
        return Ok(Transformed::no(plan));
    };
    let sort = on.sort_expr.as_deref().unwrap_or_default();
    let (by_key, order) = sort.split_at(on.on_expr.len().min(sort.len()));
    let order = without_constants(order, &on.on_expr);
    if on.on_expr.is_empty() || !applies(&on.on_expr, &order, &on.input, config)? {
        return Ok(Transformed::no(plan));
    }
    let (input, keys) = (LogicalPlan::clone(&on.input), on.on_expr.clone());
    let mut kept = job::plan(input, keys, order, lit(1), Origin::DistinctOn)?;
    if !by_key.is_empty() {
        // The builder would look for an expression among the columns of a projection.
        kept = LogicalPlan::Sort(Sort { expr: by_key.to_vec(), input: kept.into(), fetch: None });
    }
    let output = on.select_expr.iter().zip(on.schema.iter()).map(|(expr, (qualifier, field))| {
        expr.clone().unalias().alias_qualified(qualifier.cloned(), field.name())
    });
    let output = Projection::try_new(output.collect(), Arc::new(kept))?;
    Ok(Transformed::yes(LogicalPlan::Projection(output)))
}

/// A filter `row_number() OVER (PARTITION BY k ...) <= n` on its window becomes a dedup, and so
/// does one on `rank()` or `dense_rank()`.
pub(super) const ROW_NUMBER_AS_DEDUP: Rule =
    Rule("fu_rewrite_dedup_row_number", Some(ApplyOrder::BottomUp), row_number_as_dedup);

fn row_number_as_dedup(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    Ok(as_dedup(&plan, config)?.map_or(Transformed::no(plan), Transformed::yes))
}

fn as_dedup(plan: &LogicalPlan, config: &dyn OptimizerConfig) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Filter(filter) = plan else { return Ok(None) };
    let LogicalPlan::Window(window) = filter.input.as_ref() else { return Ok(None) };
    // Any other function in the window needs all of the rows.
    let Some(calls) = window.window_expr.iter().map(numbering_of).collect::<Option<Vec<_>>>()
    else {
        return Ok(None);
    };
    let mut windows = calls.iter().map(|(_, over)| (&over.partition_by, &over.order_by));
    let Ok((keys, order)) = windows.all_equal_value() else { return Ok(None) };
    let (schema, order) = (window.input.schema(), without_constants(order, keys));
    let columns = window.schema.columns().split_off(schema.fields().len());
    let numbers = calls.iter().map(|(numbering, _)| *numbering).zip(columns).collect_vec();

    let bounds = numbers.iter().filter_map(|(numbering, column)| {
        let number = Expr::Column(column.clone());
        let n = upper_bound(&filter.predicate, &number)?.n;
        (1..=MAX_ROWS_PER_KEY).contains(&n).then_some((*numbering, n, number))
    });
    let Some((limited, n, number)) = bounds.min_by_key(|(numbering, n, _)| (*numbering, *n)) else {
        return Ok(None);
    };
    let all_tie = order.is_empty() && numbers.iter().any(|(own, _)| *own != Numbering::RowNumber);
    if all_tie || keys.is_empty() || !applies(keys, &order, &window.input, config)? {
        return Ok(None);
    }
    let mut terms = split_conjunction(&filter.predicate);
    terms.retain(|term| !upper_bound(term, &number).is_some_and(|bound| bound.is_whole_test));

    let keys = keys.iter().map(|key| as_window_key(key.clone(), schema)).try_collect()?;
    let numbers = numbers.into_iter().map(|(numbering, column)| (numbering, column.name)).collect();
    let origin = Origin::Window { numbers, limited };
    let kept = job::plan(LogicalPlan::clone(&window.input), keys, order, lit(n), origin)?;
    Ok(Some(match conjunction(terms.into_iter().cloned()) {
        Some(rest) => LogicalPlanBuilder::new(kept).filter(rest)?.build()?,
        None => kept,
    }))
}

fn numbering_of(expr: &Expr) -> Option<(Numbering, &WindowFunctionParams)> {
    let call = match expr {
        Expr::Alias(alias) => return numbering_of(&alias.expr),
        Expr::WindowFunction(call) if call.params.filter.is_none() => call,
        _ => return None,
    };
    let WindowFunctionDefinition::WindowUDF(function) = &call.fun else { return None };
    let known = [
        (row_number_udwf(), Numbering::RowNumber),
        (rank_udwf(), Numbering::Rank),
        (dense_rank_udwf(), Numbering::DenseRank),
    ];
    known.into_iter().find(|(own, _)| own == function).map(|(_, own)| (own, &call.params))
}

/// DataFusion's windows tell floats apart by their bits, which its grouping does not.
fn as_window_key(key: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(if key.get_type(schema)?.is_floating() { bits_udf().call(vec![key]) } else { key })
}

pub(super) fn bits_udf() -> ScalarUDF {
    Internal::udf(
        "fu_bits",
        Some(1),
        |call| Ok(Field::new("", bits_type(call.arg_fields[0].data_type()), true)),
        |call| as_bits(&call.args[0].to_array(call.number_rows)?),
    )
}
