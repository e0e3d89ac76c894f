//! `sample_by_keys`: a semi join whose list is brought to the types of the table's key, so that the
//! scan can compare the keys with its statistics.

mod key_set;
mod operator;
mod scan_filter;

use datafusion::arrow::compute::can_cast_types;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{
    Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, ScalarUDF, Volatility, ident,
    try_cast, when,
};

use crate::common::canonical::{canonical_type, needs_rewriting};
use crate::common::types::decoded;
use crate::planner::registry::Registry;
use crate::planner::table_function::{
    ArgumentKind, Arguments, TableFunction, all_columns, row_exprs,
};
use crate::udf::Identity;
use crate::udf::canonical::canonical_expr;
use crate::udf::doc::{FunctionDoc, FunctionKind};

const NAME: &str = "sample_by_keys";

/// The marker on the list's keys, by which the operator knows the join.
fn listed() -> ScalarUDF {
    Identity::udf("fu_listed", Volatility::Immutable, 0)
}

pub(crate) fn plan(
    [table, list]: [LogicalPlan; 2],
    key: Vec<Expr>,
    list_key: Vec<Expr>,
) -> Result<LogicalPlan> {
    let key = row_exprs(NAME, "key", key, &table)?;
    let list_key = row_exprs(NAME, "list_key", list_key, &list)?;
    if key.len() != list_key.len() {
        return plan_err!(
            "{NAME}: key and list_key need as many columns each, got {} and {}; pair them in order",
            key.len(),
            list_key.len()
        );
    }
    let columns = all_columns(&table);
    let ((table, key), (list, list_key)) =
        (computed_once(table, key)?, computed_once(list, list_key)?);
    let has_more_columns = table.schema().fields().len() > columns.len();
    let (mut keys, mut list_keys, mut names) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (key, list_key)) in key.into_iter().zip(list_key).enumerate() {
        let own_type = key.get_type(table.schema())?;
        let list_type = list_key.get_type(list.schema())?;
        if !are_comparable(decoded(&own_type), decoded(&list_type)) {
            return plan_err!(
                "{NAME}: a key must be comparable with the list's, got {} ({own_type}) and {} \
                 ({list_type}); cast the list's, as in list_key => CAST(k AS BIGINT)",
                key.human_display(),
                list_key.human_display()
            );
        }
        let (key, own_type) = match needs_rewriting(decoded(&own_type)) {
            true => (canonical_expr(key, table.schema())?, canonical_type(&own_type)),
            false => (key, decoded(&own_type).clone()),
        };
        let name = format!("__fu_listed_{}", index + 1);
        list_keys.push(
            listed().call(vec![exactly_as(list_key, &own_type, list.schema())?]).alias(&name),
        );
        names.push(ident(name));
        keys.push(key);
    }
    let list = LogicalPlanBuilder::new(list).project(list_keys)?.build()?;
    let terms = keys.into_iter().zip(names).map(|(key, listed)| key.eq(listed));
    let kept = LogicalPlanBuilder::new(table).join_on(list, JoinType::LeftSemi, terms)?;
    if has_more_columns { kept.project(columns)?.build() } else { kept.build() }
}

/// `table` with a column for each of `keys` that is volatile, and the keys over that.
fn computed_once(table: LogicalPlan, mut keys: Vec<Expr>) -> Result<(LogicalPlan, Vec<Expr>)> {
    let mut added = Vec::new();
    for (index, key) in keys.iter_mut().enumerate().filter(|(_, key)| key.is_volatile()) {
        let name = format!("__fu_key_{index}");
        added.push(std::mem::replace(key, ident(&name)).alias(name));
    }
    if added.is_empty() {
        return Ok((table, keys));
    }
    let columns = all_columns(&table).into_iter().chain(added);
    Ok((LogicalPlanBuilder::new(table).project(columns)?.build()?, keys))
}

fn are_comparable(own: &DataType, listed: &DataType) -> bool {
    let is_instant =
        |t: &DataType| matches!(t, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
    let kinds = [
        DataType::is_numeric,
        DataType::is_string,
        DataType::is_binary,
        DataType::is_nested,
        is_instant,
    ];
    let is_same_kind = kinds.iter().any(|is_kind| is_kind(own) && is_kind(listed))
        || std::mem::discriminant(own) == std::mem::discriminant(listed);
    own.is_null() || listed.is_null() || (is_same_kind && can_cast_types(listed, own))
}

/// `key` in the type `to`, or NULL where that has no such value: 1.5 is not the key 1.
fn exactly_as(key: Expr, to: &DataType, schema: &DFSchema) -> Result<Expr> {
    let key = canonical_expr(key, schema)?;
    let from = key.get_type(schema)?;
    if from == *to || to.is_null() {
        return Ok(key);
    }
    let converted = try_cast(key.clone(), to.clone());
    if from.is_null() || from.is_string() {
        return Ok(converted);
    }
    let is_exact = try_cast(converted.clone(), from).eq(key);
    when(is_exact, converted).end()
}

fn plan_sql(tables: Vec<LogicalPlan>, arguments: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let (table, list) = (tables[0].clone(), tables[1].clone());
    let key = arguments.exprs("key", table.schema())?;
    let key = arguments.required("key", key)?;
    let list_key = match arguments.exprs("list_key", list.schema())? {
        Some(list_key) => list_key,
        None => arguments.exprs("key", list.schema()).ok().flatten().ok_or_else(|| {
            let columns = list.schema().fields().iter().map(|field| field.name().as_str());
            arguments.misuse(&format!(
                "the key must be in the list too, whose columns are {}; name it there with list_key",
                columns.collect::<Vec<_>>().join(", ")
            ))
        })?,
    };
    plan([table, list], key, list_key)
}

pub(super) fn add_to(registry: &mut Registry) {
    registry.table_functions.push(TableFunction {
        name: NAME,
        tables: &["t", "list"],
        options: const {
            &[ArgumentKind::Columns.required("key"), ArgumentKind::Columns.optional("list_key")]
        },
        usage: "sample_by_keys(t, list, key => k)",
        plan: plan_sql,
    });
    registry.scalars.push(listed().into());
    registry.operators.push((operator::NAME, operator::recognize));
    registry.docs.push(FunctionDoc {
        name: NAME,
        kind: FunctionKind::Table,
        syntax: "sample_by_keys(t, list, key => k [, list_key => k2])",
        description: "Keeps the rows of `t` whose key is in the table `list`, each once. `list_key` \
            names the key there, if it differs. As in a join, a NULL key matches nothing. Numbers \
            and times of different types match by value; text never matches a number.\n\n\
            The keys reach a Parquet scan, which skips row groups by their statistics and bloom \
            filters. A list that does not fit in memory spills.",
        example: "WITH orders(id, customer) AS (VALUES (1, 'a'), (2, 'b'), (3, 'a')), vip(name) AS (VALUES ('a'), ('a'))\n\
            SELECT * FROM sample_by_keys(orders, vip, key => customer, list_key => name) ORDER BY id",
        result: "id | customer\n1 | a\n3 | a",
    });
}
