//! The bare name of a `USING` column is ambiguous in `WHERE` and `ON`, and an alias hides it in `HAVING`.
//! Anywhere in a subquery, it is taken for the outer query's column of that name.
//!
//! So there it gets the table name of the merged column. Its join is marked `GLOBAL`, which means
//! nothing to DataFusion, and makes `using` give the column that table name.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, Select, SetExpr, TableFactor, TableWithJoins, VisitMut, VisitorMut,
};

use super::using::{MERGED, by_name};
use super::walk::{Syntax, aliases, factors, plain};
use crate::planner::syntax::walk_mut;

pub(super) const IN_SELECT: Syntax = Syntax::Select(|select| {
    let hidden =
        aliases(select, |expr| !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)));
    for table in &mut select.from {
        qualify(table, &mut |names| {
            names.in_clause(&mut select.selection);
            names.keys.iter_mut().for_each(|keys| keys.retain(|key| hidden.contains(key)));
            names.in_clause(&mut select.having);
        });
        for factor in factors(table) {
            if let TableFactor::Derived { lateral: true, subquery, .. } = factor {
                in_subquery(subquery)?;
            }
        }
    }
    Ok(())
});

pub(super) const IN_EXPR: Syntax = Syntax::Expr(|expr| match expr {
    Expr::Subquery(subquery)
    | Expr::InSubquery { subquery, .. }
    | Expr::Exists { subquery, .. } => in_subquery(subquery),
    _ => Ok(()),
});

/// `clauses` passes the names of each join over what follows the `FROM`.
fn qualify(table: &mut TableWithJoins, clauses: &mut dyn FnMut(&mut Names)) {
    for position in (0..table.joins.len()).rev() {
        let (before, later) = table.joins.split_at_mut(position + 1);
        let Some((_, keys)) = by_name(&before[position]) else { continue };
        let keys =
            keys.map(|keys| keys.iter().filter_map(|key| key.0[0].as_ident()).map(plain).collect());
        let mut names = Names { keys, depth: 0, is_found: false };
        later.iter_mut().for_each(|join| names.in_clause(&mut join.join_operator));
        clauses(&mut names);
        before[position].global |= names.is_found && names.keys.is_some();
    }
    for factor in factors(table) {
        if let TableFactor::NestedJoin { table_with_joins, alias: None } = factor {
            qualify(table_with_joins, clauses);
        }
    }
}

struct Names {
    /// `None` for a natural join, whose are not known yet.
    keys: Option<Vec<String>>,
    /// Of subqueries, which have columns of their own.
    depth: usize,
    is_found: bool,
}

impl Names {
    fn in_clause(&mut self, clause: &mut impl VisitMut) {
        let ControlFlow::Continue(()) = walk_mut(clause, self);
    }
}

impl VisitorMut for Names {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match (&*expr, &self.keys) {
            (Expr::Identifier(_), None) if self.depth == 0 => self.is_found = true,
            (Expr::Identifier(name), Some(keys))
                if self.depth == 0 && keys.contains(&plain(name)) =>
            {
                *expr =
                    Expr::CompoundIdentifier(vec![Ident::with_quote('"', MERGED), name.clone()]);
                self.is_found = true;
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn in_subquery(subquery: &mut Query) -> Result<()> {
    walk_mut(subquery, &mut EveryClause).break_value().map_or(Ok(()), Err)
}

struct EveryClause;

impl VisitorMut for EveryClause {
    type Break = DataFusionError;

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<DataFusionError> {
        in_every_clause(select).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    /// In `ORDER BY`, an alias hides a column.
    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        let SetExpr::Select(select) = query.body.as_mut() else { return ControlFlow::Continue(()) };
        let aliases = aliases(select, |_| true);
        for table in &mut select.from {
            qualify(table, &mut |names| {
                names.keys.iter_mut().for_each(|keys| keys.retain(|key| !aliases.contains(key)));
                names.in_clause(&mut query.order_by);
            });
        }
        ControlFlow::Continue(())
    }
}

fn in_every_clause(select: &mut Select) -> Result<()> {
    let mut is_open = false;
    for table in &mut select.from {
        qualify(table, &mut |names| {
            names.in_clause(&mut select.distinct);
            names.in_clause(&mut select.projection);
            names.in_clause(&mut select.selection);
            names.in_clause(&mut select.group_by);
            names.in_clause(&mut select.having);
            names.in_clause(&mut select.qualify);
            is_open |= names.is_found && names.keys.is_none();
        });
    }
    super::ambiguous_names::check_in(select);
    match is_open {
        true => plan_err!(
            "a subquery with a NATURAL JOIN cannot name a column without its table; write JOIN ... USING (...)"
        ),
        false => Ok(()),
    }
}
