//! `profile`: one aggregate summarizes every column, and its list is unnested.

mod accumulator;
mod bytes;
mod counts;
mod fields;
mod histogram;
mod numbers;
mod rows;
mod sum;
mod summary;

use datafusion::common::{Column, Result, UnnestOptions, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use itertools::Itertools;

use crate::planner::registry::Registry;
use crate::planner::table_function::{ArgumentKind, Arguments, TableFunction, field_at, struct_of};
use crate::udf::constant;
use crate::udf::doc::{FunctionDoc, FunctionKind};
use accumulator::PROFILE;

const NAME: &str = "profile";
const USAGE: &str = "profile(t, cap => 100000)";
const ROWS: &str = "__fu_rows";

fn plan_sql(tables: Vec<LogicalPlan>, given: &mut Arguments<'_>) -> Result<LogicalPlan> {
    plan(&tables[0], given.expr("cap", tables[0].schema())?)
}

pub(crate) fn plan(table: &LogicalPlan, cap: Option<Expr>) -> Result<LogicalPlan> {
    let columns = table.schema().columns();
    if columns.is_empty() {
        return plan_err!("{NAME}: the table must have a column, got none; select at least one");
    }
    if let Some(cap) = &cap
        && let Some(cap) = constant::logical(NAME, "cap", cap, USAGE)?
    {
        constant::at_least_one(NAME, "cap", &cap)?;
    }
    let uses = columns.iter().counts_by(Column::name);
    let name = |column: &Column| match column.name() {
        "" => "\"\"".to_owned(),
        name if uses[name] > 1 => column.flat_name(),
        name => name.to_owned(),
    };
    let row = struct_of(columns.iter().map(|column| (name(column), column.clone().into())));
    let arguments = [row].into_iter().chain(cap).collect_vec();
    let names = rows::columns(&[])?.into_iter().map(|(name, _)| name).enumerate();
    LogicalPlanBuilder::new(table.clone())
        .aggregate(Vec::<Expr>::new(), [PROFILE.udaf().call(arguments).alias(ROWS)])?
        .unnest_column_with_options(ROWS, UnnestOptions::new().with_preserve_nulls(false))?
        .project(names.map(|(index, name)| field_at(ident(ROWS), index, true).alias(name)))?
        .build()
}

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&PROFILE);
    registry.table_functions.push(TableFunction {
        name: NAME,
        tables: &["t"],
        options: const { &[ArgumentKind::Constant.optional("cap")] },
        usage: USAGE,
        plan: plan_sql,
    });
    registry.docs.push(FunctionDoc {
        name: NAME,
        kind: FunctionKind::Table,
        syntax: "profile(t [, cap => n])",
        description: "Describes each column and nested field of a table, in one scan. Gives \
            `position`, `column_name`, `column_type`, `row_count`, `null_count`, \
            `distinct_count`, `is_exact`, `is_unique`, `min`, `max`, `mean`, `q25`, `q50`, `q75`, \
            `most_common` and `histogram`.\n\n\
            A row is exact if its column has at most `cap` distinct values. Past that, `is_exact` \
            is false: `distinct_count`, the quartiles and `histogram` are repeatable estimates, \
            and what is not known is NULL. `cap` is 10,000, or 1,000 if the result has more than \
            200 rows.",
        example: "WITH t(id, tag) AS (VALUES (1, 'a'), (2, 'a'), (6, NULL))\n\
            SELECT column_name, null_count, distinct_count, is_unique, max, mean\n\
            FROM profile(t) ORDER BY position",
        result: "column_name | null_count | distinct_count | is_unique | max | mean\n\
            id | 0 | 3 | true | 6 | 3.0\n\
            tag | 1 | 1 | false | a | NULL",
    });
}
