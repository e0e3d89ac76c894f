//! Cuts each key's events into sessions wherever the time between two exceeds a gap.

mod beside;
mod count;
mod docs;
mod gap;
mod id;
mod job;
mod operator;
mod sessionizer;
mod sorted;
mod spans;
mod window;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::planner::registry::Registry;
use crate::planner::table_function::{ArgumentKind, Arguments, TableFunction};
pub(crate) use job::Grain;

/// The arguments of [`DataFrameExt::sessionize`](crate::DataFrameExt::sessionize) and
/// [`DataFrameExt::sessions`](crate::DataFrameExt::sessions).
#[derive(Debug, Clone)]
pub struct Sessions {
    key: Vec<Expr>,
    time: Expr,
    gap: Expr,
    prefix: String,
}

impl Sessions {
    /// `gap` is a constant: an interval or text such as `lit("30m")`, or a number if `time` is one.
    pub fn new(key: impl IntoIterator<Item = Expr>, time: Expr, gap: Expr) -> Self {
        Self { key: key.into_iter().collect(), time, gap, prefix: String::new() }
    }

    /// Puts `prefix` before the name of each added column.
    #[must_use]
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    pub(crate) fn plan(self, table: LogicalPlan, grain: Grain) -> Result<LogicalPlan> {
        job::plan(table, self, grain)
    }
}

/// The window function `sessionize(time, gap)`. Give it its window with
/// [`ExprFunctionExt`](datafusion::logical_expr::ExprFunctionExt).
pub fn sessionize(time: Expr, gap: Expr) -> Expr {
    window::udwf(sessionizer::Output::Number).call(vec![time, gap])
}

/// The aggregate `session_count(time, gap)`.
pub fn session_count(time: Expr, gap: Expr) -> Expr {
    count::SESSION_COUNT.udaf().call(vec![time, gap])
}

fn plan_sql(
    mut tables: Vec<LogicalPlan>,
    arguments: &mut Arguments<'_>,
    grain: Grain,
) -> Result<LogicalPlan> {
    let table = tables.remove(0);
    let schema = table.schema();
    let (key, time) = (arguments.exprs("key", schema)?, arguments.expr("time", schema)?);
    let (gap, prefix) = (arguments.expr("gap", schema)?, arguments.text("prefix", schema)?);
    let sessions = Sessions {
        key: arguments.required("key", key)?,
        time: arguments.required("time", time)?,
        gap: arguments.required("gap", gap)?,
        prefix: prefix.unwrap_or_default(),
    };
    sessions.plan(table, grain)
}

pub(crate) fn add_to(registry: &mut Registry) {
    let options = const {
        &[
            ArgumentKind::Columns.required("key"),
            ArgumentKind::Column.required("time"),
            ArgumentKind::Constant.required("gap"),
            ArgumentKind::Constant.optional("prefix"),
        ]
    };
    registry.table_functions.push(TableFunction {
        name: "sessionize",
        tables: &["t"],
        options,
        usage: "sessionize(t, key => k, time => ts, gap => INTERVAL '10 minutes')",
        plan: |tables, arguments| plan_sql(tables, arguments, Grain::PerEvent),
    });
    registry.table_functions.push(TableFunction {
        name: "sessions",
        tables: &["t"],
        options,
        usage: "sessions(t, key => k, time => ts, gap => INTERVAL '10 minutes')",
        plan: |tables, arguments| plan_sql(tables, arguments, Grain::PerSession),
    });
    registry
        .windows
        .extend([sessionizer::Output::Number, sessionizer::Output::Start].map(window::udwf));
    registry.scalars.push(id::udf().into());
    registry.operators.push((operator::OPERATOR, operator::recognize));
    registry.docs.extend(docs::DOCS);
    registry.add(&count::SESSION_COUNT);
}
