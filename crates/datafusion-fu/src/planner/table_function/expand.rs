//! Makes table arguments visible to DataFusion's own name resolution.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName, SetExpr,
    TableFactor, VisitorMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::TableFunction;
use super::tables::as_relation;
use crate::planner::syntax::walk_statement;

pub(crate) fn expand_table_arguments(
    functions: &'static [TableFunction],
    statement: &mut Statement,
) {
    visit_queries(statement, &mut Expander(functions));
}

/// Has `visitor` change the SQL in `statement`, whichever kind of statement holds it.
pub(crate) fn visit_queries(
    statement: &mut Statement,
    visitor: &mut impl VisitorMut<Break = Infallible>,
) {
    let ControlFlow::Continue(()) = walk_statement(statement, visitor);
}

struct Expander(&'static [TableFunction]);

impl VisitorMut for Expander {
    type Break = Infallible;

    fn post_visit_table_factor(&mut self, relation: &mut TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, args: Some(call), .. } = relation {
            expand_call(self.0, name, &mut call.args);
        }
        ControlFlow::Continue(())
    }
}

fn expand_call(
    functions: &'static [TableFunction],
    name: &ObjectName,
    arguments: &mut [FunctionArg],
) {
    let Some(function) = TableFunction::named(functions, name) else { return };
    for argument in arguments.iter_mut().take(function.most_tables()) {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(table)) = argument else { return };
        if let Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) = table {
            expand_call(functions, name, &mut list.args);
        } else if let Some(named @ TableFactor::Table { .. }) = as_relation(table)
            && let Some(query) = select_all_from(named)
        {
            *table = query;
        }
    }
}

/// The name goes into the parsed template as a node, so it is never read as SQL.
fn select_all_from(relation: TableFactor) -> Option<Expr> {
    let template = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t");
    let mut query = template.and_then(|mut parser| parser.parse_query()).ok()?;
    let SetExpr::Select(select) = query.body.as_mut() else { return None };
    select.from.first_mut()?.relation = relation;
    Some(Expr::Subquery(query))
}

/// The table that `argument` only selects all of.
pub(super) fn unexpanded(argument: &Expr) -> Option<TableFactor> {
    let Expr::Subquery(query) = argument else { return None };
    let table = &query.body.as_select()?.from.first()?.relation;
    let is_name = matches!(table, TableFactor::Table { args: None, .. });
    (is_name && select_all_from(table.clone())? == *argument).then(|| table.clone())
}
