//! `left_outer_join`: any number of tables, each joined to the first.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{JoinType, Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident};
use itertools::Itertools;

use crate::planner::table_function::{Arguments, JoinedNames, row_exprs, unqualified};
use crate::udf::canonical::canonical_expr;

pub(super) const NAME: &str = "left_outer_join";

pub(super) fn plan_sql(tables: Vec<LogicalPlan>, arguments: &mut Arguments) -> Result<LogicalPlan> {
    let schemas: Vec<_> = tables.iter().map(|table| table.schema().as_ref()).collect();
    let shared: Vec<_> =
        schemas.iter().map(|schema| arguments.exprs("key", schema)).try_collect()?;
    let shared: Option<Vec<_>> = shared.into_iter().collect();
    let keys = match (shared, arguments.exprs_per_table("keys", &schemas)?) {
        (Some(keys), None) | (None, Some(keys)) => keys,
        (None, None) => return Err(arguments.misuse("argument key or keys is missing")),
        _ => return Err(arguments.misuse("give key or keys, not both")),
    };
    plan(tables.into_iter().zip(keys).collect())
}

pub(crate) fn plan(tables: Vec<(LogicalPlan, Vec<Expr>)>) -> Result<LogicalPlan> {
    let resolve = |(table, key): (LogicalPlan, Vec<Expr>)| -> Result<_> {
        unqualified(NAME, table.clone())?;
        Ok((row_exprs(NAME, "key", key, &table)?, table))
    };
    let (keys, tables): (Vec<_>, Vec<_>) = tables.into_iter().map(resolve).try_collect()?;
    let types = join_types(&tables, &keys)?;
    let key_name = |table: usize, part: usize| format!("__fu_key_{}_{}", table + 1, part + 1);
    // Joins that compare in one type share the first table's key, and so its shuffle.
    let first_key_name = |join: usize, part: usize| {
        let twin = (1..join).find(|other| types[*other][part] == types[join][part]);
        format!("{}_first", key_name(twin.unwrap_or(join), part))
    };

    let (mut joined, mut output) = (None::<LogicalPlanBuilder>, Vec::new());
    let mut names = JoinedNames::new(&tables);
    for (index, (table, key)) in tables.iter().zip(&keys).enumerate() {
        let mut columns = Vec::new();
        for column in table.schema().columns() {
            let is_shared = |(own, first): (&Expr, &Expr)| {
                own.try_as_col() == Some(&column)
                    && first.try_as_col().is_some_and(|first| first.name == column.name)
            };
            if index == 0 || !key.iter().zip(&keys[0]).any(is_shared) {
                let name = names.claim(&column.name, index + 1);
                output.push(ident(&name));
                columns.push(Expr::Column(column).alias(name));
            }
        }
        let joins = if index == 0 { 1..tables.len() } else { index..index + 1 };
        let parts = joins.cartesian_product(0..key.len()).map(|(join, part)| {
            let name = if index == 0 { first_key_name(join, part) } else { key_name(join, part) };
            (name, &key[part], &types[join][part])
        });
        for (name, item, data_type) in parts.unique() {
            let item = item.clone().cast_to(data_type, table.schema())?;
            columns.push(canonical_expr(item, table.schema())?.alias(name));
        }
        let table = LogicalPlanBuilder::new(table.clone()).project(columns)?;
        let on = (0..key.len())
            .map(|part| ident(first_key_name(index, part)).eq(ident(key_name(index, part))));
        joined = Some(match joined {
            Some(joined) => joined.join_on(table.build()?, JoinType::Left, on)?,
            None => table,
        });
    }
    joined.ok_or_else(|| plan_datafusion_err!("{NAME}: needs a table"))?.project(output)?.build()
}

/// For each table and part of its key, the type in which SQL compares it with the first table's.
fn join_types(tables: &[LogicalPlan], keys: &[Vec<Expr>]) -> Result<Vec<Vec<DataType>>> {
    let types_of = |(table, key): (&LogicalPlan, &Vec<Expr>)| -> Result<Vec<_>> {
        key.iter().map(|item| item.get_type(table.schema())).collect()
    };
    let types: Vec<_> = tables.iter().zip(keys).map(types_of).try_collect()?;
    if let Some((index, odd)) = types.iter().find_position(|key| key.len() != types[0].len()) {
        return plan_err!(
            "{NAME}: all keys must have as many columns as the first, which has {}, got {} for \
             table {}; write keys => [(a, b), (c, d)]",
            types[0].len(),
            odd.len(),
            index + 1
        );
    }
    let compared_as = |table: usize, part: usize| {
        let (first, own) = (&types[0][part], &types[table][part]);
        let all = || types.iter().map(|key| &key[part]);
        // Widening these changes no match.
        let widest = (all().all(DataType::is_integer) || all().all(DataType::is_string))
            .then(|| all().try_fold(first.clone(), |wide, next| comparison_coercion(&wide, next)));
        widest.unwrap_or_else(|| comparison_coercion(first, own)).ok_or_else(|| {
            plan_datafusion_err!(
                "{NAME}: keys must be comparable, got {first} and, in table {}, {own}; cast one of \
                 them in keys => [...]",
                table + 1
            )
        })
    };
    let of_table = |table| (0..types[0].len()).map(|part| compared_as(table, part)).collect();
    (0..types.len()).map(of_table).collect()
}
