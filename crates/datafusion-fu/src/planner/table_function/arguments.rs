//! The named arguments of a call.

use std::collections::HashMap;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::expr_rewriter::normalize_col;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr};
use itertools::Itertools;

use super::TableFunction;
use crate::common::suggest::did_you_mean;
use crate::udf::constant;

type ByName = HashMap<&'static str, ast::Expr>;

pub(crate) struct Arguments<'a> {
    function: &'static TableFunction,
    given: ByName,
    context: &'a mut dyn RelationPlannerContext,
}

impl<'a> Arguments<'a> {
    /// Checks that each argument is named, known and given once.
    pub(super) fn by_name(
        function: &TableFunction,
        arguments: &[FunctionArg],
        context: &dyn RelationPlannerContext,
    ) -> Result<ByName> {
        let mut given = ByName::new();
        for argument in arguments {
            let (name, value) = match argument {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
                | FunctionArg::ExprNamed {
                    name: ast::Expr::Identifier(name),
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => (context.normalize_ident(name.clone()).to_lowercase(), value),
                _ => {
                    let problem =
                        format!("expected name => value after the tables, got {argument}");
                    return Err(misuse(function, &problem));
                }
            };
            let Some(option) = function.option_names().find(|option| *option == name) else {
                let hint = did_you_mean(&name, function.option_names());
                return Err(misuse(function, &format!("unknown argument {name}{hint}")));
            };
            if given.insert(option, value.clone()).is_some() {
                return Err(misuse(function, &format!("argument {name} is given twice")));
            }
        }
        Ok(given)
    }

    pub(super) fn new(
        function: &'static TableFunction,
        given: ByName,
        context: &'a mut dyn RelationPlannerContext,
    ) -> Self {
        Self { function, given, context }
    }

    /// An error that states `problem` and lists the valid arguments.
    pub fn misuse(&self, problem: &str) -> DataFusionError {
        misuse(self.function, problem)
    }

    /// `value`, which was read from the argument `name`, if it was there.
    pub fn required<T>(&self, name: &str, value: Option<T>) -> Result<T> {
        value.ok_or_else(|| self.misuse(&format!("argument {name} is missing")))
    }

    /// One expression over `schema`.
    pub fn expr(&mut self, name: &str, schema: &DFSchema) -> Result<Option<Expr>> {
        self.given.get(name).cloned().map(|sql| self.plan(name, sql, schema)).transpose()
    }

    /// One expression over `schema`, or several in parentheses.
    pub fn exprs(&mut self, name: &str, schema: &DFSchema) -> Result<Option<Vec<Expr>>> {
        let Some(sql) = self.given.get(name).cloned() else { return Ok(None) };
        let items = tuple_items(sql).into_iter().map(|item| self.plan(name, item, schema));
        items.collect::<Result<_>>().map(Some)
    }

    /// A list with an item for each of `schemas`, which is read as [`Arguments::exprs`] reads it.
    pub fn exprs_per_table(
        &mut self,
        name: &str,
        schemas: &[&DFSchema],
    ) -> Result<Option<Vec<Vec<Expr>>>> {
        let items = match self.given.get(name) {
            None => return Ok(None),
            Some(ast::Expr::Array(list)) if list.elem.len() == schemas.len() => list.elem.clone(),
            Some(other) => {
                let count = schemas.len();
                return Err(self.misuse(&format!(
                    "{name} must be a list with an item for each of the {count} tables, got {other}"
                )));
            }
        };
        let plan = |(item, schema): (_, &&DFSchema)| {
            tuple_items(item).into_iter().map(|part| self.plan(name, part, schema)).collect()
        };
        items.into_iter().zip(schemas).map(plan).collect::<Result<_>>().map(Some)
    }

    /// Names of columns, bare or in quotes, nested ones as `a.b`. None if the argument is absent.
    pub fn names(&self, name: &str) -> Result<Vec<String>> {
        let column = |item: ast::Expr| {
            self.name_in(&item).ok_or_else(|| {
                self.misuse(&format!(
                    "{name} takes names of columns, as in {name} => (a, b), got {item}"
                ))
            })
        };
        self.given.get(name).cloned().into_iter().flat_map(list_items).map(column).collect()
    }

    /// Pairs of names, written `{a: b, c: d}`. None if the argument is absent.
    pub fn name_pairs(&self, name: &str) -> Result<Vec<(String, String)>> {
        let Some(given) = self.given.get(name) else { return Ok(Vec::new()) };
        let pair = |field: &ast::DictionaryField| {
            Some((self.context.normalize_ident(field.key.clone()), self.name_in(&field.value)?))
        };
        let pairs = match given {
            ast::Expr::Dictionary(fields) => fields.iter().map(pair).collect(),
            _ => None,
        };
        pairs.ok_or_else(|| {
            self.misuse(&format!(
                "{name} takes pairs of names, as in {name} => {{zip: postcode}}, got {given}"
            ))
        })
    }

    /// Expressions over `schema` with a label each, written `{a: x, b: y}`.
    pub fn labelled(
        &mut self,
        name: &str,
        schema: &DFSchema,
    ) -> Result<Option<Vec<(String, Expr)>>> {
        let fields = match self.given.get(name) {
            None => return Ok(None),
            Some(ast::Expr::Dictionary(fields)) => fields.clone(),
            Some(other) => {
                return Err(self.misuse(&format!(
                    "{name} takes names and values in braces, as in {name} => {{a: x, b: y}}, got {other}"
                )));
            }
        };
        let plan = |field: ast::DictionaryField| {
            Ok((self.context.normalize_ident(field.key), self.plan(name, *field.value, schema)?))
        };
        fields.into_iter().map(plan).collect::<Result<_>>().map(Some)
    }

    /// As [`Arguments::expr`], for an argument that every call has.
    pub fn required_expr(&mut self, name: &str, schema: &DFSchema) -> Result<Expr> {
        let expr = self.expr(name, schema)?;
        self.required(name, expr)
    }

    /// As [`Arguments::exprs`], for an argument that every call has.
    pub fn required_exprs(&mut self, name: &str, schema: &DFSchema) -> Result<Vec<Expr>> {
        let exprs = self.exprs(name, schema)?;
        self.required(name, exprs)
    }

    /// The argument, if it is a bare `true` or `false`.
    pub fn flag(&self, name: &str) -> Option<bool> {
        match self.given.get(name)? {
            ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Boolean(flag), .. }) => {
                Some(*flag)
            }
            _ => None,
        }
    }

    fn name_in(&self, item: &ast::Expr) -> Option<String> {
        let normalized = |part: &ast::Ident| self.context.normalize_ident(part.clone());
        match item {
            ast::Expr::Identifier(part) => Some(normalized(part)),
            ast::Expr::CompoundIdentifier(parts) => Some(parts.iter().map(normalized).join(".")),
            ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::SingleQuotedString(text),
                ..
            }) => Some(text.clone()),
            _ => None,
        }
    }

    /// Constant text that shapes the result, and so cannot wait for `$1`.
    pub fn text(&mut self, name: &str, schema: &DFSchema) -> Result<Option<String>> {
        self.text_like(name, "s_", schema)
    }

    /// As [`Arguments::text`], whose errors show `example` as a valid value.
    pub fn text_like(
        &mut self,
        name: &str,
        example: &str,
        schema: &DFSchema,
    ) -> Result<Option<String>> {
        let Some(expr) = self.expr(name, schema)? else { return Ok(None) };
        let (function, example) = (self.function.name, format!("{name} => '{example}'"));
        let value = constant::logical(function, name, &expr, &example)?;
        match value.as_ref().and_then(|value| value.try_as_str()?) {
            Some(text) => Ok(Some(text.to_owned())),
            None => plan_err!(
                "{function}: {name} must be text that is known at planning, got {}; write {example}",
                value.as_ref().map_or(expr.to_string(), constant::describe)
            ),
        }
    }

    fn plan(&mut self, name: &str, sql: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        let expr = self.context.sql_to_expr(sql, schema);
        expr.map_err(|cause| in_argument(self.function.name, name, &cause))
    }
}

fn tuple_items(sql: ast::Expr) -> Vec<ast::Expr> {
    match sql {
        ast::Expr::Tuple(items) => items,
        ast::Expr::Nested(inner) => tuple_items(*inner),
        single => vec![single],
    }
}

fn list_items(sql: ast::Expr) -> Vec<ast::Expr> {
    match sql {
        ast::Expr::Array(list) => list.elem,
        other => tuple_items(other),
    }
}

fn misuse(function: &TableFunction, problem: &str) -> DataFusionError {
    let TableFunction { name, options, usage, .. } = function;
    let valid = match options {
        [] => "it has no named arguments".to_owned(),
        _ => format!("the named arguments are {}", function.option_names().join(", ")),
    };
    plan_datafusion_err!("{name}: {problem}; {valid}; write {usage}")
}

fn in_argument(function: &str, argument: &str, cause: &DataFusionError) -> DataFusionError {
    plan_datafusion_err!("{function}: in {argument}: {}", cause.find_root().message())
}

/// `exprs`, from SQL or from Rust, resolved against `table` and checked to give one value per row.
pub(crate) fn row_exprs(
    function: &str,
    argument: &str,
    exprs: Vec<Expr>,
    table: &LogicalPlan,
) -> Result<Vec<Expr>> {
    if exprs.is_empty() {
        return plan_err!("{function}: {argument} needs at least one column, got none");
    }
    let resolve = |expr: Expr| {
        if let Some(Some(text)) = expr.as_literal().and_then(|value| value.try_as_str())
            && table.schema().has_column_with_unqualified_name(text)
        {
            return plan_err!(
                "{function}: {argument} must be a column or an expression, got the text '{text}'; \
                 for the column, write it in double quotes or none"
            );
        }
        if reads_other_rows(&expr) {
            return plan_err!(
                "{function}: {argument} must be computed from one row, got {}; \
                 compute it in a (SELECT ...) and pass that as the table",
                expr.human_display()
            );
        }
        let expr = normalize_col(expr.unalias(), table);
        let expr = expr.and_then(|expr| expr.get_type(table.schema()).map(|_| expr));
        expr.map_err(|cause| in_argument(function, argument, &cause))
    };
    exprs.into_iter().map(resolve).collect()
}

/// Whether `expr` needs more than the row at hand, which a job's arguments may not.
pub(crate) fn reads_other_rows(expr: &Expr) -> bool {
    let is_such = |part: &Expr| {
        matches!(
            part,
            Expr::AggregateFunction(_)
                | Expr::WindowFunction(_)
                | Expr::Unnest(_)
                | Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::OuterReferenceColumn(..)
        )
    };
    expr.exists(|part| Ok(is_such(part))).unwrap_or(true)
}
