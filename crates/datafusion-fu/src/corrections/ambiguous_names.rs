//! In a subquery, a bare name that two of its tables have is taken for the outer query's column of
//! that name, so `id IN (SELECT id FROM a JOIN b ON ...)` is always true.
//!
//! Only the planner knows the tables' columns. So a condition is given the bare names that share
//! its scope, through an operator that leaves no trace in the plan.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, JoinConstraint, JoinOperator, Query, Select, TableFactor,
    Value, Visit, Visitor,
};
use itertools::Itertools;

use super::walk::{aliases, plain, taken};
use crate::planner::syntax::walk;

const OPERATOR: &str = "fu_names";
const SEPARATOR: &str = "\0";

/// For a `select` in a subquery, once the names of `USING` are no longer bare.
pub(super) fn check_in(select: &mut Select) {
    let is_one_table = matches!(&select.from[..], [own]
        if own.joins.is_empty() && !matches!(own.relation, TableFactor::NestedJoin { .. }));
    if is_one_table || select.from.is_empty() {
        return;
    }
    for join in select.from.iter_mut().flat_map(|table| &mut table.joins) {
        use JoinOperator::*;
        if let Join(own) | Inner(own) | Left(own) | LeftOuter(own) | Right(own) | RightOuter(own)
        | FullOuter(own) = &mut join.join_operator
            && let JoinConstraint::On(condition) = own
        {
            attach(bare_names(condition), condition);
        }
    }
    let mut names =
        [bare_names(&select.group_by), bare_names(&select.having), bare_names(&select.qualify)]
            .concat();
    let aliases = aliases(select, |_| true);
    names.retain(|name| !aliases.contains(name));
    names.extend(bare_names(&select.projection).into_iter().chain(bare_names(&select.selection)));
    if !names.is_empty() {
        attach(names, select.selection.get_or_insert(Expr::value(Value::Boolean(true))));
    }
}

fn is_ours(operator: &BinaryOperator) -> bool {
    matches!(operator, BinaryOperator::Custom(name) if name == OPERATOR)
}

fn attach(names: Vec<String>, condition: &mut Expr) {
    if !names.is_empty() && !matches!(condition, Expr::BinaryOp { op, .. } if is_ours(op)) {
        let names = Value::SingleQuotedString(names.iter().unique().join(SEPARATOR));
        let (left, right) =
            (Expr::value(names).into(), Expr::Nested(taken(condition).into()).into());
        *condition = Expr::BinaryOp { left, op: BinaryOperator::Custom(OPERATOR.into()), right };
    }
}

fn bare_names(clause: &impl Visit) -> Vec<String> {
    let mut found = BareNames::default();
    let ControlFlow::Continue(()) = walk(clause, &mut found);
    found.names
}

#[derive(Default)]
struct BareNames {
    names: Vec<String>,
    /// Of subqueries and lambdas, which have names of their own.
    depth: usize,
    /// The identifiers that are parts of a longer name, as in `t.point['x']`.
    parts: HashSet<*const Expr>,
}

impl Visitor for BareNames {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::CompoundFieldAccess { root, access_chain } => {
                let steps = access_chain.iter().filter_map(|step| match step {
                    AccessExpr::Dot(part) => Some(part),
                    AccessExpr::Subscript(_) => None,
                });
                let table = matches!(access_chain.first(), Some(AccessExpr::Dot(_)))
                    .then_some(root.as_ref());
                self.parts.extend(steps.chain(table).map(std::ptr::from_ref));
            }
            _ if self.parts.contains(&std::ptr::from_ref(expr)) => {}
            Expr::Identifier(name) if self.depth == 0 => self.names.push(plain(name)),
            other => self.depth += usize::from(matches!(other, Expr::Lambda(_))),
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        self.depth -= usize::from(matches!(expr, Expr::Lambda(_)));
        ControlFlow::Continue(())
    }
}

#[derive(Debug)]
pub(super) struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let names = expr.left.as_literal().filter(|_| is_ours(&expr.op));
        let Some(names) = names.and_then(|names| names.try_as_str()?) else {
            return Ok(PlannerResult::Original(expr));
        };
        for name in names.split(SEPARATOR) {
            let mut columns = schema.columns_with_unqualified_name(name);
            if columns.is_empty() {
                columns = schema.columns();
                columns.retain(|column| column.name.to_lowercase() == name);
            }
            if columns.len() > 1 {
                let choices = columns.iter().join(" or ");
                return plan_err!("the name {name} is ambiguous in a subquery; write {choices}");
            }
        }
        Ok(PlannerResult::Planned(expr.right))
    }
}
