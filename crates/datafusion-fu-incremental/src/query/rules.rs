//! What may lie below an aggregation, for its rows to be the sum of each day's rows.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::{Aggregate, Expr, Extension, Join, LogicalPlan, Volatility, Window};

use super::{reads_source, scanned};
use crate::source::{DAY, SourceTable};

/// Why a query cannot be split, and what to do.
type Refusal = String;

/// The distinct aggregations that are nearest to the sources.
pub(super) fn lowest_aggregates(plan: &LogicalPlan) -> Result<Vec<Aggregate>, Refusal> {
    let (mut found, mut reads_raw_rows) = (Vec::new(), false);
    visit(plan, |node| {
        match node {
            LogicalPlan::Aggregate(aggregate) if is_lowest(node) => {
                if !found.iter().any(|other| is_same(other, aggregate)) {
                    found.push(aggregate.clone());
                }
                return TreeNodeRecursion::Jump;
            }
            LogicalPlan::TableScan(scan) => reads_raw_rows |= SourceTable::under(scan).is_some(),
            _ => {}
        }
        TreeNodeRecursion::Continue
    });
    if reads_raw_rows {
        return Err(match found.is_empty() {
            true => "it has no GROUP BY or aggregate over the source; add one",
            false => {
                "it is a self-join or union of the source's rows with their aggregate; \
                aggregate both sides"
            }
        }
        .to_owned());
    }
    for aggregate in &found {
        let node = LogicalPlan::Aggregate(aggregate.clone());
        check_functions(&node)?;
        check_subqueries(&node)?;
        check_rows(&aggregate.input)?;
    }
    Ok(found)
}

/// Equal plans may still read different tables: a table function's arguments are not in its scan.
pub(crate) fn is_same(a: &Aggregate, b: &Aggregate) -> bool {
    let other_tables = |aggregate: &Aggregate| {
        let mut tables = Vec::new();
        visit(&LogicalPlan::Aggregate(aggregate.clone()), |node| {
            if let LogicalPlan::TableScan(scan) = node
                && SourceTable::under(scan).is_none()
            {
                tables.push(Arc::as_ptr(&scan.source).cast::<()>());
            }
            TreeNodeRecursion::Continue
        });
        tables
    };
    a == b && other_tables(a) == other_tables(b)
}

fn visit(plan: &LogicalPlan, mut on_node: impl FnMut(&LogicalPlan) -> TreeNodeRecursion) {
    plan.apply_with_subqueries(|node| Ok(on_node(node))).ok();
}

/// Every expression in `plan`, and every part of one.
pub(super) fn each_expr(plan: &LogicalPlan, mut on_expr: impl FnMut(&Expr)) {
    visit(plan, |node| {
        let mut on_part = |part: &Expr| {
            on_expr(part);
            Ok(TreeNodeRecursion::Continue)
        };
        node.apply_expressions(|expr| expr.apply(&mut on_part)).ok();
        TreeNodeRecursion::Continue
    });
}

fn is_lowest(aggregate: &LogicalPlan) -> bool {
    let mut over_source = 0;
    visit(aggregate, |node| {
        over_source += usize::from(matches!(node, LogicalPlan::Aggregate(_)) && reads_source(node));
        TreeNodeRecursion::Continue
    });
    over_source == 1 && reads_source(aggregate.inputs()[0])
}

fn check_functions(plan: &LogicalPlan) -> Result<(), Refusal> {
    let mut refusal = Ok(());
    each_expr(plan, |expr| {
        let (name, volatility) = match expr {
            Expr::ScalarFunction(call) => (call.name(), call.func.signature().volatility),
            Expr::HigherOrderFunction(call) => (call.name(), call.func.signature().volatility),
            Expr::WindowFunction(call) => (call.fun.name(), call.fun.signature().volatility),
            Expr::ScalarVariable(..) => ("a variable", Volatility::Stable),
            _ => return,
        };
        if volatility != Volatility::Immutable {
            refusal = Err(format!(
                "{name} can change from run to run; use it above the GROUP BY, or write a constant"
            ));
        }
    });
    refusal
}

fn check_subqueries(node: &LogicalPlan) -> Result<(), Refusal> {
    let mut reads = false;
    let look = |subquery: &LogicalPlan| {
        reads |= reads_source(subquery);
        Ok(TreeNodeRecursion::Continue)
    };
    node.apply_subqueries(look).ok();
    if reads {
        return Err("a subquery on a source is a self-join, which pairs rows of different days; \
            aggregate each side, then join"
            .to_owned());
    }
    if node.contains_outer_reference() {
        return Err("a correlated subquery reads the source; write a join with a GROUP BY".into());
    }
    Ok(())
}

/// `plan` reads a source.
fn check_rows(plan: &LogicalPlan) -> Result<(), Refusal> {
    use LogicalPlan as Plan;
    check_subqueries(plan)?;
    match plan {
        Plan::TableScan(_) | Plan::Projection(_) | Plan::Filter(_) | Plan::SubqueryAlias(_) => {}
        Plan::Unnest(_) | Plan::Repartition(_) => {}
        Plan::Sort(sort) if sort.fetch.is_none() => {}
        Plan::Union(union) if union.inputs.iter().all(|input| reads_source(input)) => {}
        Plan::Union(_) => {
            Err("a UNION ALL has a branch with no days, which would count once for \
            each day; aggregate that branch apart")?
        }
        Plan::Join(join) => check_join(join)?,
        Plan::Window(window) => check_window(window)?,
        Plan::Limit(_) | Plan::Sort(_) => {
            Err("a LIMIT or OFFSET picks among the rows of all days; move it above the GROUP BY")?;
        }
        Plan::Extension(call) if call.node.name() == "dedup" => check_dedup(call, plan)?,
        Plan::Extension(extension) => Err(format!(
            "{} works across days; use a window function with the day in its PARTITION BY",
            extension.node.name()
        ))?,
        Plan::RecursiveQuery(_) => Err("a recursive query works across days; aggregate first")?,
        other => Err(format!("it has {} below its GROUP BY; move that above", other.display()))?,
    }
    plan.inputs().into_iter().filter(|input| reads_source(input)).try_for_each(check_rows)
}

fn check_join(join: &Join) -> Result<(), Refusal> {
    use JoinType::*;
    match (reads_source(&join.left), reads_source(&join.right), join.join_type) {
        (true, true, _) => Err("a self-join, or a join of two sources, pairs rows of different \
            days; aggregate each side and then join, or name only one as the source"
            .to_owned()),
        (true, _, Inner | Left | LeftSemi | LeftAnti | LeftMark)
        | (_, true, Inner | Right | RightSemi | RightAnti | RightMark) => Ok(()),
        (_, _, kind) => Err(format!(
            "a {} JOIN keeps rows of the other table that depend on all days; join it above the \
             GROUP BY",
            kind.to_string().to_uppercase()
        )),
    }
}

fn check_window(window: &Window) -> Result<(), Refusal> {
    for expr in &window.window_expr {
        if let Expr::WindowFunction(call) = expr.clone().unalias_nested().data
            && !call.params.partition_by.iter().any(|key| is_day(key, &window.input))
        {
            return Err(format!(
                "the window function {} looks across days; add the day column to its PARTITION BY",
                call.fun.name()
            ));
        }
    }
    Ok(())
}

/// A call lets a filter pass only on the columns of its key.
fn check_dedup(call: &Extension, plan: &LogicalPlan) -> Result<(), Refusal> {
    let others = call.node.prevent_predicate_push_down_columns();
    let mut columns = plan.schema().fields().iter().enumerate();
    if columns.any(|(at, field)| !others.contains(field.name()) && is_day_at(at, plan)) {
        return Ok(());
    }
    let day = scanned(plan).into_iter().find_map(|(_, table)| table.day_column);
    Err(format!(
        "dedup works across days; add the column {} of the day folders to its key",
        day.as_deref().unwrap_or(DAY)
    ))
}

/// Whether `expr` over the rows of `plan` is the day that they came from.
fn is_day(expr: &Expr, plan: &LogicalPlan) -> bool {
    match expr {
        Expr::Alias(alias) => is_day(&alias.expr, plan),
        Expr::Column(column) => {
            plan.schema().maybe_index_of_column(column).is_some_and(|at| is_day_at(at, plan))
        }
        _ => false,
    }
}

fn is_day_at(at: usize, plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(scan) => SourceTable::under(scan)
            .is_some_and(|table| table.day_column.as_ref() == Some(plan.schema().field(at).name())),
        LogicalPlan::Projection(projection) => is_day(&projection.expr[at], &projection.input),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            plan.inputs().iter().all(|input| is_day_at(at, input))
        }
        _ => {
            let column = Expr::Column(Column::from(plan.schema().qualified_field(at)));
            plan.inputs().iter().any(|input| is_day(&column, input))
        }
    }
}
