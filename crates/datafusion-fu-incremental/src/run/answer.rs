//! The query's rows, from merged state or from scratch.

use std::sync::Arc;

use chrono::NaiveDate;
use datafusion::arrow::array::{Date32Array, RecordBatch};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::DataFrame;
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};

use crate::common::lazy;
use crate::common::lazy::Batches;
use crate::query::{self, Split};
use crate::run::refresh::Refresh;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Way {
    /// From scratch only if the query has no split.
    FromState,
    FromScratch,
}

pub(crate) fn frame(refresh: &Arc<Refresh>, way: Way) -> Result<DataFrame> {
    let (run_plan, refresh) = (&refresh.run_plan, Arc::clone(refresh));
    let rows = lazy::partition(&run_plan.schema, move |_| ready(Ok(batches(&refresh, way))));
    let plan =
        LogicalPlanBuilder::scan("incremental", provider_as_source(lazy::table(rows)?), None)?;
    Ok(DataFrame::new(run_plan.state.clone(), plan.build()?))
}

pub(crate) fn batches(refresh: &Arc<Refresh>, way: Way) -> Batches {
    let days = match refresh.run_plan.job.per_day {
        true => (0..refresh.run_plan.present.len()).map(Some).collect(),
        false => vec![None],
    };
    let refresh = Arc::clone(refresh);
    stream::iter(days).then(move |day| run(Arc::clone(&refresh), way, day)).try_flatten().boxed()
}

/// `day` counts among those present; without it, the answer is the whole window's.
async fn run(refresh: Arc<Refresh>, way: Way, day: Option<usize>) -> Result<Batches> {
    let run_plan = &refresh.run_plan;
    let dates = day.map_or(&run_plan.present[..], |day| &run_plan.present[day..=day]);
    let plan = match (&run_plan.split, way) {
        (Some(split), Way::FromState) => over_state(&refresh, split, day)?,
        (None, Way::FromState) => {
            run_plan.meter.days.lock().extend(dates);
            query::over(&run_plan.query, &run_plan.tables_of(dates, &run_plan.meter)?)?
        }
        (_, Way::FromScratch) => {
            query::over(&run_plan.query, &run_plan.tables_of(dates, &Arc::default())?)?
        }
    };
    let plan = run_plan.state.create_physical_plan(&plan).await?;
    let rows = execute_stream(plan, run_plan.state.task_ctx())?;
    let (schema, date) = (Arc::clone(&run_plan.schema), day.map(|day| run_plan.present[day]));
    let added = date.filter(|_| schema.fields().len() > rows.schema().fields().len());
    let shaped = move |batch: Result<RecordBatch>| match added {
        Some(date) => lazy::conform(&with_day(date, &batch?)?, &schema),
        None => lazy::conform(&batch?, &schema),
    };
    Ok(rows.map(shaped).boxed())
}

fn over_state(refresh: &Arc<Refresh>, split: &Split, day: Option<usize>) -> Result<LogicalPlan> {
    let replace = |node: LogicalPlan| {
        let is_node = |aggregate| matches!(&node, LogicalPlan::Aggregate(own) if query::is_same(own, aggregate));
        let Some(index) = split.aggregates.iter().position(is_node) else {
            return Ok(Transformed::no(node));
        };
        let (refresh, part) = (Arc::clone(refresh), Arc::clone(&refresh.parts[index]));
        let nodes = day.map_or(&part.cover[..], |day| &part.days[day..=day]).to_vec();
        let rows = lazy::partition(&lazy::numbered(node.schema()), move |_| {
            Arc::clone(&refresh).merged(Arc::clone(&part), nodes.clone())
        });
        let merged =
            lazy::standing_in(format!("state_{index}"), lazy::table(rows)?, node.schema())?;
        Ok(Transformed::new(merged, true, TreeNodeRecursion::Jump))
    };
    Ok(split.plan.clone().transform_down_with_subqueries(replace)?.data)
}

fn with_day(date: NaiveDate, batch: &RecordBatch) -> Result<RecordBatch> {
    let days = Arc::new(Date32Array::from_value(date.to_epoch_days(), batch.num_rows())) as _;
    let columns = [days].into_iter().chain(batch.columns().iter().cloned());
    Ok(RecordBatch::try_from_iter(columns.map(|column| ("", column)))?)
}
