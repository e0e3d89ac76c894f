//! `retention`: how many keys of each cohort are active in each later period.

mod cells;
mod cohorts;
mod periods;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast, ident, lit};

use super::builder::Events;
use super::flags::flags_of;
use super::job::{FLAGS, KEY, Setup, TIME};
use super::operation::{Added, added};
use super::time::time_type;
use crate::common::zones::zone_named;
use crate::planner::registry::Registry;
use crate::planner::table_function::{ArgumentKind, Arguments, TableFunction, row_exprs};
use crate::udf::constant;
use crate::udf::doc::{FunctionDoc, FunctionKind};
pub(super) use {cells::CELLS, cohorts::COHORTS};

const NAME: &str = "retention";

/// The arguments of [`DataFrameExt::retention`](crate::DataFrameExt::retention).
#[derive(Debug, Clone)]
pub struct Retention {
    key: Vec<Expr>,
    time: Expr,
    period: Expr,
    start: Option<Expr>,
    active: Option<Expr>,
    periods: Option<Expr>,
    zone: Option<String>,
}

impl Retention {
    /// `period` is `"hour"`, `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`.
    pub fn new(key: impl IntoIterator<Item = Expr>, time: Expr, period: &str) -> Self {
        let (start, active, periods, zone) = Default::default();
        Self {
            key: key.into_iter().collect(),
            time,
            period: lit(period),
            start,
            active,
            periods,
            zone,
        }
    }

    /// Only an event that meets `condition` puts its key in a cohort.
    #[must_use]
    pub fn with_start(self, condition: Expr) -> Self {
        Self { start: Some(condition), ..self }
    }

    /// Only an event that meets `condition` retains its key.
    #[must_use]
    pub fn with_active(self, condition: Expr) -> Self {
        Self { active: Some(condition), ..self }
    }

    /// Gives only the first `periods` periods of each cohort.
    #[must_use]
    pub fn with_periods(self, periods: u64) -> Self {
        Self { periods: Some(lit(periods)), ..self }
    }

    /// Cuts periods in this time zone, and not in the column's.
    #[must_use]
    pub fn with_zone(self, zone: impl Into<String>) -> Self {
        Self { zone: Some(zone.into()), ..self }
    }

    pub(crate) fn plan(self, table: LogicalPlan) -> Result<LogicalPlan> {
        let time = row_exprs(NAME, TIME, vec![self.time], &table)?.remove(0);
        let time = match (self.zone, time_type(NAME, &time.get_type(table.schema())?)?) {
            (None, _) => time,
            (Some(zone), DataType::Timestamp(unit, Some(_))) => {
                zone_named(&zone)
                    .map_err(|cause| plan_datafusion_err!("{NAME}: {}", cause.message()))?;
                cast(time, DataType::Timestamp(unit, Some(zone.into())))
            }
            (Some(_), other) => {
                return plan_err!(
                    "{NAME}: zone needs a time that has a zone, got {other}; leave it out, or say \
                     which zone the time is in, as in time => ts AT TIME ZONE 'UTC'"
                );
            }
        };
        let mut events = Events::new(&COHORTS, table);
        events.read(KEY, KEY, self.key)?;
        let time = events.read_time(time)?;
        if self.start.is_some() || self.active.is_some() {
            let conditions = [("start", self.start), ("active", self.active)];
            let conditions = conditions.map(|(name, own)| (name, own.unwrap_or(lit(true))));
            let flags = flags_of(NAME, conditions, events.table())?;
            events.read(FLAGS, FLAGS, vec![flags])?;
        }
        let node = |mut events: Events, added| {
            events.constant("period", Some(self.period.clone()));
            events.constant("periods", self.periods.clone());
            events.node(added)
        };
        let number = Added::Of(DataType::Int64);
        let counts = node(events, vec![number.clone(); 3])?
            .aggregate([added(0), added(1)], [sum(added(2)).alias(cells::COUNT)])?
            .project([added(0).alias("cohort"), added(1).alias("number"), ident(cells::COUNT)])?;

        let mut counts = Events::new(&CELLS, counts.build()?);
        counts.read(TIME, TIME, vec![ident("cohort"), ident("number")])?;
        counts.read(cells::COUNT, cells::COUNT, vec![ident(cells::COUNT)])?;
        let float = |count| cast(count, DataType::Float64);
        let columns = [added(0), added(1), added(2), added(3), float(added(3)) / float(added(2))];
        let names = ["cohort", "period_number", "cohort_size", "retained", "rate"];
        node(counts, vec![Added::Of(time), number.clone(), number.clone(), number])?
            .project(columns.into_iter().zip(names).map(|(column, name)| column.alias(name)))?
            .build()
    }
}

/// How many periods of a cohort are wanted.
fn period_limit(setup: &Setup) -> Result<i64> {
    let given = setup.constant("periods").map(|own| constant::at_least_one(NAME, "periods", own));
    Ok(given.transpose()?.and_then(|count| count.try_into().ok()).unwrap_or(i64::MAX))
}

fn plan_sql(mut tables: Vec<LogicalPlan>, given: &mut Arguments<'_>) -> Result<LogicalPlan> {
    let table = tables.remove(0);
    let schema = table.schema();
    let retention = Retention {
        key: given.required_exprs("key", schema)?,
        time: given.required_expr("time", schema)?,
        period: given.required_expr("period", schema)?,
        start: given.expr("start", schema)?,
        active: given.expr("active", schema)?,
        periods: given.expr("periods", schema)?,
        zone: given.text_like("zone", "Europe/Paris", schema)?,
    };
    retention.plan(table)
}

pub(super) fn add_to(registry: &mut Registry) {
    registry.table_functions.push(TableFunction {
        name: NAME,
        tables: &["t"],
        options: const {
            &[
                ArgumentKind::Columns.required("key"),
                ArgumentKind::Column.required("time"),
                ArgumentKind::Constant.required("period"),
                ArgumentKind::Column.optional("start"),
                ArgumentKind::Column.optional("active"),
                ArgumentKind::Constant.optional("periods"),
                ArgumentKind::Constant.optional("zone"),
            ]
        },
        usage: "retention(t, key => k, time => ts, period => 'week')",
        plan: plan_sql,
    });
    registry.docs.push(FunctionDoc {
        name: NAME,
        kind: FunctionKind::Table,
        syntax: "retention(t, key => k, time => ts, period => 'week' [, start => condition] [, active => condition]\n    \
            [, periods => 8] [, zone => 'Europe/Paris'])",
        description: "Counts the keys of each cohort that are active in each later period. A key's \
            cohort is the period of its first row that meets `start`. It is retained in a period \
            that has a row which meets `active` and is no earlier than that first row. Both \
            conditions are true by default.\n\n\
            The columns are `cohort` (the period's start), `period_number` (from 0), `cohort_size`, \
            `retained` and `rate`. Each cohort has a row for every period up to the last in the \
            data, or for the first `periods` of those. `period` is `'hour'`, `'day'`, `'week'` (from \
            Monday), `'month'`, `'quarter'` or `'year'`, in the time's zone or in `zone`.",
        example: "WITH t(k, day) AS (VALUES ('a', DATE '2026-01-05'), ('b', DATE '2026-01-20'), ('a', DATE '2026-03-01'))\n\
            SELECT * FROM retention(t, key => k, time => day, period => 'month') ORDER BY period_number",
        result: "cohort | period_number | cohort_size | retained | rate\n2026-01-01 | 0 | 2 | 2 | 1.0\n\
            2026-01-01 | 1 | 2 | 0 | 0.0\n2026-01-01 | 2 | 2 | 1 | 0.5",
    });
}
