//! Gives each comma join its terms of WHERE, and orders the tables so that none is crossed in vain.

use std::sync::Arc;

use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan};
use itertools::Itertools;

use super::join::join_of;
use super::links::{Limit, implied_keys, key_sides, limits};
use super::subquery::is_lateral;
use super::{Rewriter, Scope};
use crate::functions::enrich::check::unlabelled;
use crate::planner::table_function::reads_other_rows;

/// A term of WHERE, and the same without its labels.
type Term<'a> = (&'a Expr, Expr);

/// What WHERE says about one join.
#[derive(Default)]
struct Link<'a> {
    /// The terms that become part of the join.
    taken: Vec<&'a Expr>,
    /// Equalities within terms that remain checks of their own.
    implied: Vec<Expr>,
    has_key: bool,
}

/// The comma joins that `nodes` start with.
pub(super) fn leading_commas<'a>(nodes: &[&'a LogicalPlan]) -> Vec<&'a Join> {
    let comma = |node: &&'a LogicalPlan| match node {
        LogicalPlan::Join(join @ Join { join_type: JoinType::Inner, filter: None, .. }) => {
            join.on.is_empty().then_some(join)
        }
        _ => None,
    };
    nodes.iter().map_while(comma).collect()
}

impl Rewriter {
    /// Gives the columns of the last of `commas`, and adds the terms that they take to `taken`.
    pub(super) fn follow_commas<'a>(
        &mut self,
        commas: &[&Join],
        above: &[&'a LogicalPlan],
        mut scope: Scope,
        taken: &mut Vec<&'a Expr>,
    ) -> Result<Vec<Expr>> {
        let (terms, first_width) = (terms_of_where(above)?, scope.exprs.len());
        let mut left = Arc::clone(&commas[0].left);
        let mut waiting = commas.iter().copied().enumerate().collect_vec();
        let mut columns = vec![0..0; commas.len()];
        while !waiting.is_empty() {
            let mut choices = Vec::new();
            for (place, (_, comma)) in waiting.iter().enumerate() {
                // A lateral table may read any that is written before it.
                if place == 0 || !is_lateral(comma) {
                    let right = Arc::clone(&comma.right);
                    let join = join_of(Arc::clone(&left), right, JoinType::Inner, None)?;
                    choices.push((place, Link::of(&join, &terms), join));
                }
            }
            let rank = |link: &Link| (!link.has_key, !link.has_key && link.taken.is_empty());
            let best = choices.iter().position_min_by_key(|(_, link, _)| rank(link));
            let (place, link, join) = choices.swap_remove(best.unwrap_or(0));

            let on = link.taken.iter().copied().chain(&link.implied).collect_vec();
            let start = scope.exprs.len();
            let exprs = self.follow_join(&join, &on, scope)?;
            columns[waiting.remove(place).0] = start..exprs.len();
            taken.extend(link.taken);
            scope = Scope { schema: Arc::clone(&join.schema), exprs };
            left = Arc::new(LogicalPlan::Join(join));
        }
        let as_written = (0..first_width).chain(columns.into_iter().flatten());
        Ok(as_written.map(|column| scope.exprs[column].clone()).collect())
    }
}

fn terms_of_where<'a>(above: &[&'a LogicalPlan]) -> Result<Vec<Term<'a>>> {
    let next = above.iter().find(|node| !matches!(node, LogicalPlan::Join(_)));
    let Some(LogicalPlan::Filter(filter)) = next else { return Ok(vec![]) };
    let terms = split_conjunction(&filter.predicate).into_iter();
    terms.map(|term| Ok((term, unlabelled(term.clone())?.0))).collect()
}

impl<'a> Link<'a> {
    fn of(join: &Join, terms: &[Term<'a>]) -> Self {
        let (left, right) = (join.left.schema(), join.right.schema());
        let reads_only_join = |test: &Expr| {
            !reads_other_rows(test)
                && test.column_refs().iter().all(|column| join.schema.has_column(column))
        };
        let mut link = Self::default();
        for (term, test) in terms {
            let is_key = |part: &&Expr| key_sides(part, left, right).is_some();
            if split_conjunction(test).iter().any(is_key) && reads_only_join(test) {
                link.taken.push(term);
            } else {
                link.implied.extend(implied_keys(test, left, right));
            }
        }
        link.has_key = !(link.taken.is_empty() && link.implied.is_empty());
        if !link.has_key {
            let own = terms.iter().filter(|(_, test)| reads_only_join(test));
            let own = own.map(|(term, test)| (*term, limits(test, left, right))).collect_vec();
            let all = own.iter().flat_map(|(_, limits)| limits).collect_vec();
            let is_of_range = |limit: &Limit| all.iter().any(|other| limit.is_opposite(other));
            let ranges = own.iter().filter(|(_, limits)| limits.iter().any(is_of_range));
            link.taken = ranges.map(|(term, _)| *term).collect();
        }
        link
    }
}
