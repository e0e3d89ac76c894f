//! Finds out why a table lacks a key, by following the key back through the table's own steps.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, min, sum};
use datafusion::logical_expr::{
    Distinct, Join, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr,
};
use datafusion::prelude::{DataFrame, Expr, ident, lit};
use datafusion_fu::trace::{Trace, leftmost_path};
use itertools::Itertools;

use super::analysis::Reason;
use super::lookup::{Lookup, is_plain};
use super::operation::function_of;
use super::outline::{Outlines, Work};
use super::runner::{Runner, count_at, numbered};
use crate::execution::collect;

const ROWS: &str = "rows";
const PLACE: &str = "place";

/// Counts `keys` by their reason. It has a row for each miss, with the own side of `lookup`'s key.
pub async fn explain(
    runner: &Runner,
    outlines: &Outlines,
    lookup: &Lookup<'_>,
    keys: DataFrame,
) -> Result<Vec<(Reason, u64)>> {
    let table = outlines.tables.describe(lookup.table);
    let theirs = lookup.key.iter().map(|part| part.theirs.clone()).collect_vec();
    let mut search = Search { outlines, table: table.clone(), reasons: vec![], found: vec![] };
    if lookup.has_more {
        search.add_rows(lookup.table, &theirs, Reason::KeyOnly(table.clone()))?;
    }
    let source = search.follow(lookup.table, theirs.clone())?;

    let own = keys.schema().columns().into_iter().map(Expr::from).collect_vec();
    let mut keys = keys.aggregate(own.clone(), vec![count(lit(1)).alias(ROWS)])?;
    let parts = || lookup.key.iter().zip(own.clone());
    let strict = parts().filter(|(part, _)| part.operator != Operator::IsNotDistinctFrom);
    let is_null = strict.map(|(_, own)| own.is_null()).fold(lit(false), Expr::or);
    let mut groups = vec![is_null.alias("is_null")];
    let found = search.found.into_iter().map(|rows| Ok(runner.frame(rows)));
    if let Some(found) = found.reduce(|a: Result<DataFrame>, b| a?.union(b?)).transpose()? {
        let (_, theirs) = numbered("theirs", theirs);
        let last_seen = || vec![min(ident(PLACE)).alias(PLACE)];
        let on = parts().zip(theirs.clone());
        let on = on.map(|((part, own), theirs)| binary_expr(own, part.operator, theirs));
        keys = keys.join_on(found.aggregate(theirs.clone(), last_seen())?, JoinType::Left, on)?;
        keys = keys.aggregate(own.iter().cloned().chain([ident(ROWS)]).collect(), last_seen())?;
        groups.push(ident(PLACE));
    }
    let counts = collect(keys.aggregate(groups, vec![sum(ident(ROWS))])?).await?;

    // In the order of the table's steps, after the two reasons that need none.
    let mut reasons = search.reasons;
    reasons.extend([Reason::NoMatch(source.unwrap_or(table.clone())), Reason::NullKey(table)]);
    let (mut totals, last) = (BTreeMap::new(), counts.num_columns() - 1);
    for row in 0..counts.num_rows() {
        let place = match counts.column(0).as_boolean().value(row) {
            true => reasons.len() - 1,
            false if last == 1 || counts.column(1).is_null(row) => reasons.len() - 2,
            false => count_at(&counts, 1, row) as usize,
        };
        *totals.entry(place).or_default() += count_at(&counts, last, row);
    }
    Ok(totals.into_iter().rev().map(|(place, count)| (reasons[place].clone(), count)).collect())
}

/// The places where a key may have been seen last, from a table's result back to its source.
struct Search<'a> {
    outlines: &'a Outlines,
    table: String,
    /// What it means to have been seen last at each.
    reasons: Vec<Reason>,
    /// Keys, each with its [`PLACE`] in `reasons`.
    found: Vec<LogicalPlan>,
}

impl Search<'_> {
    /// Gives the name of the source, if all of `table`'s keys come from there.
    fn follow(&mut self, table: &LogicalPlan, key: Vec<Expr>) -> Result<Option<String>> {
        let Some(outline) = self.outlines.find(table) else { return Ok(None) };
        let Some(mut key) = replaced(&key, table, &columns(&outline.plan)) else { return Ok(None) };
        let mut source = Some(outline.source_name.clone());
        for segment in outline.segments.iter().rev() {
            let reason =
                |step: usize| Reason::DroppedInside(self.table.clone(), segment.number + step);
            let reasons = (0..segment.steps()).rev().map(reason).collect_vec();
            if let (Work::Checks(trace), false) = (&segment.work, reasons.is_empty()) {
                let first_check = self.reasons.len() + reasons.len() - 1;
                self.add(trace, &key, lit(first_check as i64) - trace.dropped_at())?;
                self.reasons.extend(reasons.clone());
            }
            if let LogicalPlan::Union(union) = &segment.top {
                source = None;
                for branch in &union.inputs[1..] {
                    if let Some(key) = replaced(&key, &segment.top, &columns(branch)) {
                        self.follow(branch, key)?;
                    }
                }
            }
            for node in leftmost_path(&segment.top).take(segment.depth) {
                let Some(below) = replaced(&key, node, &made_from(node)) else { return Ok(None) };
                key = below;
            }
            match &segment.work {
                Work::Operation(own) if own.kind.only_drops() || own.dropped.is_some() => {
                    self.add_rows(&own.input, &key, reasons[0].clone())?;
                }
                _ => {}
            }
        }
        Ok(source)
    }

    fn add_rows(&mut self, rows: &LogicalPlan, key: &[Expr], reason: Reason) -> Result<()> {
        self.add(&Trace::new("why", rows, 0)?, key, lit(self.reasons.len() as i64))?;
        self.reasons.push(reason);
        Ok(())
    }

    fn add(&mut self, trace: &Trace, key: &[Expr], place: Expr) -> Result<()> {
        let key: Vec<_> = key.iter().map(|part| trace.value(trace.output(), part)).try_collect()?;
        let columns = numbered("theirs", key).0.into_iter().chain([place.alias(PLACE)]);
        let rows = LogicalPlanBuilder::from(trace.combinations()).project(columns)?;
        self.found.push(rows.filter(ident(PLACE).is_not_null())?.build()?);
        Ok(())
    }
}

fn columns(plan: &LogicalPlan) -> Vec<Option<Expr>> {
    plan.schema().columns().into_iter().map(|column| Some(column.into())).collect()
}

/// The first columns of `node`, each over a row of its first input if it is made from one.
fn made_from(node: &LogicalPlan) -> Vec<Option<Expr>> {
    let plain = |items: &[Expr]| -> Vec<_> {
        items.iter().map(|item| Some(item.clone().unalias_nested().data).filter(is_plain)).collect()
    };
    let input = columns(node.inputs()[0]);
    match node {
        LogicalPlan::Projection(own) => plain(&own.expr),
        LogicalPlan::Distinct(Distinct::On(own)) => plain(&own.select_expr),
        LogicalPlan::Aggregate(own) => match own.group_expr.first() {
            Some(Expr::GroupingSet(_)) => Vec::new(),
            _ => plain(&own.group_expr),
        },
        LogicalPlan::Unnest(own) => {
            let is_unnested = |place: &usize| {
                own.list_type_columns.iter().any(|(list, _)| list == place)
                    || own.struct_type_columns.contains(place)
            };
            let column = |place: &usize| input[*place].clone().filter(|_| !is_unnested(place));
            own.dependency_indices.iter().map(column).collect()
        }
        LogicalPlan::Join(Join {
            join_type: JoinType::RightSemi | JoinType::RightAnti, ..
        }) => Vec::new(),
        _ => match function_of(node) {
            None | Some("dedup" | "sessionize" | "sample_exact") => input,
            Some(_) => Vec::new(),
        },
    }
}

/// `key`, which reads `plan`, with these in place of its columns.
fn replaced(key: &[Expr], plan: &LogicalPlan, columns: &[Option<Expr>]) -> Option<Vec<Expr>> {
    let replace = |part: Expr| match &part {
        Expr::Column(column) => {
            let own = columns.get(plan.schema().index_of_column(column)?).cloned().flatten();
            own.map(Transformed::yes).ok_or_else(|| plan_datafusion_err!("{column} is made here"))
        }
        _ => Ok(Transformed::no(part)),
    };
    key.iter().map(|part| Some(part.clone().transform_up(replace).ok()?.data)).collect()
}
