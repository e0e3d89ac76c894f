//! Reads blocks through Ballista's reader, and decodes them.

use std::fmt;
use std::sync::Arc;

use ballista_core::execution_plans::{ShuffleReaderExec, stats_for_partitions};
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::BatchCoalescer;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricValue, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::{TryStreamExt, stream};

use super::{block, files};
use crate::Plan;

/// It shows no child, since the scheduler matches metrics to its own plan by position.
#[derive(Debug)]
pub struct BlockReaderExec {
    blocks: ShuffleReaderExec,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl BlockReaderExec {
    pub fn new(
        rows: &ShuffleReaderExec,
        connect: impl Fn(&ShuffleReaderExec) -> ShuffleReaderExec,
    ) -> Result<Self> {
        let (files, schema) = (rows.partition.clone(), Arc::clone(&files::SCHEMA));
        let partitioning = Partitioning::UnknownPartitioning(files.len());
        let mut blocks = ShuffleReaderExec::try_new(rows.stage_id, files, schema, partitioning)?;
        blocks.broadcast = rows.broadcast;
        let (properties, metrics) = (Arc::clone(rows.properties()), Default::default());
        Ok(Self { blocks: connect(&blocks), properties, metrics })
    }
}

impl DisplayAs for BlockReaderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for BlockReaderExec {
    fn name(&self) -> &str {
        "BlockReaderExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (config, schema) = (context.session_config(), self.schema());
        // Ballista would otherwise join a batch's worth of blocks.
        let one_by_one = TaskContext::default()
            .with_session_config(config.clone().with_batch_size(1))
            .with_runtime(context.runtime_env());
        let blocks = self.blocks.execute(partition, one_by_one.into())?;
        let coalescer = BatchCoalescer::new(Arc::clone(&schema), config.batch_size())
            .with_biggest_coalesce_batch_size(Some(config.batch_size() / 4));
        let files = &self.blocks.partition[if self.blocks.broadcast { 0 } else { partition }];
        let due = stats_for_partitions(0, files.iter().map(|file| file.partition_stats)).num_rows;
        let reading = Reading {
            blocks: Some(blocks),
            rows: coalescer,
            due: due.get_value().copied().unwrap_or(0),
            metrics: BaselineMetrics::new(&self.metrics, partition),
        };
        let next = async |mut own: Reading| Ok(own.next().await?.map(|rows| (rows, own)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, stream::try_unfold(reading, next))))
    }

    /// With the counts and times of fetching.
    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.metrics.clone_inner();
        for metric in self.blocks.metrics()?.iter() {
            if let MetricValue::Count { .. } | MetricValue::Time { .. } = metric.value() {
                all.push(Arc::clone(metric));
            }
        }
        Some(all)
    }
}

struct Reading {
    /// Until they end.
    blocks: Option<SendableRecordBatchStream>,
    rows: BatchCoalescer,
    /// How many more rows the writers have reported.
    due: usize,
    metrics: BaselineMetrics,
}

impl Reading {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(blocks) = self.blocks.as_mut().filter(|_| !self.rows.has_completed_batch()) {
            match blocks.try_next().await? {
                Some(blocks) => {
                    let _timer = self.metrics.elapsed_compute().timer();
                    for own in blocks.column(0).as_binary::<i64>().iter().flatten() {
                        let rows = block::decode(own, &self.rows.schema())?;
                        self.due = self.due.saturating_sub(rows.num_rows());
                        self.rows.push_batch(rows)?;
                    }
                }
                None if self.due > 0 => {
                    return exec_err!(
                        "a shuffle file lacks {} rows; run the query again",
                        self.due
                    );
                }
                None => {
                    self.blocks = None;
                    self.rows.finish_buffered_batch()?;
                }
            }
        }
        Ok(self.rows.next_completed_batch().map(|rows| rows.record_output(&self.metrics)))
    }
}
