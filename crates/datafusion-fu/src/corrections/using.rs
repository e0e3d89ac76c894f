//! In an outer join, a column of `USING` is taken from one side, even where that side has no row.
//! After two such joins it is ambiguous. <https://github.com/apache/datafusion/issues/22881>
//!
//! So the join gets the merged column as one of its own. DataFusion takes a bare name, and `*`, from
//! the first of the columns that some join in the plan has paired by `USING`, and a hint pairs them.

use std::sync::Arc;

use datafusion::common::{Column, NullEquality, Result, TableReference, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    EmptyRelation, Expr, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder,
};
use datafusion::sql::sqlparser::ast::{self, JoinOperator, TableFactor, TableWithJoins};
use itertools::Itertools;

use super::walk::{Syntax, factors, project};
use crate::planner::hint::with_hint;
use crate::planner::nesting::nest_each;
use crate::planner::rule::Rewritten;
use datafusion::common::tree_node::Transformed;

/// Starts the table name of a merged column, so that it sorts before the others.
pub(super) const MERGED: &str = " ";

/// Puts each such join in parentheses, since a relation planner sees no other.
pub(super) const SYNTAX: Syntax = Syntax::Select(|select| {
    select.from.iter_mut().for_each(nest);
    Ok(())
});

fn nest(table: &mut TableWithJoins) {
    for factor in factors(table) {
        if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            nest(table_with_joins);
        }
    }
    nest_each(table, |join| by_name(join).is_some());
}

/// The kind of a join whose columns are paired by name, and its names unless it is natural.
pub(super) fn by_name(join: &ast::Join) -> Option<(JoinType, Option<&[ast::ObjectName]>)> {
    let (kind, constraint) = match &join.join_operator {
        JoinOperator::Join(own) | JoinOperator::Inner(own) => (JoinType::Inner, own),
        JoinOperator::Left(own) | JoinOperator::LeftOuter(own) => (JoinType::Left, own),
        JoinOperator::Right(own) | JoinOperator::RightOuter(own) => (JoinType::Right, own),
        JoinOperator::FullOuter(own) => (JoinType::Full, own),
        _ => return None,
    };
    match (constraint, &join.relation) {
        (
            _,
            TableFactor::Derived { lateral: true, .. }
            | TableFactor::Function { .. }
            | TableFactor::UNNEST { .. },
        ) => None,
        (ast::JoinConstraint::Using(names), _) if names.iter().all(|name| name.0.len() == 1) => {
            Some((kind, Some(names)))
        }
        (ast::JoinConstraint::Natural, _) => Some((kind, None)),
        _ => None,
    }
}

#[derive(Debug)]
pub(super) struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::NestedJoin { table_with_joins: table, alias } = &relation else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let Some((join, (kind, names))) =
            table.joins.iter().exactly_one().ok().and_then(|join| Some((join, by_name(join)?)))
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let (left, right) =
            (context.plan(table.relation.clone())?, context.plan(join.relation.clone())?);
        let names: Vec<String> = match names {
            Some(names) => names
                .iter()
                .filter_map(|name| name.0[0].as_ident())
                .map(|name| context.normalize_ident(name.clone()))
                .collect(),
            None => {
                let all = right.schema().fields().iter().map(|field| field.name().clone());
                all.filter(|name| left.schema().has_column_with_unqualified_name(name))
                    .unique()
                    .collect()
            }
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            joined(left, right, kind, &names, join.global)?,
            alias.clone(),
        ))))
    }
}

fn joined(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    names: &[String],
    is_named: bool,
) -> Result<LogicalPlan> {
    let key = |name: &String, side: &LogicalPlan| match normalize_col(
        Column::from_name(name).into(),
        side,
    )? {
        Expr::Column(column) => Ok(column),
        other => plan_err!("USING takes columns, got {other}"),
    };
    let keys: Vec<_> = names
        .iter()
        .map(|name| Ok((key(name, &left)?, key(name, &right)?)))
        .collect::<Result<_>>()?;
    let is_once = |name: &String| {
        [&left, &right]
            .iter()
            .all(|side| side.schema().columns_with_unqualified_name(name).len() == 1)
    };
    let takes_left = kind == JoinType::Left && keys.iter().all(|(left, right)| left < right);
    let builder = LogicalPlanBuilder::from(left.clone());
    if names.is_empty() {
        return builder.join_on(right, kind, [datafusion::logical_expr::lit(true)])?.build();
    }
    if !is_named && names.iter().all(is_once) && (kind == JoinType::Inner || takes_left) {
        return builder
            .join_using(right, kind, names.iter().map(Column::from_name).collect())?
            .build();
    }
    let equal = keys.iter().map(|(left, right)| Expr::from(left.clone()).eq(right.clone().into()));
    let join = builder.join_on(right, kind, conjunction(equal))?.build()?;
    let is_merged = |column: &Column| {
        column.relation.as_ref().is_some_and(|table| table.table().starts_with(MERGED))
    };
    let mut columns = Vec::new();
    for column in join.schema().columns() {
        if let Some((left, right)) = keys.iter().find(|(left, _)| *left == column) {
            let value = match kind {
                JoinType::Full => coalesce(vec![left.clone().into(), right.clone().into()]),
                JoinType::Right => right.clone().into(),
                _ => left.clone().into(),
            };
            let table = left
                .relation
                .as_ref()
                .filter(|_| !is_named)
                .map_or("", |table| table.table().trim_start_matches(MERGED));
            columns.push(value.alias_qualified(
                Some(TableReference::bare(format!("{MERGED}{table}"))),
                &left.name,
            ));
        }
        // A side with no name has no other way to its column than the bare name.
        let is_replaced =
            names.contains(&column.name) && (is_merged(&column) || column.relation.is_none());
        columns.extend((!is_replaced).then(|| column.into()));
    }
    let rows = project(join, columns)?;
    let paired = names
        .iter()
        .flat_map(|name| rows.schema().columns_with_unqualified_name(name))
        .map(Expr::from);
    let nothing = || {
        Arc::new(LogicalPlan::EmptyRelation(EmptyRelation {
            produce_one_row: false,
            schema: Arc::clone(rows.schema()),
        }))
    };
    let on = paired.map(|column| (column.clone(), column)).collect();
    let hint = Join::try_new(
        nothing(),
        nothing(),
        on,
        None,
        JoinType::LeftSemi,
        JoinConstraint::Using,
        NullEquality::NullEqualsNothing,
        false,
    )?;
    Ok(with_hint(rows, LogicalPlan::Join(hint)))
}

/// Once names are resolved, `USING` only forbids a key to become an expression.
pub(super) fn forgotten(node: LogicalPlan) -> Rewritten {
    Ok(match node {
        LogicalPlan::Join(join) if join.join_constraint == JoinConstraint::Using => {
            Transformed::yes(LogicalPlan::Join(Join {
                join_constraint: JoinConstraint::On,
                ..join
            }))
        }
        other => Transformed::no(other),
    })
}
