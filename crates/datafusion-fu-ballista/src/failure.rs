//! A task's error on its way to the client. Ballista passes it on in Rust's debug form, at times
//! twice over, so the executor adds the message in a form that no quoting changes.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::serde::protobuf::{
    RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport,
};
use ballista_executor::execution_engine::QueryStageExecutor;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::MetricsSet;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const START: &str = "fu{";
const END: char = '}';
const ESCAPED: &AsciiSet = &CONTROLS.add(b'"').add(b'\'').add(b'\\').add(b'%').add(END as u8);

/// The error within the scheduler's account of a failed job.
pub fn cause_of(failure: &str) -> DataFusionError {
    let marked = failure.split_once(START).and_then(|(_, rest)| rest.split_once(END));
    let message = marked
        .map_or(failure.trim().into(), |(text, _)| percent_decode_str(text).decode_utf8_lossy());
    DataFusionError::Execution(
        message.strip_prefix("Execution error: ").unwrap_or(&message).to_owned(),
    )
}

#[derive(Debug)]
pub struct Legible(pub Arc<dyn QueryStageExecutor>);

impl fmt::Display for Legible {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

#[async_trait]
impl QueryStageExecutor for Legible {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        // As context, since the error's root decides whether Ballista tries again.
        self.0.execute_query_stage(task, context).await.map_err(|error| {
            let message = error.strip_backtrace();
            error.context(format!("{START}{}{END}", utf8_percent_encode(&message, ESCAPED)))
        })
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.0.collect_plan_metrics()
    }

    fn collect_runtime_stats_reports(&self) -> Vec<RuntimeStatsReport> {
        self.0.collect_runtime_stats_reports()
    }

    fn collect_window_state_reports(&self) -> Result<Vec<WindowStateReport>> {
        self.0.collect_window_state_reports()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.0.collect_column_stats()
    }
}
