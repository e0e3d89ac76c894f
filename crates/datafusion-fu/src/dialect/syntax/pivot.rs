//! `PIVOT` is a `GROUP BY` with a filtered aggregate for each listed value.

use std::collections::HashSet;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::BinaryOperator::{And, Eq};
use datafusion::sql::sqlparser::ast::{
    Expr, ExprWithAlias, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr,
    PivotValueSource, SelectItem, TableFactor, Value,
};
use itertools::Itertools;

use crate::dialect::nodes::{
    binary, call, change_parts, derived, items, name_of, nested, quoted, select_from, text,
    unnested,
};

/// A call of this in the place of the default gives the keys of the statement `PIVOT`.
pub(in crate::dialect) const GROUP_BY: &str = "fu_group_by";
const MAX_COLUMNS: usize = 10_000;

#[derive(Debug)]
pub(super) struct Planner;

impl RelationPlanner for Planner {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let TableFactor::Pivot {
            table,
            aggregate_functions: calls,
            value_column: columns,
            value_source,
            default_on_null: mut default,
            alias,
        } = relation
        else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        let PivotValueSource::List(values) = value_source else {
            return plan_err!(
                "PIVOT takes a list of the values that become columns; write IN ('a', 'b')"
            );
        };
        if values.len() * calls.len() > MAX_COLUMNS {
            let count = values.len() * calls.len();
            return plan_err!(
                "PIVOT makes at most {MAX_COLUMNS} columns, got {count}; use GROUP BY"
            );
        }
        let keys = match default.as_ref().and_then(listed_keys) {
            Some(keys) => {
                default = None;
                keys
            }
            None => {
                let read = calls.iter().map(|call| &call.expr).chain(&columns);
                other_columns(&table, read, context)?
            }
        };
        let mut output = keys.iter().cloned().map(SelectItem::UnnamedExpr).collect_vec();
        for value in &values {
            let (test, label) = (matches(&columns, &value.expr)?, label(value));
            for own in &calls {
                let expr = filtered(own.expr.clone(), &test, context)?;
                let expr =
                    default.iter().fold(expr, |own, other| call("coalesce", [own, other.clone()]));
                let name =
                    [&label].into_iter().chain(own.alias.as_ref().map(|own| &own.value)).join("_");
                output.push(SelectItem::ExprWithAlias { expr, alias: quoted(name) });
            }
        }
        let query = select_from(*table, |select| {
            (select.projection, select.group_by) =
                (output, GroupByExpr::Expressions(keys, Vec::new()));
        })?;
        let plan = context.plan(derived(query))?;
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}

fn listed_keys(default: &Expr) -> Option<Vec<Expr>> {
    let Expr::Function(marker) = default else { return None };
    let FunctionArguments::List(list) = &marker.args else { return None };
    let key = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(key)) => Some(key.clone()),
        _ => None,
    };
    name_of(marker)
        .filter(|name| name == GROUP_BY)
        .and_then(|_| list.args.iter().map(key).collect())
}

/// The columns of `table` that none of `read` reads.
fn other_columns<'a>(
    table: &TableFactor,
    read: impl Iterator<Item = &'a Expr>,
    context: &mut dyn RelationPlannerContext,
) -> Result<Vec<Expr>> {
    let (table, mut names) = (context.plan(table.clone())?, HashSet::new());
    for expr in read {
        let expr = context.sql_to_expr(expr.clone(), table.schema())?;
        names.extend(expr.column_refs().into_iter().map(|column| column.name.clone()));
    }
    let others =
        table.schema().fields().iter().map(|own| own.name()).filter(|own| !names.contains(*own));
    Ok(others.map(|name| Expr::Identifier(quoted(name))).collect())
}

/// As in DuckDB, a bare name in the list is text.
fn constant(value: &Expr) -> Expr {
    match unnested(value) {
        Expr::Identifier(name) => text(&name.value),
        other => other.clone(),
    }
}

fn label(value: &ExprWithAlias) -> String {
    let spelled = |value: &Expr| match constant(value) {
        Expr::Value(own) => own.clone().into_string().unwrap_or(own.to_string()),
        Expr::TypedString(own) => own.value.clone().into_string().unwrap_or(own.to_string()),
        other => other.to_string(),
    };
    match &value.alias {
        Some(alias) => alias.value.clone(),
        None => items(&value.expr).iter().map(spelled).join("_"),
    }
}

fn matches(columns: &[Expr], value: &Expr) -> Result<Expr> {
    let test = |(column, value): (&Expr, &Expr)| match constant(value) {
        Expr::Value(own) if own.value == Value::Null => {
            Expr::IsNull(Box::new(nested(column.clone())))
        }
        value => binary(column.clone(), Eq, value),
    };
    let tests =
        columns.iter().zip(items(value)).map(test).reduce(|all, next| binary(all, And, next));
    match tests.filter(|_| columns.len() == items(value).len()) {
        Some(tests) => Ok(tests),
        None => plan_err!(
            "PIVOT takes a value for each of its {} column(s), got {value}; write one tuple for each",
            columns.len()
        ),
    }
}

fn filtered(mut expr: Expr, test: &Expr, context: &dyn RelationPlannerContext) -> Result<Expr> {
    let mut has_aggregate = false;
    let is_aggregate =
        |name: String| context.context_provider().get_aggregate_meta(&name).is_some();
    change_parts(&mut expr, |part| {
        if let Expr::Function(own) = part
            && name_of(own).is_some_and(is_aggregate)
        {
            let both = own.filter.take().into_iter().fold(test.clone(), |a, b| binary(a, And, *b));
            (own.filter, has_aggregate) = (Some(Box::new(both)), true);
        }
    });
    match has_aggregate {
        true => Ok(expr),
        false => plan_err!("PIVOT takes aggregates, got {expr}; write one, such as sum({expr})"),
    }
}
