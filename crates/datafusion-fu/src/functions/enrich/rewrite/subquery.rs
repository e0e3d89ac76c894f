//! Rewrites the query's expressions over the funnel's columns, with a join for each subquery.
//!
//! DataFusion's rules decorrelate a subquery, over an empty stand-in for the rows that it is asked
//! about.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{
    BinaryExpr, EmptyRelation, Expr, ExprSchemable, Filter, Join, LogicalPlan, Operator,
    Projection, Subquery, binary_expr, lit, when,
};
use datafusion::optimizer::decorrelate_lateral_join::DecorrelateLateralJoin;
use datafusion::optimizer::decorrelate_predicate_subquery::DecorrelatePredicateSubquery;
use datafusion::optimizer::rewrite_set_comparison::RewriteSetComparison;
use datafusion::optimizer::scalar_subquery_to_join::ScalarSubqueryToJoin;
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use datafusion::optimizer::{OptimizerContext, OptimizerRule};

use super::driving_table::leftmost_path;
use super::join::written_terms;
use super::{Rewriter, Scope};

impl Rewriter {
    /// `expr`, which reads `scope`.
    pub(super) fn flat(&mut self, expr: Expr, scope: &Scope) -> Result<Expr> {
        self.flat_with(expr, true, scope)
    }

    fn flat_with(&mut self, expr: Expr, heeds_nulls: bool, scope: &Scope) -> Result<Expr> {
        let replace = |part: Expr| {
            let flat = match part {
                Expr::Column(column) => scope.exprs[scope.schema.index_of_column(&column)?].clone(),
                Expr::Exists(Exists { subquery, negated }) => {
                    let exists = Expr::Exists(Exists::new(subquery, false));
                    let (table, terms) = self.semi_join(exists, scope)?;
                    negated_if(negated, self.mark(table, terms)?)
                }
                Expr::InSubquery(test) => self.is_in(test, heeds_nulls, scope)?,
                Expr::ScalarSubquery(ref subquery) if subquery.outer_ref_columns.is_empty() => {
                    self.compute(part)?
                }
                Expr::ScalarSubquery(_) => {
                    self.rewritten(&ScalarSubqueryToJoin::new(), part, scope)?
                }
                Expr::SetComparison(_) => {
                    self.rewritten(&RewriteSetComparison::new(), part, scope)?
                }
                _ => return Ok(Transformed::no(part)),
            };
            Ok(Transformed::new(flat, true, TreeNodeRecursion::Jump))
        };
        expr.transform_down(replace).data()
    }

    /// As [`Rewriter::flat`], for a term of WHERE or ON.
    pub(super) fn flat_test(&mut self, mut test: Expr, scope: &Scope) -> Result<Expr> {
        if test.exists(|part| Ok(matches!(part, Expr::InSubquery(_))))? {
            let context = SimplifyContext::builder().with_schema(Arc::clone(&scope.schema)).build();
            test = ExprSimplifier::new(context).simplify(test)?;
        }
        self.flat_logic(test, true, true, scope)
    }

    /// DataFusion's NOT IN heeds NULLs only as a term of its own, once simplified. Anywhere
    /// else we may heed them only where that keeps the same rows.
    fn flat_logic(
        &mut self,
        test: Expr,
        is_positive: bool,
        is_term: bool,
        scope: &Scope,
    ) -> Result<Expr> {
        match test {
            Expr::Not(inner) => Ok(!self.flat_logic(*inner, !is_positive, is_term, scope)?),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::And | Operator::Or),
                right,
            }) => {
                let is_term = is_term && is_positive == (op == Operator::And);
                let left = self.flat_logic(*left, is_positive, is_term, scope)?;
                Ok(binary_expr(left, op, self.flat_logic(*right, is_positive, is_term, scope)?))
            }
            Expr::InSubquery(test) => {
                let heeds_nulls = is_term || is_positive != test.negated;
                self.is_in(test, heeds_nulls, scope)
            }
            other => self.flat_with(other, false, scope),
        }
    }

    fn is_in(&mut self, test: InSubquery, heeds_nulls: bool, scope: &Scope) -> Result<Expr> {
        let negated = test.negated;
        let test = Expr::InSubquery(InSubquery { negated: false, ..test });
        let (table, terms) = self.semi_join(test, scope)?;
        let [Expr::BinaryExpr(BinaryExpr { left, right: item, .. }), correlation @ ..] = &terms[..]
        else {
            return self.unsupported();
        };
        let value = self.guarded(*left.clone())?;
        let with = |term: Option<Expr>| term.into_iter().chain(correlation.to_vec()).collect();
        let found = self.mark(table.clone(), with(Some(value.clone().eq(*item.clone()))))?;
        let mut doubts = Vec::new();
        if heeds_nulls && item.nullable(table.schema())? {
            doubts.push(self.mark(table.clone(), with(Some(item.clone().is_null())))?);
        }
        if heeds_nulls && value.nullable(self.plan.schema())? {
            doubts.push(value.is_null().and(self.mark(table, with(None))?));
        }
        let answer = match doubts.into_iter().reduce(Expr::or) {
            Some(doubt) => {
                when(doubt.and(!found.clone()), lit(ScalarValue::Boolean(None))).otherwise(found)?
            }
            None => found,
        };
        Ok(negated_if(negated, answer))
    }

    /// The table that an IN or EXISTS searches, and the terms to hold. IN's equality comes first.
    fn semi_join(&mut self, test: Expr, scope: &Scope) -> Result<(LogicalPlan, Vec<Expr>)> {
        let filter = LogicalPlan::Filter(Filter::try_new(test, stand_in(scope))?);
        let rule = DecorrelatePredicateSubquery::new();
        let LogicalPlan::Join(join) = rule.rewrite(filter, &OptimizerContext::new())?.data else {
            return self.unsupported();
        };
        let (table, right) = self.renamed(&join.right, None)?;
        let both = scope.join(&right)?;
        let terms = written_terms(&join, &[])?.0.into_iter().map(|term| self.flat(term, &both));
        Ok((table, terms.collect::<Result<_>>()?))
    }

    fn rewritten(&mut self, rule: &dyn OptimizerRule, expr: Expr, scope: &Scope) -> Result<Expr> {
        let select = Projection::try_new(vec![expr.alias("value")], stand_in(scope))?;
        let written = self.clauses.len();
        let mut scope = self.follow_rewrite(rule, LogicalPlan::Projection(select), scope)?;
        // Its left joins are not the user's.
        self.clauses.truncate(written);
        Ok(scope.exprs.remove(0))
    }

    /// Follows `join` if its table reads columns to its left.
    pub(super) fn follow_lateral(
        &mut self,
        join: &Join,
        from_where: &[&Expr],
        left: &Scope,
    ) -> Result<Option<Scope>> {
        if !is_lateral(join) {
            return Ok(None);
        }
        let filter =
            join.filter.iter().chain(from_where.iter().copied()).cloned().reduce(Expr::and);
        let lateral = LogicalPlan::Join(Join { left: stand_in(left), filter, ..join.clone() });
        self.follow_rewrite(&DecorrelateLateralJoin::new(), lateral, left).map(Some)
    }

    fn follow_rewrite(
        &mut self,
        rule: &dyn OptimizerRule,
        node: LogicalPlan,
        scope: &Scope,
    ) -> Result<Scope> {
        let rewritten = rule.rewrite(node.clone(), &OptimizerContext::new())?.data;
        if rewritten == node {
            return self.unsupported();
        }
        let mut nodes: Vec<_> = leftmost_path(&rewritten).collect();
        nodes.pop();
        nodes.reverse();
        self.follow(&nodes, scope.clone())
    }

    fn unsupported<T>(&self) -> Result<T> {
        plan_err!(
            "{}: a correlated subquery must be one that DataFusion can turn into a join, got one \
             that it cannot; write it as a join",
            self.function
        )
    }
}

pub(super) fn is_lateral(join: &Join) -> bool {
    leftmost_path(&join.right).take(2).any(|node| matches!(node, LogicalPlan::Subquery(_)))
}

fn negated_if(negated: bool, test: Expr) -> Expr {
    if negated { !test } else { test }
}

fn stand_in(scope: &Scope) -> Arc<LogicalPlan> {
    let schema = Arc::clone(&scope.schema);
    Arc::new(LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema }))
}

/// The subquery that `expr` itself asks.
pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::Exists(exists) => Some(&exists.subquery),
        Expr::InSubquery(test) => Some(&test.subquery),
        Expr::SetComparison(test) => Some(&test.subquery),
        Expr::ScalarSubquery(subquery) => Some(subquery),
        _ => None,
    }
}

/// Whether `expr` has a subquery whose answer differs from row to row.
pub(super) fn needs_join(expr: &Expr) -> bool {
    let is_such = |part: &Expr| match part {
        Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
        _ => subquery_of(part).is_some(),
    };
    expr.exists(|part| Ok(is_such(part))).unwrap_or(true)
}

/// The columns that `expr` reads, itself or from within its subqueries.
pub(super) fn columns_read(expr: &Expr) -> Result<Vec<Column>> {
    let mut columns: Vec<_> = expr.column_refs().into_iter().cloned().collect();
    expr.apply(|part| {
        for outer in subquery_of(part).iter().flat_map(|subquery| &subquery.outer_ref_columns) {
            if let Expr::OuterReferenceColumn(_, column) = outer {
                columns.push(column.clone());
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(columns)
}
