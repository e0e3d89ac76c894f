//! `EXPLAIN ANALYZE` of a job: each stage's operators, with their metrics over all tasks.

use std::fmt::Write;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::{JobStageMetrics, OperatorMetricsSet};
use datafusion::arrow::array::{RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::metrics::MetricsSet;

use crate::settings::{SHUFFLE_BYTES, SHUFFLE_ROWS};

pub fn report(stages: Vec<JobStageMetrics>, schema: SchemaRef) -> Result<RecordBatch> {
    let (mut titles, mut plans) = (Vec::new(), Vec::new());
    let (mut rows, mut bytes) = (0, 0);
    // Its files are the result.
    let last = stages.iter().map(|stage| stage.stage_id).max();
    for stage in stages {
        let mut plan = String::new();
        for operator in stage.operators {
            let metrics: Result<MetricsSet, _> =
                OperatorMetricsSet { metrics: operator.metrics }.try_into();
            let metrics = metrics.map_err(BallistaError::into_datafusion)?.aggregate_by_name();
            if Some(stage.stage_id) != last {
                let sum = |name| metrics.sum_by_name(name).map_or(0, |sum| sum.as_usize());
                (rows, bytes) = (rows + sum(SHUFFLE_ROWS), bytes + sum(SHUFFLE_BYTES));
            }
            let (indent, name) = ("  ".repeat(operator.depth as usize), operator.operator_desc);
            writeln!(
                plan,
                "{indent}{name}, metrics=[{}]",
                metrics.sorted_for_display().timestamps_removed()
            )?;
        }
        titles.push(format!("Stage {}, {} partitions", stage.stage_id, stage.partitions));
        plans.push(plan);
    }
    titles.push("Shuffled".to_owned());
    plans.push(format!("{rows} rows, {bytes} bytes"));
    let columns = [titles, plans].map(|texts| Arc::new(StringArray::from(texts)) as _);
    Ok(RecordBatch::try_new(schema, columns.into())?)
}
