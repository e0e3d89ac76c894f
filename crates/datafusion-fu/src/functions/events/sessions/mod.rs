//! Cuts each key's events into sessions wherever the time between two exceeds a gap.

mod beside;
mod count;
mod docs;
mod id;
mod operator;
mod scan;
mod sessionizer;
mod spans;
mod window;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::builder::{Events, output};
use super::flags::flags_of;
use super::job::{FLAGS, KEY};
use super::operation::{Added, added};
use crate::exec::keyed;
use crate::planner::registry::Registry;
use crate::planner::table_function::{ArgumentKind, Arguments, TableFunction, all_columns};
use crate::udf::canonical::canonical_expr;
pub(super) use scan::{SESSIONIZE, SESSIONS};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grain {
    PerEvent,
    PerSession,
}

/// The arguments of [`DataFrameExt::sessionize`](crate::DataFrameExt::sessionize) and
/// [`DataFrameExt::sessions`](crate::DataFrameExt::sessions).
#[derive(Debug, Clone)]
pub struct Sessions {
    key: Vec<Expr>,
    time: Expr,
    gap: Expr,
    max_length: Option<Expr>,
    split_on: Option<Vec<Expr>>,
    ends_on: Option<Expr>,
    prefix: String,
}

impl Sessions {
    /// `gap` is a constant: an interval or text such as `lit("30m")`, or a number if `time` is one.
    pub fn new(key: impl IntoIterator<Item = Expr>, time: Expr, gap: Expr) -> Self {
        let (max_length, split_on, ends_on, prefix) = Default::default();
        Self { key: key.into_iter().collect(), time, gap, max_length, split_on, ends_on, prefix }
    }

    /// An event more than this after its session's start opens a new one. It is written as the gap is.
    #[must_use]
    pub fn with_max_length(self, max_length: Expr) -> Self {
        Self { max_length: Some(max_length), ..self }
    }

    /// An event in which these differ from the event before opens a new session.
    #[must_use]
    pub fn with_split_on(self, values: impl IntoIterator<Item = Expr>) -> Self {
        Self { split_on: Some(values.into_iter().collect()), ..self }
    }

    /// An event that meets `condition` is its session's last.
    #[must_use]
    pub fn with_ends_on(self, condition: Expr) -> Self {
        Self { ends_on: Some(condition), ..self }
    }

    /// Puts `prefix` before the name of each added column.
    #[must_use]
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    pub(crate) fn plan(self, table: LogicalPlan, grain: Grain) -> Result<LogicalPlan> {
        let (job, count) = if grain == Grain::PerEvent { (&SESSIONIZE, 2) } else { (&SESSIONS, 4) };
        let mut events = Events::new(job, table);
        let passed = match grain {
            Grain::PerEvent => {
                events.read(KEY, KEY, self.key).map(|_| all_columns(events.table()))?
            }
            Grain::PerSession => events.read_named_key(self.key)?,
        };
        events.read_time(self.time)?;
        if let Some(values) = self.split_on {
            events.read(scan::SPLIT, scan::SPLIT, values)?;
        }
        if let Some(condition) = self.ends_on {
            let flags = flags_of(job.function, [("ends_on", condition)], events.table())?;
            events.read(FLAGS, "ends_on", vec![flags])?;
        }
        events.constant("gap", Some(self.gap));
        events.constant("max_length", self.max_length);

        let (keys, number) = (events.columns(KEY), Added::Of(DataType::Int64));
        let node =
            events.node([number.clone(), Added::Time, Added::Time, number][..count].to_vec())?;
        let keys = keys.into_iter().map(|key| canonical_expr(key, node.schema())).try_collect()?;
        let columns = [
            ("session_number", added(0)),
            ("session_start", added(1)),
            ("session_id", id::of(added(1), keys)),
            ("session_end", added(2)),
            ("events", added(3)),
        ];
        output(job.function, node, passed, &self.prefix, columns.into_iter().take(count + 1))
    }
}

/// The window function `sessionize(time, gap)`. Give it its window with
/// [`ExprFunctionExt`](datafusion::logical_expr::ExprFunctionExt).
pub fn sessionize(time: Expr, gap: Expr) -> Expr {
    window::udwf().call(vec![time, gap])
}

/// The aggregate `session_count(time, gap)`.
pub fn session_count(time: Expr, gap: Expr) -> Expr {
    count::SESSION_COUNT.udaf().call(vec![time, gap])
}

fn plan_sql(
    mut tables: Vec<LogicalPlan>,
    given: &mut Arguments<'_>,
    grain: Grain,
) -> Result<LogicalPlan> {
    let table = tables.remove(0);
    let schema = table.schema();
    let sessions = Sessions {
        key: given.required_exprs("key", schema)?,
        time: given.required_expr("time", schema)?,
        gap: given.required_expr("gap", schema)?,
        max_length: given.expr("max_length", schema)?,
        split_on: given.exprs("split_on", schema)?,
        ends_on: given.expr("ends_on", schema)?,
        prefix: given.text("prefix", schema)?.unwrap_or_default(),
    };
    sessions.plan(table, grain)
}

pub(super) fn add_to(registry: &mut Registry) {
    let options = const {
        &[
            ArgumentKind::Columns.required("key"),
            ArgumentKind::Column.required("time"),
            ArgumentKind::Constant.required("gap"),
            ArgumentKind::Constant.optional("max_length"),
            ArgumentKind::Columns.optional("split_on"),
            ArgumentKind::Column.optional("ends_on"),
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
    registry.windows.push(window::udwf());
    registry.scalars.push(id::udf().into());
    registry.operators.push((keyed::NAME, operator::recognize));
    registry.docs.extend(docs::DOCS);
    registry.add(&count::SESSION_COUNT);
}
