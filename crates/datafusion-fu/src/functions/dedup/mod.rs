//! Keeps the first rows of each key, in a given order, without sorting.

mod accumulator;
mod bound;
mod columns;
mod job;
mod max_by;
mod nth_row;
mod operator;
mod peers;
mod rewrite;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::planner::registry::{Place, Registry};
use crate::planner::table_function::{ArgumentKind, Arguments, TableFunction, row_exprs};
use crate::udf::doc::{FunctionDoc, FunctionKind};

/// The arguments of [`DataFrameExt::dedup`](crate::DataFrameExt::dedup).
#[derive(Debug, Clone)]
pub struct Dedup {
    key: Vec<Expr>,
    order: Vec<Expr>,
    latest: bool,
    n: Expr,
}

impl Dedup {
    /// Per `key`, the row with the greatest `order`.
    pub fn latest(
        key: impl IntoIterator<Item = Expr>,
        order: impl IntoIterator<Item = Expr>,
    ) -> Self {
        let (key, order) = (key.into_iter().collect(), order.into_iter().collect());
        Self { key, order, latest: true, n: lit(1) }
    }

    /// Per `key`, the row with the least `order`.
    pub fn earliest(
        key: impl IntoIterator<Item = Expr>,
        order: impl IntoIterator<Item = Expr>,
    ) -> Self {
        Self { latest: false, ..Self::latest(key, order) }
    }

    /// Keeps `n` rows per key instead of one.
    #[must_use]
    pub fn with_n(self, n: u64) -> Self {
        Self { n: lit(n), ..self }
    }

    pub(crate) fn plan(self, table: LogicalPlan) -> Result<LogicalPlan> {
        let key = row_exprs("dedup", "key", self.key, &table)?;
        let argument = if self.latest { "latest" } else { "earliest" };
        let order = row_exprs("dedup", argument, self.order, &table)?;
        let order = order.into_iter().map(|expr| expr.sort(!self.latest, false)).collect();
        job::plan(table, key, order, self.n, job::Origin::Function)
    }
}

fn plan_sql(mut tables: Vec<LogicalPlan>, arguments: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let table = tables.remove(0);
    let schema = table.schema();
    let key = arguments.exprs("key", schema)?;
    let key = arguments.required("key", key)?;
    let dedup = match (arguments.exprs("latest", schema)?, arguments.exprs("earliest", schema)?) {
        (Some(order), None) => Dedup::latest(key, order),
        (None, Some(order)) => Dedup::earliest(key, order),
        (None, None) => return Err(arguments.misuse("argument latest or earliest is missing")),
        _ => return Err(arguments.misuse("latest and earliest cannot both be given")),
    };
    let n = arguments.expr("n", schema)?.unwrap_or(lit(1));
    Dedup { n, ..dedup }.plan(table)
}

pub(crate) fn add_to(registry: &mut Registry) {
    registry.table_functions.push(TableFunction {
        name: "dedup",
        tables: &["t"],
        options: const {
            &[
                ArgumentKind::Columns.required("key"),
                ArgumentKind::Columns.optional("latest"),
                ArgumentKind::Columns.optional("earliest"),
                ArgumentKind::Constant.optional("n"),
            ]
        },
        usage: "dedup(t, key => k, latest => ts)",
        plan: plan_sql,
    });
    let around_joins = [Place::Before("join_selection"), Place::After("join_selection")];
    registry.wrap_between("estimates", around_joins, operator::estimate);
    registry.add(&accumulator::TOP_ROWS);
    registry.add(&peers::TOP_PEERS);
    registry.add(&nth_row::NTH_ROW);
    registry.scalars.push(rewrite::bits_udf().into());
    registry.table_operators.push(("FuDedupExec", operator::recognize));
    registry.rules.push((Place::First, Arc::new(rewrite::DISTINCT_ON_AS_DEDUP)));
    registry.rules.push((Place::After("push_down_filter"), Arc::new(rewrite::ROW_NUMBER_AS_DEDUP)));
    // Once the calls that nothing reads are gone.
    registry.rules.push((Place::Last, Arc::new(nth_row::NTH_VALUES_AS_ROWS)));
    registry.docs.push(FunctionDoc {
        name: "dedup",
        kind: FunctionKind::Table,
        syntax: "dedup(t, key => k, latest => ts [, n => 1])\n\
                 dedup(t, key => k, earliest => ts [, n => 1])",
        description: "Keeps, for each key, the whole row (or `n` rows) with the greatest `latest` \
            or the least `earliest`. Several key or order columns go in parentheses. The result \
            has the columns of `t`.\n\n\
            A NULL order value loses to any other, but a key with only NULLs still keeps a row. \
            Ties are broken on the other columns that the query reads, so one query always keeps \
            the same row, while a query that reads other columns may keep another. To fix the \
            choice, add a unique column to the order: `latest => (ts, id)`.",
        example: "SELECT * FROM dedup(\n  \
            (SELECT * FROM (VALUES ('a', 1, 'old'), ('a', 2, 'new'), ('b', NULL, 'only')) v(k, ts, note)),\n  \
            key => k, latest => ts)\nORDER BY k",
        result: "k | ts | note\na | 2 | new\nb | NULL | only",
    });
    registry.add(&max_by::MAX_BY);
    registry.add(&max_by::MIN_BY);
}
