//! How corrections get at syntax, expressions and nodes.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DataFusionError, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, ScalarUDF,
    Volatility,
};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{self, VisitorMut};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::exec::Plan;
use crate::planner::rule::Rewritten;
use crate::planner::syntax::walk_statement;
use crate::planner::table_function::all_columns;
use crate::udf::Identity;

/// A correction of syntax. Inner parts come first.
pub(super) enum Syntax {
    Expr(fn(&mut ast::Expr) -> Result<()>),
    Select(fn(&mut ast::Select) -> Result<()>),
    Query(fn(&mut ast::Query) -> Result<()>),
}

struct Visitor<'a>(&'a [Syntax]);

impl Visitor<'_> {
    fn each(&self, apply: impl FnMut(&Syntax) -> Result<()>) -> ControlFlow<DataFusionError> {
        flow(self.0.iter().try_for_each(apply))
    }
}

impl VisitorMut for Visitor<'_> {
    type Break = DataFusionError;

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<DataFusionError> {
        self.each(|rule| if let Syntax::Expr(rule) = rule { rule(expr) } else { Ok(()) })
    }

    fn post_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<DataFusionError> {
        self.each(|rule| if let Syntax::Select(rule) = rule { rule(select) } else { Ok(()) })
    }

    fn post_visit_query(&mut self, query: &mut ast::Query) -> ControlFlow<DataFusionError> {
        self.each(|rule| if let Syntax::Query(rule) = rule { rule(query) } else { Ok(()) })
    }
}

pub(crate) fn flow(outcome: Result<()>) -> ControlFlow<DataFusionError> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

pub(super) fn syntax(statement: &mut Statement, rules: &[Syntax]) -> Result<()> {
    visit(statement, &mut Visitor(rules))
}

/// Has `visitor` change the SQL in `statement`, whichever kind of statement holds it.
pub(crate) fn visit(
    statement: &mut Statement,
    visitor: &mut impl VisitorMut<Break = DataFusionError>,
) -> Result<()> {
    walk_statement(statement, visitor).break_value().map_or(Ok(()), Err)
}

/// SQL of our own, into which parts of the user's go as nodes.
pub(crate) fn template(sql: &'static str) -> Result<Parser<'static>> {
    Ok(Parser::new(&GenericDialect).try_with_sql(sql)?)
}

/// The tables that one item of `FROM` joins.
pub(crate) fn factors(
    table: &mut ast::TableWithJoins,
) -> impl Iterator<Item = &mut ast::TableFactor> {
    std::iter::once(&mut table.relation)
        .chain(table.joins.iter_mut().map(|join| &mut join.relation))
}

/// A name as the planner reads it.
pub(crate) fn plain(name: &ast::Ident) -> String {
    IdentNormalizer::new(true).normalize(name.clone())
}

/// The aliases in the select list of those expressions that pass `test`.
pub(super) fn aliases(select: &ast::Select, test: fn(&ast::Expr) -> bool) -> Vec<String> {
    let alias = |item: &ast::SelectItem| match item {
        ast::SelectItem::ExprWithAlias { expr, alias } if test(expr) => Some(plain(alias)),
        _ => None,
    };
    select.projection.iter().filter_map(alias).collect()
}

/// Takes `expr` out of its place in the syntax tree.
pub(crate) fn taken(expr: &mut ast::Expr) -> ast::Expr {
    std::mem::replace(expr, ast::Expr::value(ast::Value::Null))
}

pub(super) struct Context<'a> {
    pub schema: &'a DFSchema,
    pub config: &'a ConfigOptions,
}

impl Context<'_> {
    /// NULL's for what has none yet, such as `$1`.
    pub fn type_of(&self, expr: &Expr) -> DataType {
        expr.get_type(self.schema).unwrap_or(DataType::Null)
    }
}

/// The type of `expr` while it is being planned, when the bare name of a `USING` column is not
/// yet known to mean the first column of that name.
pub(crate) fn type_as_written(expr: &Expr, schema: &DFSchema) -> Result<DataType> {
    let resolved = |part: Expr| {
        let bare = part.try_as_col().filter(|column| column.relation.is_none());
        let first =
            bare.and_then(|own| schema.columns_with_unqualified_name(&own.name).into_iter().min());
        Ok(first.map_or(Transformed::no(part), |column| Transformed::yes(column.into())))
    };
    expr.get_type(schema).or_else(|_| expr.clone().transform_up(resolved)?.data.get_type(schema))
}

pub(super) type Changed = Result<Transformed<Expr>>;
pub(super) type ExprRule = fn(Expr, &Context) -> Changed;
pub(super) type NodeRule = fn(LogicalPlan) -> Rewritten;

/// From the leaves up, applies `exprs` within each node and then `nodes` to it. Columns keep
/// their names.
pub(super) fn plan(
    plan: LogicalPlan,
    config: &ConfigOptions,
    exprs: &[ExprRule],
    nodes: &[NodeRule],
) -> Rewritten {
    let mut has_changed = false;
    plan.transform_up_with_subqueries(|node| {
        let mut node = Transformed::no(node);
        if !exprs.is_empty() && !matches!(node.data, LogicalPlan::TableScan(_)) {
            let schema = merge_schema(&node.data.inputs());
            let context = Context { schema: &schema, config };
            let apply = |part| {
                exprs.iter().try_fold(Transformed::no(part), |part, rule| {
                    part.transform_data(|part| rule(part, &context))
                })
            };
            node = each_expr(node.data, |expr| expr.transform_up(apply))?;
        }
        // A node above may have to learn that a column can now be NULL.
        if has_changed || node.transformed {
            node = node.map_data(LogicalPlan::recompute_schema)?;
        }
        let node = nodes.iter().try_fold(node, |node, rule| node.transform_data(rule))?;
        has_changed |= node.transformed;
        Ok(node)
    })
}

/// Changes the expressions of `node`, whose columns keep their names.
pub(super) fn each_expr(node: LogicalPlan, mut change: impl FnMut(Expr) -> Changed) -> Rewritten {
    let names = (!matches!(node, LogicalPlan::Sort(_) | LogicalPlan::Values(_)))
        .then(|| NamePreserver::new(&node));
    let mut keeping_name = |expr: Expr| {
        let name = names.as_ref().map(|names| names.save(&expr));
        let mut changed = change(expr)?;
        if let Some(name) = name.filter(|_| changed.transformed) {
            changed.data = name.restore(changed.data);
        }
        changed.tnr = TreeNodeRecursion::Continue;
        Ok(changed)
    };
    node.map_expressions(|expr| match expr {
        // Each of its keys is a column.
        Expr::GroupingSet(_) => expr.map_children(&mut keeping_name),
        other => keeping_name(other),
    })
}

/// As [`each_expr`], for a `change` that adds columns to the node's one input.
pub(super) fn over_wider_input(
    node: LogicalPlan,
    mut change: impl FnMut(Expr, &mut LogicalPlan) -> Changed,
) -> Rewritten {
    let (columns, mut input) = (all_columns(&node), node.inputs()[0].clone());
    let node = each_expr(node, |expr| change(expr, &mut input))?;
    if !node.transformed {
        return Ok(node);
    }
    let node =
        node.data.map_children(|_| Ok(Transformed::yes(input.clone())))?.data.recompute_schema()?;
    with_only(node, columns).map(Transformed::yes)
}

pub(super) fn with_only(plan: LogicalPlan, columns: Vec<Expr>) -> Result<LogicalPlan> {
    match all_columns(&plan) == columns {
        true => Ok(plan),
        false => LogicalPlanBuilder::from(plan).project(columns)?.build(),
    }
}

/// Adds `value` to `plan` as a column, and gives that.
pub(super) fn add_column(plan: &mut LogicalPlan, value: Expr) -> Result<Expr> {
    let name = fresh_name();
    let columns = all_columns(plan).into_iter().chain([value.alias(&name)]).collect();
    *plan = project(std::mem::take(plan), columns)?;
    Ok(datafusion::logical_expr::ident(name))
}

/// Takes `columns` as they are, where the builder would match them with those of an aggregation.
pub(super) fn project(plan: LogicalPlan, columns: Vec<Expr>) -> Result<LogicalPlan> {
    datafusion::logical_expr::Projection::try_new(columns, plan.into()).map(LogicalPlan::Projection)
}

/// A name that no other column has.
pub(crate) fn fresh_name() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("__fu_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Whether a part of an expression of `node` passes `test`. Those in its subqueries do not count.
pub(super) fn has_part(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let search = |expr: &Expr| match expr.exists(|part| Ok(test(part)))? {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    matches!(node.apply_expressions(search), Ok(TreeNodeRecursion::Stop))
}

pub(super) fn has_physical_part(
    node: &Plan,
    test: impl Fn(&Arc<dyn PhysicalExpr>) -> bool,
) -> Result<bool> {
    let mut search = |expr: &Arc<dyn PhysicalExpr>| match expr.exists(|part| Ok(test(part)))? {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    Ok(node.apply_expressions(&mut search)? == TreeNodeRecursion::Stop)
}

/// Those in subqueries count too.
pub(super) fn has_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let search = |node: &LogicalPlan| {
        Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    !matches!(
        plan.apply_with_subqueries(search),
        Ok(TreeNodeRecursion::Continue | TreeNodeRecursion::Jump)
    )
}

/// `fu_pinned(x)` is `x`, but counts as volatile: it is no constant, and is computed where it stands.
pub(super) fn pinned() -> ScalarUDF {
    Identity::udf("fu_pinned", Volatility::Volatile, 0)
}

/// `fu_opaque(x)` is `x`, in which the simplifier sees nothing to combine.
pub(super) fn opaque() -> ScalarUDF {
    Identity::udf("fu_opaque", Volatility::Immutable, 0)
}

pub(super) fn is_call(expr: &Expr, name: &str) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == name)
}

pub(super) fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Whether `expr` has one value in all rows.
pub(super) fn is_constant(expr: &Expr) -> bool {
    !expr.any_column_refs() && !expr.contains_outer() && !expr.is_volatile()
}

pub(super) fn binary(left: Expr, operator: Operator, right: Expr) -> Expr {
    Expr::BinaryExpr(BinaryExpr::new(Box::new(left), operator, Box::new(right)))
}

/// Puts what `change` makes of it in the place of `expr`.
pub(super) fn replace(expr: &mut Expr, change: impl FnOnce(Expr) -> Expr) {
    *expr = change(std::mem::take(expr));
}

/// The values that `expr` compares with each other.
pub(super) fn compared(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => vec![left, right],
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(list) => std::iter::once(list.expr.as_mut()).chain(&mut list.list).collect(),
        Expr::Case(case) => match &mut case.expr {
            Some(value) => std::iter::once(value)
                .chain(case.when_then_expr.iter_mut().map(|(when, _)| when))
                .map(Box::as_mut)
                .collect(),
            None => Vec::new(),
        },
        _ => Vec::new(),
    }
}
