//! Calls of the pack's table functions.

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArgOperator, Ident, SetExpr, TableFactor,
    TableFunctionArgs,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_fu::reference::{self, FunctionKind};
use pyo3::prelude::*;

#[derive(Debug, IntoPyObject)]
pub struct TableFunction {
    name: &'static str,
    tables: Vec<&'static str>,
    takes_more_tables: bool,
    /// Each one's name and kind, and whether it is required.
    arguments: Vec<(&'static str, String, bool)>,
    description: &'static str,
}

/// What `generate_jobs.py` writes the Python calls from.
#[pyfunction]
pub fn table_functions() -> Vec<TableFunction> {
    let docs = || reference::functions().iter().filter(|doc| doc.kind == FunctionKind::Table);
    let describe = |own: reference::TableSignature| TableFunction {
        name: own.name,
        tables: own.tables.to_vec(),
        takes_more_tables: own.takes_more_tables,
        arguments: (own.arguments.iter())
            .map(|argument| (argument.name, format!("{:?}", argument.kind), argument.is_required))
            .collect(),
        description: docs().find(|doc| doc.name == own.name).map_or("", |doc| doc.description),
    };
    reference::table_signatures().map(describe).collect()
}

/// `SELECT * FROM name`, or with `call` for the arguments of a table function.
pub fn select_all(table: &str, call: Option<Vec<FunctionArg>>) -> Box<ast::Query> {
    let template = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t");
    let mut query = template.and_then(|mut parser| parser.parse_query()).expect("it is valid SQL");
    if let SetExpr::Select(select) = query.body.as_mut()
        && let TableFactor::Table { name, args, .. } = &mut select.from[0].relation
    {
        *name = vec![Ident::new(table)].into();
        *args = call.map(|args| TableFunctionArgs { args, settings: None });
    }
    query
}

pub fn call<'a>(
    function: &str,
    tables: impl Iterator<Item = &'a str>,
    arguments: Vec<(String, Expr)>,
) -> Statement {
    let table = |name| Expr::Identifier(Ident::with_quote('"', name));
    let tables = tables.map(|name| FunctionArg::Unnamed(FunctionArgExpr::Expr(table(name))));
    let named = arguments.into_iter().map(|(name, value)| FunctionArg::Named {
        name: Ident::new(name),
        arg: FunctionArgExpr::Expr(value),
        operator: FunctionArgOperator::RightArrow,
    });
    let query = select_all(function, Some(tables.chain(named).collect()));
    Statement::Statement(Box::new(ast::Statement::Query(query)))
}
