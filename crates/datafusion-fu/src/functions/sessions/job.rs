//! `sessionize` and `sessions` as DataFusion's nodes: a window, and for `sessions` a GROUP BY above
//! it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, DFSchemaRef, Result};
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, WindowFrame, ident, lit,
};
use itertools::Itertools;

use super::gap::{GAP_EXAMPLE, Gap, time_type};
use super::sessionizer::Output;
use super::{Sessions, id, window};
use crate::planner::table_function::{
    Call, GroupedKey, OperationNode, TableOperation, all_columns, named_keys, row_exprs, with_added,
};
use crate::udf::canonical::canonical_expr;
use crate::udf::constant;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Grain {
    PerEvent,
    PerSession,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SessionJob {
    grain: Grain,
    prefix: String,
}

const TIME: &str = "__fu_time";
const NUMBER: &str = "__fu_number";
const START: &str = "__fu_start";
const END: &str = "__fu_end";
const EVENTS: &str = "__fu_events";

pub(super) fn plan(
    mut table: LogicalPlan,
    arguments: Sessions,
    grain: Grain,
) -> Result<LogicalPlan> {
    let job = SessionJob { grain, prefix: arguments.prefix };
    let mut key = row_exprs(job.name(), "key", arguments.key, &table)?;
    let mut time = row_exprs(job.name(), "time", vec![arguments.time], &table)?;
    if grain == Grain::PerSession {
        // With the keys named below the job, a filter on `key_1` passes down like any other.
        let columns = named_keys(job.name(), key)?.into_iter().chain([time.remove(0).alias(TIME)]);
        table = LogicalPlanBuilder::new(table).project(columns)?.build()?;
        key = all_columns(&table);
        time.extend(key.pop());
    }
    let arguments = vec![("key", key), ("time", time), ("gap", vec![arguments.gap])];
    OperationNode::plan(job, Call { tables: vec![table], arguments })
}

impl TableOperation for SessionJob {
    fn name(&self) -> &'static str {
        match self.grain {
            Grain::PerEvent => "sessionize",
            Grain::PerSession => "sessions",
        }
    }

    fn schema(&self, call: &Call) -> Result<DFSchemaRef> {
        let (name, input) = (self.name(), call.tables[0].schema());
        let time = time_type(name, &call.expr("time").get_type(input)?)?;
        if let Some(gap) = constant::logical(name, "gap", call.expr("gap"), GAP_EXAMPLE)? {
            Gap::new(name, &time, &gap)?;
        }
        let types = [DataType::Int64, time.clone(), DataType::Utf8, time, DataType::Int64];
        let added =
            self.added_names().zip(types).map(|(name, t)| Field::new(name, t, true)).collect();
        let schema = match self.grain {
            Grain::PerEvent => with_added(name, input, added),
            Grain::PerSession => {
                let key = |key: &Expr| {
                    key.to_field(input).map(|(_, field)| Field::clone(&field).with_nullable(true))
                };
                let keys: Vec<_> = call.exprs("key").iter().map(key).try_collect()?;
                with_added(
                    name,
                    &DFSchema::from_unqualified_fields(keys.into(), Default::default())?,
                    added,
                )
            }
        };
        schema.map(Arc::new)
    }

    fn needed_columns(&self, call: &Call, read: &[usize]) -> Vec<Vec<usize>> {
        let passed_on = match self.grain {
            Grain::PerEvent => call.tables[0].schema().fields().len(),
            Grain::PerSession => 0,
        };
        vec![read.iter().copied().filter(|index| *index < passed_on).collect()]
    }

    fn lower(&self, call: &Call) -> Result<LogicalPlan> {
        let mut events = Events::new(call)?;
        let gap = call.expr("gap");
        let (plan, mut output, added) = match self.grain {
            Grain::PerEvent => {
                let windows = [
                    events.over(Output::Number, gap, NUMBER),
                    events.over(Output::Start, gap, START),
                ];
                let added = vec![ident(NUMBER), ident(START), id::of(ident(START), events.keys)];
                (events.plan.window(windows)?, all_columns(&call.tables[0]), added)
            }
            Grain::PerSession => {
                let number = events.over(Output::Number, gap, NUMBER);
                events.plan = events.plan.window([number])?;
                let grouped = |(index, key)| {
                    GroupedKey::new(key, &format!("__fu_group_{index}"), events.plan.schema())
                };
                let keys: Vec<_> =
                    call.exprs("key").iter().enumerate().map(grouped).try_collect()?;
                let group_by = keys.iter().map(|key| key.group_by.clone()).chain([ident(NUMBER)]);
                let time = events.time;
                let aggregates = [
                    min(time.clone()).alias(START),
                    max(time).alias(END),
                    count(lit(1)).alias(EVENTS),
                ];
                let aggregates =
                    keys.iter().filter_map(|key| key.aggregate.clone()).chain(aggregates);
                // NULL times form a group of their own, which is cheaper to drop than its rows.
                let plan = events
                    .plan
                    .aggregate(group_by, aggregates)?
                    .filter(ident(START).is_not_null())?;
                let keys: Vec<_> = keys.into_iter().map(|key| key.output).collect();
                let id = id::of(ident(START), keys.clone());
                let names = call.exprs("key").iter().map(|key| key.qualified_name().1);
                let output =
                    keys.into_iter().zip(names).map(|(key, name)| key.alias(name)).collect();
                (plan, output, vec![ident(NUMBER), ident(START), id, ident(END), ident(EVENTS)])
            }
        };
        output
            .extend(added.into_iter().zip(self.added_names()).map(|(expr, name)| expr.alias(name)));
        plan.project(output)?.build()
    }
}

impl SessionJob {
    fn added_names(&self) -> impl Iterator<Item = String> {
        let names = ["session_number", "session_start", "session_id", "session_end", "events"];
        let count = if self.grain == Grain::PerEvent { 3 } else { names.len() };
        names.into_iter().take(count).map(|name| format!("{}{name}", self.prefix))
    }
}

/// The table, with its keys and time in canonical form as columns, each computed once.
struct Events {
    plan: LogicalPlanBuilder,
    keys: Vec<Expr>,
    time: Expr,
}

impl Events {
    fn new(call: &Call) -> Result<Self> {
        let (table, mut columns) = (&call.tables[0], all_columns(&call.tables[0]));
        let mut as_column = |expr: &Expr| -> Result<Expr> {
            let expr = canonical_expr(expr.clone(), table.schema())?;
            if matches!(expr, Expr::Column(_)) {
                return Ok(expr);
            }
            let name = format!("__fu_column_{}", columns.len());
            columns.push(expr.alias(&name));
            Ok(ident(name))
        };
        let keys = call.exprs("key").iter().map(&mut as_column).try_collect()?;
        let time = as_column(call.expr("time"))?;
        Ok(Self { plan: LogicalPlanBuilder::new(table.clone()).project(columns)?, keys, time })
    }

    fn over(&self, output: Output, gap: &Expr, name: &str) -> Expr {
        let mut call =
            WindowFunction::new(window::udwf(output), vec![self.time.clone(), gap.clone()]);
        call.params.partition_by = self.keys.iter().unique().cloned().collect();
        call.params.order_by = vec![self.time.clone().sort(true, false)];
        call.params.window_frame = WindowFrame::new(Some(true));
        Expr::from(call).alias(name)
    }
}
