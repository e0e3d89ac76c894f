//! `FROM t, unnest(t.l)` unnests the rows of `t` as they pass, with no join.

use std::ops::ControlFlow;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, NullHandling, Result, TableReference, UnnestOptions, plan_err};
use datafusion::functions::expr_fn::greatest;
use datafusion::functions_nested::expr_fn::{array_length, gen_series};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{ExprSchemable, LogicalPlan, LogicalPlanBuilder, cast, ident, lit};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Join, JoinConstraint, JoinOperator, Select, TableAlias, TableAliasColumnDef,
    TableFactor, TableWithJoins, Value,
};
use itertools::Itertools;

use crate::common::types::{item_of, sql_name};
use crate::corrections::walk::{factors, fresh_name};
use crate::dialect::nodes::unnested;
use crate::planner::nesting::nest_each;
use crate::planner::syntax::visit_expressions;
use crate::planner::table_function::all_columns;

/// Whether its lists are read from a row, with no subquery.
fn reads_row(table: &TableFactor) -> bool {
    let TableFactor::UNNEST { array_exprs, with_offset: false, .. } = table else { return false };
    let has = |test: fn(&Expr) -> bool| {
        let search = |part: &Expr| {
            if test(part) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        visit_expressions(array_exprs, search).is_break()
    };
    has(|part| matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_)))
        && !has(|part| matches!(part, Expr::Subquery(_)))
}

/// The condition that follows the unnest, and whether a row with no items stays.
fn kind(join: &Join) -> Option<(Option<&Expr>, bool)> {
    use JoinOperator::*;
    let is_true =
        |on: &Expr| matches!(unnested(on), Expr::Value(own) if own.value == Value::Boolean(true));
    match &join.join_operator {
        _ if !reads_row(&join.relation) => None,
        CrossJoin(JoinConstraint::None) | Join(JoinConstraint::None) => Some((None, false)),
        Join(JoinConstraint::On(on)) | Inner(JoinConstraint::On(on)) => Some((Some(on), false)),
        Left(JoinConstraint::On(on)) | LeftOuter(JoinConstraint::On(on)) if is_true(on) => {
            Some((None, true))
        }
        _ => None,
    }
}

/// Names the columns of each unnest, and shows the planner those that it can run on their left side.
pub(super) fn nest(select: &mut Select) {
    select.from.iter_mut().flat_map(factors).for_each(name_columns);
    let cross = |relation| Join {
        relation,
        global: false,
        join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
    };
    let factor = |table: TableWithJoins| match table.joins.is_empty() {
        true => table.relation,
        false => TableFactor::NestedJoin { table_with_joins: Box::new(table), alias: None },
    };
    let keeps_right = |join: &Join| {
        use JoinOperator::*;
        matches!(
            join.join_operator,
            Right(_) | RightOuter(_) | FullOuter(_) | RightSemi(_) | RightAnti(_)
        )
    };
    for mut table in std::mem::take(&mut select.from) {
        // A comma is a cross join, unless a later join would then see other rows on its left.
        if reads_row(&table.relation)
            && !select.from.is_empty()
            && !table.joins.iter().any(keeps_right)
        {
            let mut left = select.from.remove(0);
            left.joins.extend(select.from.drain(..).map(factor).map(cross));
            left.joins.extend([cross(table.relation)].into_iter().chain(table.joins));
            table = left;
        }
        nest_each(&mut table, |join| kind(join).is_some());
        select.from.push(table);
    }
}

/// As in PostgreSQL, the one column of `unnest(l) AS u` is `u`.
fn name_columns(table: &mut TableFactor) {
    let TableFactor::UNNEST { alias, array_exprs, with_ordinality, .. } = table else { return };
    let name = Ident::new("unnest");
    let alias = alias.get_or_insert(TableAlias { explicit: true, name, columns: vec![], at: None });
    let values = (0..array_exprs.len()).map(|at| match array_exprs.len() {
        1 => alias.name.clone(),
        _ => Ident::new(format!("unnest_{}", at + 1)),
    });
    let names = values.chain(with_ordinality.then(|| Ident::new("ordinality")));
    let missing = names.skip(alias.columns.len()).collect_vec();
    alias
        .columns
        .extend(missing.into_iter().map(|name| TableAliasColumnDef { name, data_type: None }));
}

#[derive(Debug)]
pub(super) struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (plan, alias) = match &relation {
            TableFactor::NestedJoin { table_with_joins: table, alias } => {
                let wanted =
                    table.joins.iter().exactly_one().ok().and_then(|own| Some((own, kind(own)?)));
                let Some((join, (on, is_outer))) = wanted else {
                    return Ok(RelationPlanning::Original(Box::new(relation)));
                };
                let rows = context.plan(table.relation.clone())?;
                let mut plan = with_items(rows, &join.relation, is_outer, context)?;
                if let Some(on) = on {
                    let on = context.sql_to_expr(on.clone(), plan.schema())?;
                    plan = LogicalPlanBuilder::new(plan).filter(on)?.build()?;
                }
                (plan, alias.clone())
            }
            TableFactor::UNNEST { with_ordinality: true, with_offset: false, .. } => {
                let one_row = LogicalPlanBuilder::empty(true).build()?;
                (with_items(one_row, &relation, false, context)?, None)
            }
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

/// Each of `rows` once for each item of its lists, with that item.
fn with_items(
    rows: LogicalPlan,
    unnest: &TableFactor,
    is_outer: bool,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let TableFactor::UNNEST { alias: Some(alias), array_exprs, with_ordinality, .. } = unnest
    else {
        return plan_err!("unnest needs an alias here; write unnest(l) AS u");
    };
    let mut lists = Vec::new();
    for written in array_exprs {
        let list = context.sql_to_expr(written.clone(), rows.schema())?;
        let own = list.get_type(rows.schema())?;
        if item_of(&own).is_none() {
            let (own, way_out) =
                (sql_name(&own), "make one, as string_split(s, ',') and map_entries(m) do");
            return plan_err!("unnest in FROM takes a list, got {written} ({own}); {way_out}");
        }
        lists.push(list);
    }
    if *with_ordinality {
        let length = |list| cast(array_length(list), DataType::Int64);
        let longest = greatest(lists.iter().cloned().map(length).collect());
        lists.push(gen_series(lit(1_i64), longest, lit(1_i64)));
    }
    if alias.columns.len() > lists.len() {
        let (count, name) = (lists.len(), &alias.name);
        return plan_err!("unnest gives {count} column(s), but {name} names more; leave those out");
    }
    let (kept, names) = (all_columns(&rows), lists.iter().map(|_| fresh_name()).collect_vec());
    let lists = lists.into_iter().zip(&names).map(|(list, name)| list.alias(name));
    let table = TableReference::bare(context.normalize_ident(alias.name.clone()));
    let items = names.iter().zip(&alias.columns).map(|(name, column)| {
        ident(name)
            .alias_qualified(Some(table.clone()), context.normalize_ident(column.name.clone()))
    });
    let nulls = if is_outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
    LogicalPlanBuilder::new(rows)
        .project(kept.iter().cloned().chain(lists).collect_vec())?
        .unnest_columns_with_options(
            names.iter().map(Column::new_unqualified).collect(),
            UnnestOptions::new().with_null_handling(nulls),
        )?
        .project(kept.iter().cloned().chain(items).collect_vec())?
        .build()
}
