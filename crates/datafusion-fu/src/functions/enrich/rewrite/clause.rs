//! Each join and condition as it was written, for reports that say more than a label.

use std::sync::Arc;

use datafusion::common::{Column, JoinType, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::subquery::columns_read;
use super::{Rewriter, Scope};

/// A join, or one term of a filter.
#[derive(Debug)]
pub struct Clause {
    /// The term, or all those of the join, without their calls of `check`.
    pub terms: Vec<Expr>,
    /// The node that it filters, or the left side of the join.
    pub input: Arc<LogicalPlan>,
    /// The columns of `input`.
    pub scope: Scope,
    /// The innermost view, CTE or subquery that it is written in.
    pub within: Option<String>,
    /// The join's kind and its right side.
    pub join: Option<(JoinType, Arc<LogicalPlan>)>,
    /// For an inner or left join.
    pub pairing: Option<Pairing>,
    /// For anything but a left join, which drops no row.
    pub check: Option<Checked>,
}

/// A [`Clause`] as a check.
#[derive(Debug)]
pub struct Checked {
    /// Its place among the checks, from 0.
    pub index: usize,
    /// Whether its label comes from a call of `check`.
    pub is_named: bool,
    /// True for the combinations that pass it.
    pub test: Expr,
}

/// How a join makes combinations. Nothing in it fails on a row.
#[derive(Debug)]
pub struct Pairing {
    /// The combinations before it, whether or not they passed the checks so far.
    pub left: LogicalPlan,
    /// The joined table.
    pub right: LogicalPlan,
    /// What holds for a pair of their rows.
    pub terms: Vec<Expr>,
    /// True for the combinations that have a row of `right`.
    pub found: Expr,
}

impl Clause {
    pub(super) fn new(terms: Vec<Expr>, input: &Arc<LogicalPlan>, scope: &Scope) -> Self {
        let (input, scope) = (Arc::clone(input), scope.clone());
        Self { terms, input, scope, within: None, join: None, pairing: None, check: None }
    }

    /// The columns of its input that it reads, in the input's order.
    pub fn columns(&self) -> Result<Vec<Column>> {
        let read: Vec<_> = self.terms.iter().map(columns_read).flatten_ok().try_collect()?;
        let schema = &self.scope.schema;
        let places = read.iter().filter_map(|column| schema.maybe_index_of_column(column));
        Ok(places.sorted().dedup().map(|place| schema.qualified_field(place).into()).collect())
    }
}

impl Rewriter {
    /// Notes `clause`, which the last check was made from.
    pub(super) fn note_check(&mut self, clause: Clause) {
        let check = self.checks.iter().enumerate().next_back().map(|(index, check)| Checked {
            index,
            is_named: check.label.is_users,
            test: check.test.clone(),
        });
        self.clauses.push(Clause { check, ..clause });
    }

    /// Notes that the clauses so far are written in `name`, unless in a subquery of that.
    pub(super) fn leave_subquery(&mut self, name: &str) {
        for clause in self.clauses.iter_mut().rev().take_while(|clause| clause.within.is_none()) {
            clause.within = Some(name.to_owned());
        }
    }
}
