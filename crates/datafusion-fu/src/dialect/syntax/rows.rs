//! Tuples: `(a, b) IN (SELECT ...)`, and those whose first item is an expression.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, plan_err};
use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::BinaryOperator::{And, Eq, NotEq, Or};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, Select, SelectItem,
    TableAlias, TableAliasColumnDef, TableFactor, UnaryOperator, VisitorMut,
};

use crate::corrections::walk::{fresh_name, template, visit};
use crate::dialect::nodes::{binary, fill, first_select, is_over_rows, nested, select_from};
use crate::planner::syntax::visit_expressions;

/// The row, the subquery, and whether it is `NOT IN`.
fn parts(expr: &Expr) -> Option<(&[Expr], &Query, bool)> {
    let (row, rows, is_negated) = match expr {
        Expr::InSubquery { expr, subquery, negated } => (expr, subquery, *negated),
        Expr::AnyOp { left, compare_op: Eq, right, .. }
        | Expr::AllOp { left, compare_op: NotEq, right } => match right.as_ref() {
            Expr::Subquery(rows) => (left, rows, matches!(expr, Expr::AllOp { .. })),
            _ => return None,
        },
        _ => return None,
    };
    // One column is a struct, which DataFusion compares.
    let has_one_column = first_select(&rows.body).is_some_and(|select| {
        matches!(
            select.projection[..],
            [SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. }]
        )
    });
    match row.as_ref() {
        Expr::Tuple(row) if !has_one_column => Some((row, rows, is_negated)),
        _ => None,
    }
}

struct Comparison<'a> {
    row: &'a [Expr],
    rows: &'a Query,
    columns: Vec<Ident>,
}

impl<'a> Comparison<'a> {
    fn new(row: &'a [Expr], rows: &'a Query) -> Self {
        Self { row, rows, columns: row.iter().map(|_| Ident::new(fresh_name())).collect() }
    }

    fn theirs(&self) -> impl Iterator<Item = Expr> {
        self.columns.iter().cloned().map(Expr::Identifier)
    }

    fn are_equal(&self) -> Option<Expr> {
        let pairs = self.theirs().zip(self.row).map(|(other, own)| binary(other, Eq, own.clone()));
        pairs.reduce(|all, next| binary(all, And, next))
    }

    /// Whether the comparison is NULL, for a NULL among `values`. That test comes first, since such
    /// rows meet every row of the other side.
    fn is_unknown(&self, values: impl Iterator<Item = Expr>) -> Option<Expr> {
        let is_null = |value| Expr::IsNull(Box::new(nested(value)));
        let has_null = values.map(is_null).reduce(|any, next| binary(any, Or, next))?;
        Some(binary(has_null, And, is_null(self.are_equal()?)))
    }

    fn exists(&self, test: Option<Expr>) -> Result<Expr> {
        let column = |name: &Ident| TableAliasColumnDef { name: name.clone(), data_type: None };
        let (name, columns) = (Ident::new(fresh_name()), self.columns.iter().map(column).collect());
        let table = TableFactor::Derived {
            lateral: false,
            subquery: Box::new(self.rows.clone()),
            alias: Some(TableAlias { explicit: true, name, columns, at: None }),
            sample: None,
        };
        let subquery = Box::new(select_from(table, |select| select.selection = test)?);
        Ok(Expr::Exists { subquery, negated: false })
    }
}

pub(super) fn in_subquery(expr: &mut Expr, state: &SessionState) -> Result<()> {
    let Some((row, rows, is_negated)) = parts(expr) else { return Ok(()) };
    // The row moves into the subquery, where they would be computed over its rows.
    let over_rows = visit_expressions(&row.to_vec(), |part| match is_over_rows(part, state) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    });
    if over_rows.is_break() {
        return plan_err!(
            "(a, b) IN (SELECT ...) takes no aggregate or window function on its left; compute it in a subquery in FROM"
        );
    }
    let both = Comparison::new(row, rows);
    let tests =
        [both.are_equal(), both.is_unknown(both.theirs()), both.is_unknown(row.iter().cloned())];
    let mut tests =
        tests.map(|test| both.exists(test)).into_iter().collect::<Result<Vec<_>>>()?.into_iter();
    let mut found =
        template("CASE WHEN a THEN true WHEN b OR c THEN NULL ELSE false END")?.parse_expr()?;
    fill(&mut found, |_| tests.next());
    *expr = match is_negated {
        true => nested(Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(found) }),
        false => found,
    };
    Ok(())
}

/// In a term of `WHERE`, NULL is as good as false, which leaves one semi join.
pub(super) fn in_subquery_as_filter(select: &mut Select) -> Result<()> {
    let mut terms = Vec::from_iter(&mut select.selection);
    while let Some(term) = terms.pop() {
        if let Some((row, rows, false)) = parts(term) {
            let both = Comparison::new(row, rows);
            *term = both.exists(both.are_equal())?;
        } else if let Expr::BinaryOp { left, op: And, right } = term {
            terms.extend([left.as_mut(), right.as_mut()]);
        } else if let Expr::Nested(inner) = term {
            terms.push(inner);
        }
    }
    Ok(())
}

pub(in crate::dialect) fn tuples_as_structs(statement: &mut Statement) -> Result<()> {
    visit(statement, &mut Tuples::default())
}

#[derive(Default)]
struct Tuples {
    /// Those that list the columns of an argument such as `key => (a + 1, b)`.
    lists: Vec<*const Expr>,
}

impl Tuples {
    fn note(&mut self, arguments: &[FunctionArg]) {
        for argument in arguments {
            match argument {
                FunctionArg::Named { arg: FunctionArgExpr::Expr(Expr::Array(list)), .. } => {
                    self.lists.extend(list.elem.iter().map(std::ptr::from_ref));
                }
                FunctionArg::Named { arg: FunctionArgExpr::Expr(value), .. } => {
                    self.lists.push(crate::dialect::nodes::unnested(value));
                }
                _ => {}
            }
        }
    }
}

impl VisitorMut for Tuples {
    type Break = DataFusionError;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<DataFusionError> {
        if let TableFactor::Table { args: Some(call), .. } = table {
            self.note(&call.args);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        let is_list = self.lists.contains(&std::ptr::from_ref(expr));
        match expr {
            Expr::Function(call) => {
                if let FunctionArguments::List(list) = &call.args {
                    self.note(&list.args);
                }
            }
            Expr::Tuple(items) if !is_list && items.first().is_some_and(is_computed) => {
                *expr = Expr::Struct { values: std::mem::take(items), fields: Vec::new() };
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn is_computed(expr: &Expr) -> bool {
    !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_))
}
