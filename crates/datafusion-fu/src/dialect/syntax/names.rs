//! A column with no alias is named as it is written, and a repeated name gets a number.
//!
//! DataFusion would spell out the plan, with the path of the file before each column.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, JoinConstraint, JoinOperator,
    ObjectName, ObjectNamePart, Select, SelectItem, SelectItemQualifiedWildcardKind, TableFactor,
    VisitorMut,
};

use crate::corrections::walk::{factors, plain, taken, visit};
use crate::dialect::nodes::{call, change_parts, name_of, quoted, text, unnested};

pub(in crate::dialect) fn name_columns(statement: &mut Statement) -> Result<()> {
    let mut tables = Tables::default();
    visit(statement, &mut tables)?;
    visit(statement, &mut Namer { tables: tables.0 })
}

fn last(name: &ObjectName) -> Option<String> {
    name.0.last()?.as_ident().map(plain)
}

/// The names by which a statement's tables go.
#[derive(Default)]
struct Tables(HashSet<String>);

impl VisitorMut for Tables {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<DataFusionError> {
        use TableFactor::*;
        if let Table { name, .. } | Function { name, .. } = table {
            self.0.extend(last(name));
        }
        if let Table { alias: Some(alias), .. }
        | Derived { alias: Some(alias), .. }
        | Function { alias: Some(alias), .. }
        | NestedJoin { alias: Some(alias), .. }
        | Pivot { alias: Some(alias), .. }
        | Unpivot { alias: Some(alias), .. } = table
        {
            self.0.insert(plain(&alias.name));
        }
        // With no names for its columns, `i.price` is a field of the item `i`.
        if let UNNEST { alias: Some(alias), .. } = table
            && !alias.columns.is_empty()
        {
            self.0.insert(plain(&alias.name));
        }
        ControlFlow::Continue(())
    }
}

/// `expr` as it is written, with the names of its functions in lower case.
pub(super) fn written(expr: &Expr) -> String {
    let mut expr = unnested(expr).clone();
    change_parts(&mut expr, |part| {
        if let Expr::Function(call) = part
            && let Some(name) = name_of(call)
        {
            call.name.0 = vec![ObjectNamePart::Identifier(Ident::new(name))];
        }
    });
    expr.to_string()
}

struct Namer {
    tables: HashSet<String>,
}

/// A column's table, if that is written, and its name.
type Name = (Option<String>, String);

impl Namer {
    fn column(&self, expr: &Expr) -> Option<Name> {
        match unnested(expr) {
            Expr::Identifier(name) => Some((None, plain(name))),
            Expr::CompoundIdentifier(parts) => match &parts[..] {
                [.., table, name] if self.tables.contains(&plain(table)) => {
                    Some((Some(plain(table)), plain(name)))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn name(&self, select: &mut Select) {
        let stars = stars(select);
        let mut seen = Seen::default();
        for item in &mut select.projection {
            let (expr, name, is_column) = match item {
                SelectItem::UnnamedExpr(expr) => match self.column(expr) {
                    Some(name) => (expr, name, true),
                    None => {
                        let name = (None, written(expr));
                        (expr, name, false)
                    }
                },
                SelectItem::ExprWithAlias { expr, alias } => (expr, (None, plain(alias)), false),
                _ => continue,
            };
            let is_in_star =
                is_column && stars.iter().any(|star| star.is_none() || *star == name.0);
            let (expr, alias) = match seen.add(name.clone(), is_in_star) {
                Some(numbered) => (taken(expr), numbered),
                None if is_column => continue,
                None => match item {
                    SelectItem::UnnamedExpr(expr) => (expr.clone(), name.1),
                    _ => continue,
                },
            };
            *item = SelectItem::ExprWithAlias { expr, alias: quoted(alias) };
        }
        let is_path = |table: &mut TableFactor| match table {
            TableFactor::Table { name, alias: None, .. } => name.to_string().starts_with('\''),
            _ => false,
        };
        if select.from.iter_mut().flat_map(factors).any(is_path) {
            select.projection.iter_mut().for_each(name_unnested);
        }
    }
}

/// The columns of `unnest(s)` are named after `s`, whatever its alias is, if that is a struct.
fn name_unnested(item: &mut SelectItem) {
    if let SelectItem::ExprWithAlias { expr: Expr::Function(own), .. } = item
        && name_of(own).is_some_and(|name| name == "unnest")
        && let FunctionArguments::List(list) = &mut own.args
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(value))] = &mut list.args[..]
    {
        let name = text(written(value));
        *value = call("fu_named", [taken(value), name]);
    }
}

#[derive(Default)]
struct Seen {
    names: HashSet<Name>,
    bare: HashSet<String>,
}

impl Seen {
    /// Gives another name if this one is taken. Two tables may each give a column of one name.
    fn add(&mut self, (table, name): Name, is_taken: bool) -> Option<String> {
        let is_taken = is_taken
            || self.names.contains(&(None, name.clone()))
            || self.names.contains(&(table.clone(), name.clone()))
            || (table.is_none() && self.bare.contains(&name));
        let mut numbered = (1..).map(|number| format!("{name}_{number}"));
        let other = is_taken.then(|| numbered.find(|own| !self.bare.contains(own))).flatten();
        let own = other.clone().map_or((table, name), |other| (None, other));
        self.bare.insert(own.1.clone());
        self.names.insert(own);
        other
    }
}

/// The table of each `*` that surely gives all of its columns, or `None` for all tables.
fn stars(select: &Select) -> Vec<Option<String>> {
    let is_on = |join: &JoinOperator| {
        use JoinOperator::*;
        matches!(join, CrossJoin(_))
            || matches!(join, Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on)
                | RightOuter(on) | FullOuter(on) if matches!(on, JoinConstraint::On(_)))
    };
    let mut joins = select.from.iter().flat_map(|table| &table.joins);
    let is_whole = joins.all(|join| is_on(&join.join_operator)) && !select.from.is_empty();
    let is_lone = matches!(&select.from[..], [only] if only.joins.is_empty());
    let star = |item: &SelectItem| {
        let (table, options) = match item {
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                options,
            ) => (last(name).filter(|_| !is_lone), options),
            _ => return None,
        };
        (is_whole && options.to_string().is_empty()).then_some(table)
    };
    select.projection.iter().filter_map(star).collect()
}

impl VisitorMut for Namer {
    type Break = DataFusionError;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<DataFusionError> {
        self.name(select);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<DataFusionError> {
        if let TableFactor::Pivot { aggregate_functions: calls, .. } = table
            && calls.len() > 1
        {
            for call in calls {
                call.alias.get_or_insert_with(|| quoted(written(&call.expr)));
            }
        }
        ControlFlow::Continue(())
    }
}
