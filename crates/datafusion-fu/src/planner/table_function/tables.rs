//! Turns a table argument into a plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{Result, ScalarValue, TableReference, plan_datafusion_err, plan_err};
use datafusion::datasource::empty::EmptyTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, FunctionArguments, Ident, ObjectName, TableFactor};
use futures::FutureExt;

use super::expand::unexpanded;

pub(super) fn plan_table(
    function: &str,
    argument: &ast::Expr,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let plan = match as_relation(argument) {
        Some(TableFactor::Table { name, args: None, .. }) => plan_name(function, name, context)?,
        // DataFusion plans a SELECT in time that grows with the square of its columns.
        Some(relation) => context.plan(unexpanded(argument).unwrap_or(relation))?,
        None => {
            return plan_err!(
                "{function}: a table argument must be a name, a (SELECT ...) or a table function, \
                 got {argument}; arguments after the tables are written name => value"
            );
        }
    };
    let plan = plan.transform_up_with_subqueries(crate::planner::hint::removed)?.data;
    if let Some(outer) = free_outer_column(&plan) {
        return plan_err!(
            "{function}: a table argument cannot read the outer query's column {outer}; \
             move that condition outside the call"
        );
    }
    Ok(plan)
}

/// A reference to the query around the call. Those in the argument's own subqueries point into
/// the argument, and `inputs` enters only the lateral ones.
fn free_outer_column(plan: &LogicalPlan) -> Option<String> {
    if matches!(plan, LogicalPlan::Subquery(_)) {
        return None;
    }
    let outer = plan.contains_outer_reference().then(|| plan.all_out_ref_exprs()).into_iter();
    let outer = outer.flatten().find_map(|expr| match expr {
        Expr::OuterReferenceColumn(_, column) => Some(column.flat_name()),
        _ => None,
    });
    outer.or_else(|| plan.inputs().into_iter().find_map(free_outer_column))
}

/// What `argument` would be in `FROM`.
pub(super) fn as_relation(argument: &ast::Expr) -> Option<TableFactor> {
    Some(match argument {
        ast::Expr::Nested(inner) => return as_relation(inner),
        ast::Expr::Identifier(name) => table(vec![name.clone()].into(), None),
        ast::Expr::CompoundIdentifier(parts) => table(parts.clone().into(), None),
        ast::Expr::Value(ast::ValueWithSpan {
            value: ast::Value::SingleQuotedString(path),
            ..
        }) => table(vec![Ident::with_quote('\'', path)].into(), None),
        ast::Expr::Subquery(query) => TableFactor::Derived {
            lateral: false,
            subquery: query.clone(),
            alias: None,
            sample: None,
        },
        ast::Expr::Function(ast::Function {
            name, args: FunctionArguments::List(list), ..
        }) => {
            let args = ast::TableFunctionArgs { args: list.args.clone(), settings: None };
            table(name.clone(), Some(args))
        }
        _ => return None,
    })
}

fn table(name: ObjectName, args: Option<ast::TableFunctionArgs>) -> TableFactor {
    TableFactor::Table {
        name,
        args,
        alias: None,
        with_hints: vec![],
        version: None,
        with_ordinality: false,
        partitions: vec![],
        json_path: None,
        sample: None,
        index_hints: vec![],
    }
}

/// DataFusion resolves only the names that it sees in `FROM`, so the rest go through [`Lookup`].
fn plan_name(
    function: &str,
    name: ObjectName,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    if let Ok(plan) = context.plan(table(name.clone(), None)) {
        return Ok(plan);
    }
    let reference = context.object_name_to_table_reference(name.clone())?;
    let parts = [reference.catalog(), reference.schema(), Some(reference.table())];
    let arguments = parts.map(|part| lit(ScalarValue::from(part))).to_vec();
    match context.context_provider().get_table_function_source(LOOKUP, arguments) {
        Ok(source) => LogicalPlanBuilder::scan(reference, source, None)?.build(),
        Err(cause) => plan_err!(
            "{function}: cannot open table {name}: {}; check the name, and for a path or a \
             remote catalog write (SELECT * FROM {name})",
            cause.message()
        ),
    }
}

/// Whether the host has a table function of its own called `name`.
pub(super) fn host_defines(name: &str, context: &dyn RelationPlannerContext) -> bool {
    context.context_provider().get_table_function_source(LOOKUP, vec![lit(name)]).is_ok()
}

const LOOKUP: &str = "fu_lookup";

pub(crate) fn lookup_function() -> (String, Arc<TableFunction>) {
    (LOOKUP.to_owned(), Arc::new(TableFunction::new(LOOKUP.to_owned(), Arc::new(Lookup))))
}

/// A relation planner's only way to the session. `(catalog, schema, table)` finds a table, and
/// `(name)` succeeds if there is such a table function.
#[derive(Debug)]
struct Lookup;

impl TableFunctionImpl for Lookup {
    fn call_with_args(&self, call: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let state = call.session().as_any().downcast_ref::<SessionState>();
        let state = state.ok_or_else(|| plan_datafusion_err!("the session has no catalog"))?;
        let texts = call.exprs().iter().map(|expr| expr.as_literal()?.try_as_str()?);
        let reference = match texts.collect::<Vec<_>>()[..] {
            [Some(name)] if state.table_functions().contains_key(name) => {
                return Ok(Arc::new(EmptyTable::new(Schema::empty().into())));
            }
            [None, None, Some(table)] => TableReference::bare(table),
            [None, Some(schema), Some(table)] => TableReference::partial(schema, table),
            [Some(catalog), Some(schema), Some(table)] => {
                TableReference::full(catalog, schema, table)
            }
            _ => return plan_err!("{LOOKUP} is internal to datafusion-fu"),
        };
        let schema = state.schema_for_ref(reference.clone())?;
        match schema.table(reference.table()).now_or_never().transpose()? {
            Some(Some(table)) => Ok(table),
            Some(None) => plan_err!("not found"),
            None => plan_err!("its catalog does not answer at once"),
        }
    }
}
