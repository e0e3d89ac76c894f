//! Gives an unquoted name the spelling of the one column that it matches in another letter case.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::TableReference;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName,
    ObjectNamePart, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins, VisitMut, VisitorMut,
    WildcardAdditionalOptions,
};

use crate::text::doubts;

#[derive(Debug, Default)]
pub struct Found {
    pub has_changed: bool,
    /// About a column that the statement names.
    pub doubt: Option<String>,
}

/// `tables` has the columns of those that the statement names.
pub fn respell(statement: &mut Statement, tables: &HashMap<TableReference, Fields>) -> Found {
    let mut binder =
        Binder { tables, ctes: Vec::new(), scopes: Vec::new(), found: Found::default() };
    if tables.values().flatten().any(|field| has_capitals(field) || doubts(field).next().is_some())
    {
        binder.statement(statement);
    }
    binder.found
}

fn has_capitals(field: &Field) -> bool {
    *field.name() != field.name().to_lowercase()
        || children(field).iter().any(|child| has_capitals(child))
}

/// The fields of a struct, or of those in a list.
fn children(field: &Field) -> &[FieldRef] {
    match field.data_type() {
        DataType::Struct(fields) => fields,
        DataType::List(item) | DataType::LargeList(item) => children(item),
        _ => &[],
    }
}

/// As the planner takes it.
fn word(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_ascii_lowercase() }
}

fn named(name: &Ident, like: Option<&FieldRef>) -> FieldRef {
    let field =
        like.map_or_else(|| Field::new("", DataType::Null, true), |like| Field::clone(like));
    Arc::new(field.with_name(word(name)))
}

/// The columns of a table in `FROM`, as far as they are known.
#[derive(Clone, Default)]
struct Relation {
    name: Option<String>,
    columns: Vec<FieldRef>,
    /// Set for a query's own aliases, which take only the names that are spelled like them.
    is_exact: bool,
}

struct Binder<'a> {
    tables: &'a HashMap<TableReference, Fields>,
    ctes: Vec<Relation>,
    /// The innermost is the last.
    scopes: Vec<Vec<Relation>>,
    found: Found,
}

impl Binder<'_> {
    fn statement(&mut self, statement: &mut Statement) {
        let statement = match statement {
            Statement::Statement(statement) => statement.as_mut(),
            Statement::Explain(explain) => return self.statement(&mut explain.statement),
            Statement::CopyTo(copy) => match &mut copy.source {
                CopyToSource::Query(query) => return drop(self.query(query)),
                CopyToSource::Relation(_) => return,
            },
            Statement::CreateExternalTable(_) | Statement::Reset(_) => return,
        };
        self.scopes.push(Vec::new());
        let mut targets = Vec::new();
        match statement {
            ast::Statement::Update(update) => {
                self.joined(&mut update.table);
                targets.extend(update.assignments.iter_mut().filter_map(
                    |own| match &mut own.target {
                        ast::AssignmentTarget::ColumnName(name) => Some(name),
                        ast::AssignmentTarget::Tuple(_) => None,
                    },
                ));
            }
            ast::Statement::Delete(delete) => {
                let (ast::FromTable::WithFromKeyword(from) | ast::FromTable::WithoutKeyword(from)) =
                    &mut delete.from;
                from.iter_mut().for_each(|table| self.joined(table));
            }
            ast::Statement::Insert(ast::Insert {
                table: ast::TableObject::TableName(table),
                columns,
                ..
            }) => {
                let own = self.table(table).unwrap_or_default();
                columns.iter_mut().filter_map(last).for_each(|name| drop(self.find(name, &own)));
            }
            _ => {}
        }
        targets.into_iter().filter_map(last).for_each(|name| drop(self.column(name)));
        self.walk(statement, true, true);
    }

    /// The one of `fields` that `name` means, whose spelling it gets.
    fn find<'f>(
        &mut self,
        name: &mut Ident,
        fields: impl IntoIterator<Item = &'f FieldRef> + Clone,
    ) -> Option<FieldRef> {
        let (exact, lower) = (word(name), name.value.to_lowercase());
        let field =
            fields.clone().into_iter().find(|field| *field.name() == exact).or_else(|| {
                let mut matches = fields.into_iter().filter(|field| {
                    name.quote_style.is_none() && field.name().to_lowercase() == lower
                });
                let first = matches.next()?;
                matches.all(|other| other.name() == first.name()).then_some(first)
            })?;
        if *field.name() != exact {
            (name.value, name.quote_style, self.found.has_changed) =
                (field.name().clone(), Some('"'), true);
        }
        self.found.doubt =
            self.found.doubt.take().or_else(|| doubts(field).next().map(|(_, why)| why.clone()));
        Some(Arc::clone(field))
    }

    fn column(&mut self, name: &mut Ident) -> Option<FieldRef> {
        let (scopes, exact) = (std::mem::take(&mut self.scopes), word(name));
        let found = scopes.iter().rev().find_map(|scope| {
            let columns = scope.iter().flat_map(|own| {
                own.columns.iter().filter(|field| !own.is_exact || *field.name() == exact)
            });
            self.find(name, columns)
        });
        self.scopes = scopes;
        found
    }

    fn relation(&self, name: &Ident) -> Option<&Relation> {
        self.scopes.iter().rev().flatten().find(|own| own.name == Some(word(name)))
    }

    /// `t.column.field`, or any end of that.
    fn path(&mut self, names: &mut [&mut Ident]) -> Option<FieldRef> {
        let table = (1..names.len())
            .find_map(|at| Some((at, self.relation(names[at - 1])?.columns.clone())));
        let (at, mut field) = match table {
            Some((at, columns)) => (at, self.find(names[at], &columns)?),
            None => match self.column(names.first_mut()?) {
                Some(field) => (0, field),
                // Its table is one that the planner makes, as for the merged column of a join.
                None => (1, self.column(names.get_mut(1)?)?),
            },
        };
        for name in &mut names[at + 1..] {
            field = self.find(name, children(&field))?;
        }
        Some(field)
    }

    fn expr(&mut self, expr: &mut Expr) -> Option<FieldRef> {
        match expr {
            Expr::Identifier(name) => self.column(name),
            Expr::CompoundIdentifier(names) => self.path(&mut names.iter_mut().collect::<Vec<_>>()),
            Expr::CompoundFieldAccess { root, access_chain } => {
                let steps = access_chain.iter_mut().filter_map(|step| match step {
                    AccessExpr::Dot(step) => Some(step),
                    AccessExpr::Subscript(_) => None,
                });
                let names =
                    std::iter::once(root.as_mut()).chain(steps).map_while(|step| match step {
                        Expr::Identifier(name) => Some(name),
                        _ => None,
                    });
                self.path(&mut names.collect::<Vec<_>>()).and(None)
            }
            Expr::Nested(inner) => self.expr(inner),
            _ => None,
        }
    }

    /// Respells the `names` in `node`, or its `queries`, and gives the columns of those.
    fn walk(&mut self, node: &mut impl VisitMut, names: bool, queries: bool) -> Vec<FieldRef> {
        let mut walk =
            Walk { binder: self, names, queries, depth: 0, columns: Vec::new(), steps: Vec::new() };
        let ControlFlow::Continue(()) = node.visit(&mut walk);
        walk.columns
    }

    fn query(&mut self, query: &mut Query) -> Vec<FieldRef> {
        let (ctes, scopes) = (self.ctes.len(), self.scopes.len());
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            if let (true, SetExpr::SetOperation { left, .. }) =
                (is_recursive, cte.query.body.as_mut())
            {
                let columns = self.body(left);
                self.scopes.truncate(scopes);
                self.ctes.push(aliased(columns, Some(&cte.alias)));
            }
            let columns = self.query(&mut cte.query);
            self.ctes.push(aliased(columns, Some(&cte.alias)));
        }
        let columns = self.body(&mut query.body);
        self.scopes.push(vec![Relation { columns: columns.clone(), ..Relation::default() }]);
        self.walk(&mut query.order_by, true, true);
        self.ctes.truncate(ctes);
        self.scopes.truncate(scopes);
        columns
    }

    /// A lone SELECT leaves its scope for the ORDER BY.
    fn body(&mut self, body: &mut SetExpr) -> Vec<FieldRef> {
        let scopes = self.scopes.len();
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, .. } => {
                let columns = self.body(left);
                self.scopes.truncate(scopes);
                self.body(right);
                self.scopes.truncate(scopes);
                columns
            }
            other => self.walk(other, true, true),
        }
    }

    fn select(&mut self, select: &mut Select) -> Vec<FieldRef> {
        self.scopes.push(Vec::new());
        select.from.iter_mut().for_each(|table| self.joined(table));
        self.walk(&mut select.projection, true, true);
        self.walk(&mut select.selection, true, true);
        self.walk(&mut select.named_window, true, true);
        let mut columns: Vec<_> =
            select.projection.iter_mut().flat_map(|item| self.item(item)).collect();
        if select.projection.is_empty() {
            columns = self.all_columns();
        }
        // In these clauses a column of the input hides an alias.
        let input = self.scopes.len() - 1;
        self.scopes
            .insert(input, vec![Relation { name: None, columns: columns.clone(), is_exact: true }]);
        self.walk(&mut select.group_by, true, true);
        self.walk(&mut select.having, true, true);
        self.walk(&mut select.qualify, true, true);
        self.scopes.swap(input, input + 1);
        self.walk(&mut select.distinct, true, true);
        columns
    }

    fn all_columns(&self) -> Vec<FieldRef> {
        self.scopes.last().into_iter().flatten().flat_map(|own| own.columns.clone()).collect()
    }

    fn item(&mut self, item: &mut SelectItem) -> Vec<FieldRef> {
        match item {
            SelectItem::UnnamedExpr(expr) => self.expr(expr).into_iter().collect(),
            SelectItem::ExprWithAlias { expr, alias } => {
                let inner = match expr {
                    Expr::Function(call)
                        if call.name.to_string().eq_ignore_ascii_case("unnest") =>
                    {
                        first_argument(call)
                    }
                    other => Some(other),
                };
                vec![named(alias, inner.and_then(|inner| self.expr(inner)).as_ref())]
            }
            SelectItem::Wildcard(options) => self.wildcard(self.all_columns(), options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => {
                let columns =
                    last(table).and_then(|name| self.relation(name)).map(|own| own.columns.clone());
                self.wildcard(columns.unwrap_or_default(), options)
            }
            _ => Vec::new(),
        }
    }

    fn wildcard(
        &mut self,
        mut columns: Vec<FieldRef>,
        options: &mut WildcardAdditionalOptions,
    ) -> Vec<FieldRef> {
        let mut dropped: Vec<&mut Ident> = match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => last(name).into_iter().collect(),
            Some(ExcludeSelectItem::Multiple(names)) => names.iter_mut().filter_map(last).collect(),
            None => Vec::new(),
        };
        if let Some(except) = &mut options.opt_except {
            dropped.extend(
                std::iter::once(&mut except.first_element).chain(&mut except.additional_elements),
            );
        }
        for item in options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items) {
            self.find(&mut item.column_name, &columns);
        }
        let dropped: Vec<_> =
            dropped.into_iter().filter_map(|name| self.find(name, &columns)).collect();
        columns.retain(|field| !dropped.contains(field));
        columns
    }

    fn joined(&mut self, table: &mut TableWithJoins) {
        use JoinOperator::*;
        self.factor(&mut table.relation);
        for join in &mut table.joins {
            let left = self.all_columns();
            self.factor(&mut join.relation);
            self.walk(&mut join.join_operator, true, true);
            if let Join(JoinConstraint::Using(names))
            | Inner(JoinConstraint::Using(names))
            | Left(JoinConstraint::Using(names))
            | LeftOuter(JoinConstraint::Using(names))
            | Right(JoinConstraint::Using(names))
            | RightOuter(JoinConstraint::Using(names))
            | FullOuter(JoinConstraint::Using(names))
            | LeftSemi(JoinConstraint::Using(names))
            | LeftAnti(JoinConstraint::Using(names)) = &mut join.join_operator
            {
                names
                    .iter_mut()
                    .filter_map(last)
                    .for_each(|name| self.using(name, &left, &mut join.relation));
            } else if let Join(JoinConstraint::Natural)
            | Inner(JoinConstraint::Natural)
            | Left(JoinConstraint::Natural)
            | LeftOuter(JoinConstraint::Natural)
            | Right(JoinConstraint::Natural)
            | RightOuter(JoinConstraint::Natural)
            | FullOuter(JoinConstraint::Natural) = join.join_operator
            {
                // It names no column, so it raises no doubt.
                let doubt = self.found.doubt.take();
                left.iter().for_each(|field| {
                    self.using(&mut Ident::new(field.name()), &left, &mut join.relation)
                });
                self.found.doubt = doubt;
            }
        }
    }

    /// The two sides may spell the column differently. Then the right one gets the left's spelling.
    fn using(&mut self, name: &mut Ident, left: &[FieldRef], right: &mut TableFactor) {
        let mut written = name.clone();
        let (Some(kept), Some(mut relation)) =
            (self.find(name, left), self.scopes.last_mut().and_then(Vec::pop))
        else {
            return;
        };
        if let Some(own) =
            self.find(&mut written, &relation.columns).filter(|own| own.name() != kept.name())
            && let TableFactor::Table { name: table, alias, args: None, .. } = right
            && let Some(table) = last(table)
        {
            relation
                .columns
                .iter_mut()
                .filter(|field| **field == own)
                .for_each(|field| *field = named(name, Some(&own)));
            let column = |field: &FieldRef| TableAliasColumnDef {
                name: Ident::with_quote('"', field.name()),
                data_type: None,
            };
            let alias = alias.get_or_insert_with(|| super::paths::alias(table.clone()));
            (alias.columns, self.found.has_changed) =
                (relation.columns.iter().map(column).collect(), true);
        }
        self.add(relation);
    }

    fn add(&mut self, relation: Relation) {
        self.scopes.last_mut().into_iter().for_each(|scope| scope.push(relation.clone()));
    }

    fn table(&self, name: &ObjectName) -> Option<Vec<FieldRef>> {
        let name = object_name_to_table_reference(name.clone(), true).ok()?;
        let cte = self
            .ctes
            .iter()
            .rfind(|cte| name.schema().is_none() && cte.name.as_deref() == Some(name.table()));
        cte.map(|cte| cte.columns.clone()).or_else(|| Some(self.tables.get(&name)?.to_vec()))
    }

    /// Calls `visit` with only the columns of `table` in the innermost scope, and gives those.
    fn within(&mut self, table: &mut TableFactor, visit: impl FnOnce(&mut Self)) -> Vec<FieldRef> {
        self.scopes.push(Vec::new());
        self.factor(table);
        visit(self);
        let columns = self.all_columns();
        self.scopes.pop();
        columns
    }

    fn factor(&mut self, factor: &mut TableFactor) {
        let relation = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                let relation = aliased(self.table(name).unwrap_or_default(), alias.as_ref());
                Relation {
                    name: relation.name.clone().or_else(|| last(name).map(|name| word(name))),
                    ..relation
                }
            }
            // A table function's other arguments name the columns of its tables, which it passes on.
            TableFactor::Table { alias, args: Some(call), .. } => {
                let columns = self.walk(&mut call.args, false, true);
                self.scopes
                    .push(vec![Relation { columns: columns.clone(), ..Relation::default() }]);
                self.walk(&mut call.args, true, false);
                self.scopes.pop();
                aliased(columns, alias.as_ref())
            }
            TableFactor::Derived { subquery, alias, .. } => {
                aliased(self.query(subquery), alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, .. } => {
                return self.joined(table_with_joins);
            }
            TableFactor::Pivot {
                table,
                aggregate_functions,
                value_column,
                value_source,
                default_on_null,
                alias,
            } => {
                let mut columns = self.within(table, |own| {
                    own.walk(aggregate_functions, true, true);
                    own.walk(value_column, true, true);
                    own.walk(default_on_null, true, true);
                });
                if let ast::PivotValueSource::List(values) = value_source {
                    let label = |own: &ast::ExprWithAlias| match (&own.alias, &own.expr) {
                        (Some(name), _) | (None, Expr::Identifier(name)) => {
                            Some(name.value.clone())
                        }
                        (None, Expr::Value(text)) => text.clone().into_string(),
                        _ => None,
                    };
                    let labels = values.iter().filter_map(label);
                    columns.extend(labels.map(|label| named(&Ident::with_quote('"', label), None)));
                }
                aliased(columns, alias.as_ref())
            }
            TableFactor::Unpivot { table, columns, alias, .. } => aliased(
                self.within(table, |own| drop(own.walk(columns, true, true))),
                alias.as_ref(),
            ),
            TableFactor::UNNEST { array_exprs, alias, .. } => {
                self.walk(array_exprs, true, true);
                let lists: Vec<_> = array_exprs.iter_mut().map(|list| self.expr(list)).collect();
                let names = alias.iter().flat_map(|alias| &alias.columns).zip(lists);
                let columns = names.map(|(own, list)| named(&own.name, list.as_ref())).collect();
                Relation { columns, ..Relation::default() }
            }
            other => Relation { columns: self.walk(other, true, true), ..Relation::default() },
        };
        self.add(relation);
    }
}

fn aliased(mut columns: Vec<FieldRef>, alias: Option<&TableAlias>) -> Relation {
    if let Some(alias) = alias.filter(|alias| !alias.columns.is_empty()) {
        columns = alias.columns.iter().map(|column| named(&column.name, None)).collect();
    }
    Relation { name: alias.map(|alias| word(&alias.name)), columns, is_exact: false }
}

fn last(name: &mut ObjectName) -> Option<&mut Ident> {
    match name.0.last_mut()? {
        ObjectNamePart::Identifier(name) => Some(name),
        ObjectNamePart::Function(_) => None,
    }
}

fn first_argument(call: &mut ast::Function) -> Option<&mut Expr> {
    let ast::FunctionArguments::List(list) = &mut call.args else { return None };
    match list.args.first_mut()? {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    }
}

struct Walk<'a, 'b> {
    binder: &'a mut Binder<'b>,
    names: bool,
    queries: bool,
    /// Within how many queries, which the binder has dealt with.
    depth: usize,
    columns: Vec<FieldRef>,
    /// The parts of a chain such as `a.b[1].c`, which are no columns on their own.
    steps: Vec<*const Expr>,
}

impl VisitorMut for Walk<'_, '_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if self.depth == 0 && self.queries {
            self.columns.extend(self.binder.query(query));
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if self.depth == 0 && self.names && !self.steps.contains(&std::ptr::from_ref(expr)) {
            self.binder.expr(expr);
            if let Expr::CompoundFieldAccess { root, access_chain } = expr {
                self.steps.push(std::ptr::from_ref(root));
                self.steps.extend(access_chain.iter().filter_map(|step| match step {
                    AccessExpr::Dot(step) => Some(std::ptr::from_ref(step)),
                    AccessExpr::Subscript(_) => None,
                }));
            }
        }
        ControlFlow::Continue(())
    }
}
