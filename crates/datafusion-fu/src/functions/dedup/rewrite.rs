//! Runs plain SQL's two spellings of dedup without their sort.
//!
//! Both keep each group's first rows in SQL's own order, and leave the choice among ties open, so
//! dedup's answer is one that DataFusion could give. Float keys are declined: DataFusion's windows
//! split 0.0 from -0.0, and DataFusion's grouping splits NaNs.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_window::row_number::RowNumber;
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Distinct, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator,
    Projection, Sort, WindowFunctionDefinition, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig};

use super::job;
use super::job::Origin;
use crate::common::canonical::needs_normalizing;
use crate::planner::options::REWRITE_DEDUP;
use crate::planner::rule::{Rewritten, Rule};
use crate::planner::table_function::reads_other_rows;
use crate::planner::unbounded::reads_unbounded;

/// One key's kept rows cannot spill, where DataFusion's sort can.
const MAX_ROWS_PER_KEY: u64 = 10_000;

fn applies<'a>(
    keys: &'a [Expr],
    order: impl Iterator<Item = &'a Expr>,
    input: &LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<bool> {
    let is_plain = |key: &Expr| {
        !key.is_volatile() && key.get_type(input.schema()).is_ok_and(|t| !needs_normalizing(&t))
    };
    Ok(REWRITE_DEDUP.is_on(&config.options())
        && !keys.is_empty()
        && keys.iter().all(is_plain)
        && !keys.iter().chain(order).any(reads_other_rows)
        && input.all_out_ref_exprs().is_empty()
        && !reads_unbounded(input)?)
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
    if !applies(&on.on_expr, order.iter().map(|sort| &sort.expr), &on.input, config)? {
        return Ok(Transformed::no(plan));
    }
    let (input, keys) = (LogicalPlan::clone(&on.input), on.on_expr.clone());
    let mut kept = job::plan(input, keys, order.to_vec(), lit(1), Origin::DistinctOn)?;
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

/// A filter `row_number() OVER (PARTITION BY k ...) <= n` on its window becomes a dedup.
pub(super) const ROW_NUMBER_AS_DEDUP: Rule =
    Rule("fu_rewrite_dedup_row_number", Some(ApplyOrder::BottomUp), row_number_as_dedup);

fn row_number_as_dedup(plan: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
    Ok(as_dedup(&plan, config)?.map_or(Transformed::no(plan), Transformed::yes))
}

fn as_dedup(plan: &LogicalPlan, config: &dyn OptimizerConfig) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Filter(filter) = plan else { return Ok(None) };
    let LogicalPlan::Window(window) = filter.input.as_ref() else { return Ok(None) };
    // Any other function in the window needs all of the rows.
    let [function] = window.window_expr.as_slice() else { return Ok(None) };
    let Some(over) = row_number_window(function) else { return Ok(None) };
    let Some(number) = window.schema.columns().pop() else { return Ok(None) };
    let (name, number) = (number.name.clone(), Expr::Column(number));

    let mut terms = split_conjunction(&filter.predicate);
    let bounds = terms.iter().filter_map(|term| upper_bound(term, &number));
    let Some(n @ 1..=MAX_ROWS_PER_KEY) = bounds.map(|bound| bound.n).min() else { return Ok(None) };
    let order = over.order_by.iter().map(|sort| &sort.expr);
    if !applies(&over.partition_by, order, &window.input, config)? {
        return Ok(None);
    }
    terms.retain(|term| !upper_bound(term, &number).is_some_and(|bound| bound.is_whole_term));

    let (input, keys) = (LogicalPlan::clone(&window.input), over.partition_by.clone());
    let kept = job::plan(input, keys, over.order_by.clone(), lit(n), Origin::RowNumber(name))?;
    Ok(Some(match conjunction(terms.into_iter().cloned()) {
        Some(rest) => LogicalPlanBuilder::new(kept).filter(rest)?.build()?,
        None => kept,
    }))
}

fn row_number_window(expr: &Expr) -> Option<&WindowFunctionParams> {
    match expr {
        Expr::Alias(alias) => row_number_window(&alias.expr),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::WindowUDF(udf) if udf.inner().is::<RowNumber>() => {
                call.params.filter.is_none().then_some(&call.params)
            }
            _ => None,
        },
        _ => None,
    }
}

struct UpperBound {
    n: u64,
    /// Whether every number up to `n` passes, so that the term has nothing left to do.
    is_whole_term: bool,
}

fn upper_bound(term: &Expr, number: &Expr) -> Option<UpperBound> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = term else { return None };
    let (op, limit) = match (left.as_ref(), right.as_ref()) {
        (left, Expr::Literal(limit, _)) if left == number => (*op, limit),
        (Expr::Literal(limit, _), right) if right == number => (op.swap()?, limit),
        _ => return None,
    };
    let whole = limit.data_type().is_integer().then(|| limit.cast_to(&DataType::UInt64))?;
    let Ok(ScalarValue::UInt64(Some(limit))) = whole else { return None };
    match op {
        Operator::LtEq => Some(UpperBound { n: limit, is_whole_term: true }),
        Operator::Lt => Some(UpperBound { n: limit.checked_sub(1)?, is_whole_term: true }),
        Operator::Eq => Some(UpperBound { n: limit, is_whole_term: limit == 1 }),
        _ => None,
    }
}
