//! Syntax that parses, but that DataFusion does not plan.

mod casts;
mod distinct_on;
mod lambdas;
mod limits;
mod names;
mod order_by_all;
mod pivot;
mod rows;
mod unnest;
mod unpivot;

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::RelationPlanner;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr, Query, Select, VisitorMut};
pub(super) use names::name_columns;
pub(super) use pivot::GROUP_BY;
pub(super) use rows::tuples_as_structs;

use super::{aliases, functions};
use crate::corrections::walk::{flow, visit};

pub(super) fn planners() -> [Arc<dyn RelationPlanner>; 4] {
    [
        Arc::new(order_by_all::Planner),
        Arc::new(pivot::Planner),
        Arc::new(unnest::Planner),
        Arc::new(unpivot::Planner),
    ]
}

pub(super) fn rewrite(state: &SessionState, statement: &mut Statement) -> Result<()> {
    visit(statement, &mut Rewriter(state))
}

/// Inner parts come first.
struct Rewriter<'a>(&'a SessionState);

impl VisitorMut for Rewriter<'_> {
    type Break = DataFusionError;

    /// Every table and view ends with its session.
    fn pre_visit_statement(&mut self, own: &mut ast::Statement) -> ControlFlow<DataFusionError> {
        match own {
            ast::Statement::CreateTable(table) => table.temporary = false,
            ast::Statement::CreateView(view) => view.temporary = false,
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        flow(functions::operators_as_calls(expr))?;
        lambdas::fields_of_variables(expr);
        flow(aliases::expand(expr, self.0))?;
        flow(rows::in_subquery(expr, self.0))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<DataFusionError> {
        flow(rows::in_subquery_as_filter(select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<DataFusionError> {
        unnest::nest(select);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        casts::tell_apart(query, self.0);
        flow(limits::fetch_as_limit(query))?;
        flow(order_by_all::rewrite(query))?;
        flow(distinct_on::in_any_order(query))
    }
}
