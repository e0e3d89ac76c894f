//! Finds the joins that give several rows for one.

use datafusion::common::JoinType;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, sum};
use datafusion::logical_expr::utils::conjunction;
use datafusion::prelude::{DataFrame, Expr, ident, lit};
use datafusion_fu::trace::{Naming, Pairing, Trace};
use itertools::Itertools;

use super::analysis::FanOut;
use super::names::Tables;
use super::runner::{Runner, count_at, named_columns, numbered};
use crate::execution::collect;

const ROWS: &str = "__fu_why_rows";
const MATCHES: &str = "__fu_why_matches";

pub async fn find(runner: &Runner, tables: &Tables, trace: &Trace) -> Result<Vec<FanOut>> {
    let (mut found, mut passed) = (Vec::new(), Vec::new());
    for clause in trace.clauses() {
        let reaches = conjunction(passed.clone());
        passed.extend(clause.check.iter().map(|check| check.test.clone()));
        let Some(pairing) = &clause.pairing else { continue };
        let columns = clause.columns()?;
        let values = columns.iter().map(|own| trace.value(&clause.scope, &own.clone().into()));
        let (key, key_columns) = numbered("__fu_why_key", values.collect::<Result<Vec<_>>>()?);
        let repeated = repeated_keys(runner, pairing, reaches, key)?;

        let totals = vec![sum(ident(ROWS)), sum(ident(ROWS) * ident(MATCHES))];
        let totals = collect(repeated.clone().aggregate(vec![], totals)?).await?;
        if count_at(&totals, 0, 0) == 0 {
            continue;
        }
        let order = key_columns.iter().map(|column| column.clone().sort(true, false));
        let order = [ident(MATCHES).sort(false, false)].into_iter().chain(order).collect();
        let most = repeated.select([ident(MATCHES)].into_iter().chain(key_columns))?;
        let most = collect(most.sort(order)?.limit(0, Some(1))?).await?;
        if most.num_rows() == 0 {
            // The rows differ from one reading to the next.
            continue;
        }
        let names = tables.in_clause(clause)?;
        let names = columns.iter().map(|column| names.column(column)).collect_vec();
        found.push(FanOut {
            description: tables.clause(clause)?,
            rows_in: count_at(&totals, 0, 0),
            rows_out: count_at(&totals, 1, 0),
            most_matches: count_at(&most, 0, 0),
            example_key: named_columns(&most, names.iter().zip(1..))?,
        });
    }
    Ok(found)
}

/// Each `key` that matches more than once, with its [`ROWS`] and the [`MATCHES`] of each of those.
///
/// Rows that are alike to the join are joined once, so this costs less than the fan-out itself.
fn repeated_keys(
    runner: &Runner,
    Pairing { left, right, terms, .. }: &Pairing,
    reaches: Option<Expr>,
    key: Vec<Expr>,
) -> Result<DataFrame> {
    let read = terms.iter().flat_map(Expr::column_refs);
    let read = read.filter(|column| left.schema().has_column(column)).sorted().dedup();
    let columns = read.cloned().map(Expr::from).chain(key).collect_vec();
    let mut groups = columns.iter().map(|column| ident(column.qualified_name().1)).collect_vec();
    let rows = runner.frame(left.clone()).filter(reaches.unwrap_or(lit(true)))?.select(columns)?;
    let rows = rows.aggregate(groups.clone(), vec![count(lit(1)).alias(ROWS)])?;
    groups.push(ident(ROWS));
    let on = conjunction(terms.clone()).unwrap_or(lit(true));
    runner
        .frame(right.clone())
        .join_on(rows, JoinType::Inner, [on])?
        .aggregate(groups, vec![count(lit(1)).alias(MATCHES)])?
        .filter(ident(MATCHES).gt(lit(1)))
}
