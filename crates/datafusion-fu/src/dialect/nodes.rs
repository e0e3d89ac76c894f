//! Builds and reads nodes of the syntax tree.

use std::ops::ControlFlow;

use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, Query, Select, SetExpr, TableFactor, Value, VisitMut,
};

use crate::corrections::walk::{plain, template};
use crate::planner::syntax::visit_expressions_mut;

pub(super) fn call(name: impl Into<Ident>, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    Expr::Function(Function {
        name: vec![name.into()].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.into_iter().map(unnamed).collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn unnamed(argument: Expr) -> FunctionArg {
    FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))
}

/// As the planner looks it up.
pub(super) fn name_of(function: &Function) -> Option<String> {
    let [name] = &function.name.0[..] else { return None };
    name.as_ident().map(plain)
}

pub(super) fn text(value: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

pub(super) fn quoted(name: impl Into<String>) -> Ident {
    Ident::with_quote('"', name)
}

pub(super) fn nested(expr: Expr) -> Expr {
    Expr::Nested(Box::new(expr))
}

pub(super) fn unnested(expr: &Expr) -> &Expr {
    match expr {
        Expr::Nested(inner) => unnested(inner),
        other => other,
    }
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(nested(left)), op, right: Box::new(nested(right)) }
}

/// The items of a tuple, or else `expr` alone.
pub(super) fn items(expr: &Expr) -> &[Expr] {
    match unnested(expr) {
        Expr::Tuple(values) | Expr::Struct { values, .. } => values,
        other => std::slice::from_ref(other),
    }
}

/// Shows `change` each expression in `node`, inner ones first.
pub(super) fn change_parts(node: &mut impl VisitMut, mut change: impl FnMut(&mut Expr)) {
    let _: ControlFlow<()> = visit_expressions_mut(node, |part| {
        change(part);
        ControlFlow::Continue(())
    });
}

/// Puts what `value` gives in the place of each bare name in a template.
pub(super) fn fill(template: &mut impl VisitMut, mut value: impl FnMut(&str) -> Option<Expr>) {
    change_parts(template, |part| {
        if let Expr::Identifier(name) = part
            && let Some(value) = value(&name.value)
        {
            *part = value;
        }
    });
}

/// `SELECT * FROM table`, once `change` has been made to it.
pub(super) fn select_from(table: TableFactor, change: impl FnOnce(&mut Select)) -> Result<Query> {
    let mut query = *template("SELECT * FROM t")?.parse_query()?;
    if let SetExpr::Select(select) = query.body.as_mut() {
        select.from[0].relation = table;
        change(select);
    }
    Ok(query)
}

pub(super) fn derived(query: Query) -> TableFactor {
    TableFactor::Derived { lateral: false, subquery: Box::new(query), alias: None, sample: None }
}

/// The `SELECT` that gives a query its columns.
pub(super) fn first_select(body: &SetExpr) -> Option<&Select> {
    match body {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(query) => first_select(&query.body),
        SetExpr::SetOperation { left, .. } => first_select(left),
        _ => None,
    }
}

/// Whether `expr` calls an aggregate or a window function.
pub(super) fn is_over_rows(expr: &Expr, state: &SessionState) -> bool {
    let is_aggregate = |name: String| state.aggregate_functions().contains_key(&name);
    matches!(expr, Expr::Function(own) if own.over.is_some() || name_of(own).is_some_and(is_aggregate))
}
