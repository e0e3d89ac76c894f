//! `left_outer_join`: any number of tables, each joined to the first.

use std::collections::HashSet;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{JoinType, Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident};
use itertools::Itertools;

use crate::equal::canonical_expr;
use crate::table_function::{Arguments, row_exprs, unqualified};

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
    let types = common_types(&tables, &keys)?;
    let key_name = |table: usize, part: usize| format!("__fu_key_{}_{}", table + 1, part + 1);

    let (mut joined, mut output) = (None::<LogicalPlanBuilder>, Vec::new());
    let mut names = Names::new(&tables);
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
        // Keys of one type hash alike, so that the first table's shuffle serves every join.
        for (part, (item, data_type)) in key.iter().zip(&types).enumerate() {
            let item = item.clone().cast_to(data_type, table.schema())?;
            columns.push(canonical_expr(item, table.schema())?.alias(key_name(index, part)));
        }
        let table = LogicalPlanBuilder::new(table.clone()).project(columns)?;
        let on =
            (0..types.len()).map(|part| ident(key_name(0, part)).eq(ident(key_name(index, part))));
        joined = Some(match joined {
            Some(joined) => joined.join_on(table.build()?, JoinType::Left, on)?,
            None => table,
        });
    }
    joined.ok_or_else(|| plan_datafusion_err!("{NAME}: needs a table"))?.project(output)?.build()
}

/// For each part of the key, the type in which SQL compares it across all tables.
fn common_types(tables: &[LogicalPlan], keys: &[Vec<Expr>]) -> Result<Vec<DataType>> {
    let mut common = vec![DataType::Null; keys.first().map_or(0, Vec::len)];
    for (position, (table, key)) in (1..).zip(tables.iter().zip(keys)) {
        if key.len() != common.len() {
            return plan_err!(
                "{NAME}: all keys must have as many columns as the first, which has {}, got {} for \
                 table {position}; write keys => [(a, b), (c, d)]",
                common.len(),
                key.len()
            );
        }
        for (common, item) in common.iter_mut().zip(key) {
            let own = item.get_type(table.schema())?;
            *common = match common.is_null() {
                true => own,
                false => comparison_coercion(common, &own).ok_or_else(|| {
                    plan_datafusion_err!(
                        "{NAME}: keys must be comparable, got {common} and, in table {position}, \
                         {own}; cast one of them in keys => [...]"
                    )
                })?,
            };
        }
    }
    Ok(common)
}

struct Names {
    /// The names that columns came with, which no renamed column may take.
    original: HashSet<String>,
    claimed: HashSet<String>,
}

impl Names {
    fn new(tables: &[LogicalPlan]) -> Self {
        let fields = tables.iter().flat_map(|table| table.schema().fields());
        Self { original: fields.map(|f| f.name().clone()).collect(), claimed: HashSet::new() }
    }

    fn claim(&mut self, wanted: &str, position: usize) -> String {
        let mut name = wanted.to_owned();
        while self.claimed.contains(&name) || (name != wanted && self.original.contains(&name)) {
            name = format!("{name}_{position}");
        }
        self.claimed.insert(name.clone());
        name
    }
}
