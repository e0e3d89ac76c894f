//! `a ASOF JOIN b MATCH_CONDITION (a.ts >= b.ts) ON a.k = b.k`.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_datafusion_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, ident, lit};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, JoinConstraint, JoinOperator, TableFactor, TableWithJoins, VisitorMut,
};

use super::{AsofJoin, USAGE};
use crate::planner::nesting::nest_each;
use crate::planner::table_function::visit_queries;

/// Puts each such join in parentheses, since a relation planner sees no other.
pub(crate) fn nest_joins(statement: &mut Statement) {
    visit_queries(statement, &mut Nester);
}

struct Nester;

impl VisitorMut for Nester {
    type Break = Infallible;

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<Infallible> {
        select.from.iter_mut().for_each(nest);
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
            nest(table_with_joins);
        }
        ControlFlow::Continue(())
    }
}

fn nest(table: &mut TableWithJoins) {
    nest_each(table, |join| matches!(join.join_operator, JoinOperator::AsOf { .. }));
}

#[derive(Debug)]
pub(super) struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if let TableFactor::NestedJoin { table_with_joins: table, alias } = &relation
            && let [join] = &table.joins[..]
            && let JoinOperator::AsOf { match_condition, constraint } = &join.join_operator
        {
            let tables =
                [context.plan(table.relation.clone())?, context.plan(join.relation.clone())?];
            let plan = plan(tables, match_condition, constraint, context)?;
            return Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
                plan,
                alias.clone(),
            ))));
        }
        Ok(RelationPlanning::Original(Box::new(relation)))
    }
}

fn misuse(rule: &str, got: impl std::fmt::Display) -> DataFusionError {
    plan_datafusion_err!(
        "ASOF JOIN: {rule}, got {got}; write a ASOF JOIN b MATCH_CONDITION (a.ts >= b.ts) ON a.k = b.k, \
         or {USAGE}"
    )
}

fn plan(
    tables: [LogicalPlan; 2],
    condition: &ast::Expr,
    constraint: &JoinConstraint,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq};
    let rule = "MATCH_CONDITION must compare a time of each table with >=, >, <= or <";
    let (times, operator) = match comparison(condition, &tables, context)? {
        Some((times, operator @ (Gt | GtEq | Lt | LtEq))) => (times, operator),
        _ => return Err(misuse(rule, condition)),
    };
    let (mut keys, mut merged) = (Vec::new(), Vec::new());
    match constraint {
        JoinConstraint::None => {}
        JoinConstraint::Natural => return Err(misuse("the key must be named", "NATURAL")),
        JoinConstraint::On(terms) => {
            for term in conjuncts(terms) {
                let Some((pair, Eq)) = comparison(term, &tables, context)? else {
                    return Err(misuse("ON must be equalities between the two tables", term));
                };
                keys.push(pair);
            }
        }
        JoinConstraint::Using(names) => {
            for name in names {
                let part =
                    name.0.first().and_then(|own| own.as_ident()).filter(|_| name.0.len() == 1);
                let part = part.ok_or_else(|| misuse("USING takes names of columns", name))?;
                merged.push(context.normalize_ident(part.clone()));
            }
            keys.extend(merged.iter().map(|name| [ident(name), ident(name)]));
        }
    }
    let [time, right_time] = times;
    let (key, right_key) = keys.into_iter().map(|[left, right]| (left, right)).unzip();
    let join = AsofJoin {
        key,
        right_key: Some(right_key),
        right_time: Some(right_time),
        direction: Some(lit(if matches!(operator, Gt | GtEq) { "backward" } else { "forward" })),
        strict: Some(lit(matches!(operator, Gt | Lt))),
        ..AsofJoin::new(time)
    };
    let (node, [left, right], _) = join.node(&tables)?;
    let right = right.into_iter().filter(|(column, _)| !merged.contains(&column.name));
    let columns = left.into_iter().chain(right);
    node.project(
        columns.map(|(column, value)| value.alias_qualified(column.relation, column.name)),
    )?
    .build()
}

fn conjuncts(expr: &ast::Expr) -> Vec<&ast::Expr> {
    match expr {
        ast::Expr::Nested(inner) => conjuncts(inner),
        ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
            [conjuncts(left), conjuncts(right)].concat()
        }
        term => vec![term],
    }
}

/// The operands of `expr`, if each reads one table, with the left table's first.
fn comparison(
    expr: &ast::Expr,
    tables: &[LogicalPlan; 2],
    context: &mut dyn RelationPlannerContext,
) -> Result<Option<([Expr; 2], BinaryOperator)>> {
    use BinaryOperator::{Gt, GtEq, Lt, LtEq};
    let [ast::Expr::BinaryOp { left, op, right }] = conjuncts(expr)[..] else { return Ok(None) };
    let both = tables[0].schema().join(tables[1].schema())?;
    let (a, b) =
        (context.sql_to_expr(*left.clone(), &both)?, context.sql_to_expr(*right.clone(), &both)?);
    let reads = |own: &Expr, side: usize| {
        let columns = own.column_refs();
        !columns.is_empty() && columns.iter().all(|column| tables[side].schema().has_column(column))
    };
    if reads(&a, 0) && reads(&b, 1) {
        return Ok(Some(([a, b], op.clone())));
    }
    let mirrored = match op {
        Gt => Lt,
        GtEq => LtEq,
        Lt => Gt,
        LtEq => GtEq,
        other => other.clone(),
    };
    Ok((reads(&b, 0) && reads(&a, 1)).then_some(([b, a], mirrored)))
}
