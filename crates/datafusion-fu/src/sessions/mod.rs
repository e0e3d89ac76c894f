//! Cuts each key's events into sessions wherever the time between two exceeds a gap.

mod clock;
mod count;
mod cutter;
mod docs;
mod id;
mod job;
mod operator;
mod sorted;
mod spans;
mod window;

use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::pack::Pack;
use crate::table_function::{Arguments, TableFunction};
pub(crate) use job::Shape;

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

    pub(crate) fn plan(self, table: LogicalPlan, shape: Shape) -> Result<LogicalPlan> {
        job::plan(table, self, shape)
    }
}

/// The window function `sessionize(time, gap)`. Give it its window with
/// [`ExprFunctionExt`](datafusion::logical_expr::ExprFunctionExt).
pub fn sessionize(time: Expr, gap: Expr) -> Expr {
    window::udwf(cutter::Output::Number).call(vec![time, gap])
}

/// The aggregate `session_count(time, gap)`.
pub fn session_count(time: Expr, gap: Expr) -> Expr {
    count::udaf().call(vec![time, gap])
}

fn plan_sql(
    mut tables: Vec<LogicalPlan>,
    arguments: &mut Arguments<'_>,
    shape: Shape,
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
    sessions.plan(table, shape)
}

pub(crate) fn add_to(pack: &mut Pack) {
    let options = &["key", "time", "gap", "prefix"];
    pack.table_functions.push(TableFunction {
        name: "sessionize",
        tables: 1..=1,
        options,
        usage: "sessionize(t, key => k, time => ts, gap => INTERVAL '10 minutes')",
        plan: |tables, arguments| plan_sql(tables, arguments, Shape::PerEvent),
    });
    pack.table_functions.push(TableFunction {
        name: "sessions",
        tables: 1..=1,
        options,
        usage: "sessions(t, key => k, time => ts, gap => INTERVAL '10 minutes')",
        plan: |tables, arguments| plan_sql(tables, arguments, Shape::PerSession),
    });
    pack.windows.extend([cutter::Output::Number, cutter::Output::Start].map(window::udwf));
    pack.aggregates.push(count::udaf());
    pack.scalars.push(id::udf());
    pack.operators.push(operator::recognize);
    pack.docs.extend(docs::DOCS);
}
