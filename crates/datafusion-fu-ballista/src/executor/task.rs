//! A task that stops when it is cancelled, and whose error can be read. Ballista reports a
//! cancelled task as ended, but its work goes on to the end of the stage.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;

use async_trait::async_trait;
use ballista_core::serde::protobuf::{
    RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport,
};
use ballista_executor::execution_engine::QueryStageExecutor;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, replace_children_if_necessary,
};
use futures::{FutureExt, StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::written::Written;
use crate::Plan;
use crate::workarounds::{failure, unions};

#[derive(Debug)]
pub struct Task {
    inner: Arc<dyn QueryStageExecutor>,
    written: Written,
    /// Which of the operators' metrics to report.
    reported: Vec<bool>,
    ended: CancellationToken,
}

impl Task {
    pub fn new(
        writer: Plan,
        written: Written,
        inner: impl FnOnce(Plan) -> Result<Arc<dyn QueryStageExecutor>>,
    ) -> Result<Self> {
        let (ended, reported) = (CancellationToken::new(), unions::known_to_scheduler(&writer));
        let until_end = |rows: &Plan| {
            Arc::new(UntilEnd { rows: Arc::clone(rows), ended: ended.clone() }) as Plan
        };
        let inputs = writer.children().into_iter().map(until_end).collect();
        Ok(Self {
            inner: inner(replace_children_if_necessary(writer, inputs)?)?,
            written,
            reported,
            ended,
        })
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.inner, f)
    }
}

#[async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let _running = self.ended.drop_guard_ref();
        let parts = self.inner.execute_query_stage(task, context).await;
        parts.inspect(|parts| self.written.count(parts)).map_err(failure::with_message)
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        let mut operators = self.inner.collect_plan_metrics();
        let mut reported = self.reported.iter();
        operators.retain(|_| reported.next().is_none_or(|is_known| *is_known));
        if let Some(writer) = operators.first_mut() {
            self.written.metrics().into_iter().for_each(|metric| writer.push(metric));
        }
        operators
    }

    fn collect_runtime_stats_reports(&self) -> Vec<RuntimeStatsReport> {
        self.inner.collect_runtime_stats_reports()
    }

    fn collect_window_state_reports(&self) -> Result<Vec<WindowStateReport>> {
        self.inner.collect_window_state_reports()
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.inner.collect_column_stats()
    }
}

/// It must have no metrics: the scheduler matches those to its own plan by position.
#[derive(Debug)]
struct UntilEnd {
    rows: Plan,
    ended: CancellationToken,
}

impl DisplayAs for UntilEnd {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for UntilEnd {
    fn name(&self) -> &str {
        "UntilEnd"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.rows.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.rows]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { rows: inputs.swap_remove(0), ended: self.ended.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let mut batches = self.rows.execute(partition, context)?;
        let mut ended = Box::pin(self.ended.clone().cancelled_owned());
        let batches = stream::poll_fn(move |cx| match ended.poll_unpin(cx) {
            Poll::Ready(()) => Poll::Ready(Some(exec_err!("the task has ended"))),
            Poll::Pending => batches.poll_next_unpin(cx),
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
