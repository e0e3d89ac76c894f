//! Turns each join into one that drops no row: a left outer join, or a mark join.

use std::sync::Arc;

use datafusion::common::{JoinConstraint, JoinType, NullEquality, Result, ScalarValue, plan_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, Join, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, ident,
    lit, when,
};

use super::joined_key::JoinedKey;
use super::label::Label;
use super::links::{implied_keys, is_within, key_sides, visible_ranges};
use super::subquery::{columns_read, needs_join};
use super::{Check, Clause, Origin, Pairing, Rewriter, Scope};
use crate::functions::enrich::check::unlabelled;
use crate::functions::enrich::try_eval::{can_fail, error_of, try_eval, value_of};
use crate::planner::table_function::all_columns;

/// A join's terms, none of which can fail.
struct Condition {
    terms: Vec<Expr>,
    /// Attempts at terms that can fail and need a row of the joined table.
    attempts: Vec<Expr>,
    origin: Origin,
}

impl Rewriter {
    /// `from_where` has the terms of WHERE that belong to `join`. Gives the join's columns.
    pub(super) fn follow_join(
        &mut self,
        join: &Join,
        from_where: &[&Expr],
        left: Scope,
    ) -> Result<Vec<Expr>> {
        if let Some(scope) = self.follow_lateral(join, from_where, &left)? {
            return Ok(scope.exprs);
        }
        let (terms, labels) = written_terms(join, from_where)?;
        let label = Label::given(labels).unwrap_or_else(|| Label::of_join(join));
        let mut clause = Clause::new(terms.clone(), &join.left, &left);
        clause.join = Some((join.join_type, Arc::clone(&join.right)));
        let (table, terms) = self.with_own_subqueries(&join.right, terms)?;
        let matched = self.fresh_name("__fu_matched");
        let (table, mut right) = self.joined_table(&table, &matched)?;
        let both = left.join(&right)?;
        let terms =
            terms.into_iter().map(|term| self.flat_test(term, &both)).collect::<Result<_>>()?;

        if !matches!(join.join_type, JoinType::Inner | JoinType::Left) {
            let found = self.mark(table, terms)?;
            let origin = self.origin_of([&found]);
            match join.join_type {
                JoinType::LeftSemi => self.checks.push(Check { label, test: found, origin }),
                JoinType::LeftAnti => self.checks.push(Check { label, test: !found, origin }),
                _ => return Ok(left.exprs.into_iter().chain([found]).collect()),
            }
            self.note_check(clause);
            return Ok(left.exprs);
        }
        let is_inner = join.join_type == JoinType::Inner;
        let columns = table.schema().columns();
        let (test, mut origin, pairing) = self.outer_join(table, terms, &matched, is_inner)?;
        clause.pairing = Some(pairing);
        if is_inner {
            self.checks.push(Check { label, test, origin: origin.clone() });
            self.note_check(clause);
            origin.joins.push(ident(&matched).is_not_null());
        } else {
            self.clauses.push(clause);
        }
        origin.is_joined = true;
        self.origins.extend(columns.into_iter().map(|column| (column.name, origin.clone())));
        for item in right.exprs.iter_mut().filter(|item| item.try_as_col().is_none()) {
            *item = when(ident(&matched).is_not_null(), item.clone()).end()?;
        }
        let both = left.join(&right)?;
        if is_inner && join.join_constraint == JoinConstraint::Using {
            join.on.iter().try_for_each(|(own, joined)| self.share_key(own, joined, &both))?;
        }
        Ok(both.exprs)
    }

    /// Moves terms that ask a subquery about rows of `table` into `table`.
    fn with_own_subqueries(
        &self,
        table: &LogicalPlan,
        terms: Vec<Expr>,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let (mut table, mut rest) = (table.clone(), Vec::new());
        for term in terms {
            let columns = columns_read(&term)?;
            let own = columns.iter().filter(|column| table.schema().has_column(column)).count();
            if own == 0 || !needs_join(&term) {
                rest.push(term);
            } else if own == columns.len() {
                table = LogicalPlan::Filter(Filter::try_new(term, Arc::new(table))?);
            } else {
                return plan_err!(
                    "{}: a term of ON with a subquery may read one side of its join, got one that \
                     reads both; move it to WHERE",
                    self.function
                );
            }
        }
        Ok((table, rest))
    }

    /// Gives the test of whether a row was found, what that rests on, and how rows are paired.
    fn outer_join(
        &mut self,
        table: LogicalPlan,
        terms: Vec<Expr>,
        matched: &str,
        is_inner: bool,
    ) -> Result<(Expr, Origin, Pairing)> {
        let Condition { mut terms, attempts, mut origin } =
            self.condition(&table, terms, is_inner)?;
        let pairing = Pairing {
            left: self.plan.clone(),
            right: table.clone(),
            terms: terms.iter().cloned().chain(attempts.iter().cloned().map(value_of)).collect(),
            found: ident(matched).is_not_null(),
        };
        // A pair on which a term fails is joined, so that later checks can still drop it.
        let holds_or_fails = |a: &Expr| value_of(a.clone()).or(error_of(a.clone()).is_not_null());
        terms.extend(attempts.iter().map(holds_or_fails));
        self.join(table, JoinType::Left, terms)?;
        self.fans_out = true;
        let mut test = ident(matched).is_not_null();
        for attempt in attempts {
            let name = self.fresh_name("error");
            let error = when(ident(matched).is_not_null(), error_of(attempt)).end()?;
            self.add_column(error.alias(&name))?;
            test = test.and(ident(&name).is_null());
            origin.errors.push(ident(&name));
            self.errors.push(ident(name));
        }
        Ok((test, origin, pairing))
    }

    /// Gives a column that says whether `table` has a row on which all `terms` hold.
    pub(super) fn mark(&mut self, table: LogicalPlan, terms: Vec<Expr>) -> Result<Expr> {
        let Condition { terms, attempts, mut origin } = self.condition(&table, terms, false)?;
        let all_hold = terms.iter().cloned().chain(attempts.iter().cloned().map(value_of));
        let found = self.mark_join(table.clone(), all_hold.collect())?;
        if !attempts.is_empty() {
            // A mark join tells nothing of the pair, so failures take a join of their own.
            let fails = attempts.iter().map(|a| error_of(a.clone()).is_not_null()).reduce(Expr::or);
            let none_is_false = attempts.into_iter().map(|a| value_of(a).is_not_false());
            let terms = terms.into_iter().chain(none_is_false).chain(fails).collect();
            let failed = ident(self.mark_join(table, terms)?).and(!ident(&found));
            let message = "a condition of a subquery or semi join fails on it; run the query alone";
            let error = when(failed, lit(ScalarValue::new_utf8view(message))).end()?;
            origin.errors.push(error.clone());
            self.errors.push(error);
        }
        self.origins.insert(found.clone(), origin);
        Ok(ident(found))
    }

    fn mark_join(&mut self, table: LogicalPlan, terms: Vec<Expr>) -> Result<String> {
        let mut table = LogicalPlanBuilder::new(table);
        let reads_left = |term: &Expr| !is_within(term, table.schema());
        let (terms, own): (Vec<_>, Vec<_>) = terms.into_iter().partition(reads_left);
        if let Some(own) = conjunction(own) {
            table = table.filter(own)?;
        }
        if terms.is_empty() {
            table = table.limit(0, Some(1))?;
        }
        self.join(table.build()?, JoinType::LeftMark, terms)?;
        let (name, mut columns) = (self.fresh_name("found"), all_columns(&self.plan));
        let mark = columns.pop().map(|mark| mark.alias(&name));
        let joined = LogicalPlanBuilder::new(std::mem::take(&mut self.plan));
        self.plan = joined.project(columns.into_iter().chain(mark))?.build()?;
        Ok(name)
    }

    fn join(&mut self, table: LogicalPlan, kind: JoinType, terms: Vec<Expr>) -> Result<()> {
        let left = Arc::new(std::mem::take(&mut self.plan));
        self.plan = LogicalPlan::Join(join_of(left, Arc::new(table), kind, conjunction(terms))?);
        Ok(())
    }

    fn condition(
        &mut self,
        table: &LogicalPlan,
        mut written: Vec<Expr>,
        is_inner: bool,
    ) -> Result<Condition> {
        let (left, right) = (self.plan.schema(), table.schema());
        let others = written.iter().filter(|term| key_sides(term, left, right).is_none());
        let implied: Vec<_> = others.flat_map(|term| implied_keys(term, left, right)).collect();
        written.extend(implied);
        self.row_tests.extend(written.iter().filter(|_| is_inner).cloned());
        let (mut terms, mut attempts) = (Vec::new(), Vec::new());
        for term in written.iter().cloned() {
            let (left, right) = (Arc::clone(self.plan.schema()), table.schema());
            if let Some((own, operator, joined)) = key_sides(&term, &left, right) {
                let joined = match can_fail(joined, right) {
                    true => {
                        let (table, terms) = (Arc::clone(right), written.clone());
                        let key = JoinedKey { key: joined.clone(), table, terms, is_inner };
                        let lenient = key.lenient();
                        self.joined_keys.push(key);
                        lenient
                    }
                    false => joined.clone(),
                };
                terms.push(binary_expr(self.guarded(own.clone())?, operator, joined));
            } else if is_within(&term, &left) {
                terms.push(self.guarded(term)?);
            } else if can_fail(&term, &left.join(right)?) {
                attempts.push(term);
            } else {
                terms.push(term);
            }
        }
        terms.extend(visible_ranges(&attempts, self.plan.schema(), table.schema())?);
        let attempts: Vec<_> = attempts.into_iter().map(try_eval).collect();
        let origin = self.origin_of(terms.iter().chain(&attempts));
        // A join that is skipped finds nothing. Where a NULL key sees to that, no test is needed.
        let keys = terms.iter().filter_map(|term| match term {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, .. }) => left.try_as_col(),
            _ => None,
        });
        let keys = keys.filter_map(|key| self.origins.get(&key.name)).filter(|key| key.is_joined);
        let implied: Vec<_> = keys.flat_map(|key| key.joins.clone()).collect();
        terms.extend(origin.joins.iter().filter(|join| !implied.contains(join)).cloned());
        Ok(Condition { terms, attempts, origin })
    }
}

/// All that `join` is on, and the labels that the user gave to it.
pub(super) fn written_terms(join: &Join, more: &[&Expr]) -> Result<(Vec<Expr>, Vec<String>)> {
    let equals = match join.null_equality {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    };
    let keys = join.on.iter().map(|(left, right)| binary_expr(left.clone(), equals, right.clone()));
    let all = keys.chain(join.filter.clone()).chain(more.iter().copied().cloned());
    let Some(all) = conjunction(all) else { return Ok(Default::default()) };
    let (all, labels) = unlabelled(all)?;
    Ok((split_conjunction_owned(all), labels))
}

pub(super) fn join_of(
    left: Arc<LogicalPlan>,
    right: Arc<LogicalPlan>,
    kind: JoinType,
    filter: Option<Expr>,
) -> Result<Join> {
    let (constraint, nulls) = (JoinConstraint::On, NullEquality::NullEqualsNothing);
    Join::try_new(left, right, vec![], filter, kind, constraint, nulls, false)
}
