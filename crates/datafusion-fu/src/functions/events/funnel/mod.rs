//! `funnel` and `funnel_summary`: how far each key gets through some steps, in order.

mod chain;
mod matching;
mod scan;
mod summary;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, plan_err};
use datafusion::functions::core::expr_fn::nullif;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use itertools::Itertools;

use super::builder::{Events, output};
use super::flags::{MAX_FLAGS, flags_of};
use super::job::{FLAGS, Job, KEY};
use super::operation::{Added, added};
use crate::planner::registry::Registry;
use crate::planner::table_function::{ArgumentKind, Arguments, NamedArgument, TableFunction};
use crate::udf::doc::{FunctionDoc, FunctionKind};
pub(super) use scan::{FUNNEL, STEP_TIMES};
pub(super) use summary::{STEP_MEDIANS, STEP_SHARES};

const SUMMARY: &str = "funnel_summary";
const STEPS: &str = "steps";
const LEVEL: &str = "level";

/// The arguments of [`DataFrameExt::funnel`](crate::DataFrameExt::funnel) and
/// [`DataFrameExt::funnel_summary`](crate::DataFrameExt::funnel_summary).
#[derive(Debug, Clone)]
pub struct Funnel {
    key: Vec<Expr>,
    time: Expr,
    steps: Vec<(String, Expr)>,
    within: Option<Expr>,
    strict: Option<Expr>,
    prefix: String,
}

impl Funnel {
    /// Each of `steps` is a label and a condition.
    pub fn new(
        key: impl IntoIterator<Item = Expr>,
        time: Expr,
        steps: impl IntoIterator<Item = (impl Into<String>, Expr)>,
    ) -> Self {
        let steps = steps.into_iter().map(|(label, condition)| (label.into(), condition)).collect();
        let key = key.into_iter().collect();
        Self { key, time, steps, within: None, strict: None, prefix: String::new() }
    }

    /// The last step may be at most this long after the first: an interval or text such as
    /// `lit("1h")`, or a number if the time is one.
    #[must_use]
    pub fn with_within(self, within: Expr) -> Self {
        Self { within: Some(within), ..self }
    }

    /// Whether each step must be later than the one before.
    #[must_use]
    pub fn with_strict(self, strict: bool) -> Self {
        Self { strict: Some(lit(strict)), ..self }
    }

    /// Puts `prefix` before the name of each column that `funnel` adds.
    #[must_use]
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    fn labels(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|(label, _)| label.as_str())
    }

    /// The call with all but its key.
    fn events(&self, job: &'static Job, table: LogicalPlan) -> Result<Events> {
        let (function, count) = (job.function, self.steps.len());
        if !(1..=MAX_FLAGS).contains(&count) {
            return plan_err!(
                "{function}: steps must have 1 to {MAX_FLAGS} steps, got {count}; write steps => \
                 {{viewed: kind = 'view', bought: kind = 'buy'}}"
            );
        }
        if let Some(label) = self.labels().duplicates().next() {
            return plan_err!(
                "{function}: each step needs a label of its own, got {label:?} twice; rename one"
            );
        }
        let names = self.labels().map(|label| format!("step {label}")).collect_vec();
        let conditions =
            names.iter().map(String::as_str).zip(self.steps.iter().map(|own| own.1.clone()));
        // NULL leaves out the events that meet no step.
        let flags = nullif(flags_of(function, conditions, &table)?, lit(0_u32));
        let mut events = Events::new(job, table);
        events.read_time(self.time.clone())?;
        events.read(FLAGS, STEPS, vec![flags])?;
        events.constant(STEPS, Some(lit(count as u64)));
        events.constant("within", self.within.clone());
        events.constant("strict", self.strict.clone());
        Ok(events)
    }

    pub(crate) fn plan(self, table: LogicalPlan) -> Result<LogicalPlan> {
        if self.labels().contains(&LEVEL) {
            return plan_err!(
                "funnel: a step needs another label than the column {LEVEL:?}, got that; rename it"
            );
        }
        let mut events = self.events(&FUNNEL, table)?;
        let keys = events.read_named_key(self.key.clone())?;
        let types =
            [Added::Of(DataType::Int64)].into_iter().chain(self.labels().map(|_| Added::Time));
        let columns = [LEVEL].into_iter().chain(self.labels()).zip((0..).map(added));
        output(FUNNEL.function, events.node(types.collect())?, keys, &self.prefix, columns)
    }

    pub(crate) fn plan_summary(self, table: LogicalPlan) -> Result<LogicalPlan> {
        let mut events = self.events(&STEP_TIMES, table)?;
        events.read(KEY, KEY, self.key.clone())?;
        summary::plan(events, &self.labels().collect_vec())
    }
}

fn from_sql(table: &LogicalPlan, given: &mut Arguments<'_>) -> Result<Funnel> {
    let schema = table.schema();
    let (key, time) = (given.required_exprs("key", schema)?, given.required_expr("time", schema)?);
    let steps = given.labelled(STEPS, schema)?;
    Ok(Funnel {
        key,
        time,
        steps: given.required(STEPS, steps)?,
        within: given.expr("within", schema)?,
        strict: given.expr("strict", schema)?,
        prefix: given.text("prefix", schema)?.unwrap_or_default(),
    })
}

static OPTIONS: [NamedArgument; 6] = [
    ArgumentKind::Columns.required("key"),
    ArgumentKind::Column.required("time"),
    ArgumentKind::LabelledColumns.required(STEPS),
    ArgumentKind::Constant.optional("within"),
    ArgumentKind::Constant.optional("strict"),
    ArgumentKind::Constant.optional("prefix"),
];

pub(super) fn add_to(registry: &mut Registry) {
    registry.table_functions.push(TableFunction {
        name: FUNNEL.function,
        tables: &["t"],
        options: &OPTIONS,
        usage: "funnel(t, key => k, time => ts, steps => {viewed: kind = 'view', bought: kind = 'buy'})",
        plan: |mut tables, given| from_sql(&tables[0], given)?.plan(tables.remove(0)),
    });
    registry.table_functions.push(TableFunction {
        name: SUMMARY,
        tables: &["t"],
        options: &OPTIONS[..5],
        usage: "funnel_summary(t, key => k, time => ts, steps => {viewed: kind = 'view', bought: kind = 'buy'})",
        plan: |mut tables, given| from_sql(&tables[0], given)?.plan_summary(tables.remove(0)),
    });
    registry.docs.push(FunctionDoc {
        name: FUNNEL.function,
        kind: FunctionKind::Table,
        syntax: "funnel(t, key => k, time => ts, steps => {label: condition, ...}\n    \
            [, within => '1h'] [, strict => true] [, prefix => 's_'])",
        description: "Gives how far each key gets through up to 32 steps, in order. There is a row \
            for each key that meets the first step. It has the key, `level` (the number of steps \
            reached), and a column for each step, with its time or NULL.\n\n\
            Each step takes a different row, no earlier than that of the step before, and at most \
            `within` after that of the first. Rows of equal time may be taken in any order, unless \
            `strict` is true, which needs each step to be later. Of the ways to reach the most \
            steps, the earliest counts, compared step by step. Rows with a NULL time are left out.",
        example: "WITH t(k, ts, kind) AS (VALUES ('a', 0, 'view'), ('a', 50, 'view'), ('a', 70, 'buy'), ('b', 5, 'view'))\n\
            SELECT * FROM funnel(t, key => k, time => ts, within => 60,\n  \
            steps => {viewed: kind = 'view', bought: kind = 'buy'})\nORDER BY k",
        result: "k | level | viewed | bought\na | 2 | 50 | 70\nb | 1 | 5 | NULL",
    });
    registry.docs.push(FunctionDoc {
        name: SUMMARY,
        kind: FunctionKind::Table,
        syntax: "funnel_summary(t, key => k, time => ts, steps => {label: condition, ...}\n    \
            [, within => '1h'] [, strict => true])",
        description: "Counts the keys that reach each step of a `funnel`. Each step has a row with \
            `step` (from 1), `label`, `reached`, the shares `of_previous` and `of_first`, and \
            `median_time`, which is the exact lower median of the time from the step before. A \
            share of no keys is NULL.",
        example: "WITH t(k, ts, kind) AS (VALUES ('a', 50, 'view'), ('a', 70, 'buy'), ('b', 5, 'view'))\n\
            SELECT * FROM funnel_summary(t, key => k, time => ts,\n  \
            steps => {viewed: kind = 'view', bought: kind = 'buy'})\nORDER BY step",
        result: "step | label | reached | of_previous | of_first | median_time\n\
            1 | viewed | 2 | NULL | 1.0 | NULL\n2 | bought | 1 | 0.5 | 0.5 | 20",
    });
}
