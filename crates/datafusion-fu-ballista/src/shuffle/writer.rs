//! A task that splits its rows by hash, and writes them as blocks.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::execution_plans::SortShuffleWriterExec;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_core::utils::collect_plan_metrics;
use ballista_executor::execution_engine::QueryStageExecutor;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::runtime::JoinSet;
use datafusion::common::utils::memory::{RecordBatchMemoryCounter, get_record_batch_memory_size};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::repartition::BatchPartitioner;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use futures::TryStreamExt;
use parking_lot::Mutex;

use super::block;
use super::files::{Files, Folder, finish};
use crate::Plan;

/// Rows wait until each partition has half a batch of them, or they take this many bytes.
const STAGED_BYTES: usize = 32 << 20;
/// The rows that wait, their concatenation, and that in order of partition.
const COPIES: usize = 3;

#[derive(Debug, Clone)]
pub struct BlockWriter {
    rows: Plan,
    partitioning: Partitioning,
    folder: Folder,
    metrics: ExecutionPlanMetricsSet,
}

impl BlockWriter {
    pub fn replacing(writer: &SortShuffleWriterExec, folder: Folder) -> Self {
        let (rows, partitioning) = (writer.children()[0], writer.shuffle_output_partitioning());
        let metrics = ExecutionPlanMetricsSet::new();
        Self { rows: Arc::clone(rows), partitioning: partitioning.clone(), folder, metrics }
    }

    /// Writes one partition of the input to the `files` of all partitions of the output.
    async fn write(
        self,
        input: usize,
        context: Arc<TaskContext>,
        files: Arc<[Mutex<Files>]>,
    ) -> Result<()> {
        let (metrics, size) =
            (BaselineMetrics::new(&self.metrics, input), context.session_config().batch_size());
        let claim = MemoryConsumer::new("BlockWriter").with_can_spill(true);
        let claim = claim.register(context.memory_pool());
        // It hashes as Ballista's writer does, which the other side of a join may use.
        let mut partitioner =
            BatchPartitioner::try_new(self.partitioning.clone(), Default::default(), input, 1)?;
        let mut flush = |staged: &mut Vec<RecordBatch>| -> Result<()> {
            let _timer = metrics.elapsed_compute().timer();
            let rows = match &std::mem::take(staged)[..] {
                [] => return Ok(()),
                [rows] => rows.clone(),
                several => concat_batches(several[0].schema_ref(), several)?,
            };
            metrics.record_output(rows.num_rows());
            let (count, mut counter) = (rows.num_rows(), RecordBatchMemoryCounter::default());
            let parts = partitioner.partition_iter(rows)?.collect::<Result<Vec<_>>>()?;
            let bytes: usize = parts.iter().map(|(_, rows)| counter.count_batch(rows)).sum();
            for (partition, rows) in parts {
                for start in (0..rows.num_rows()).step_by(size) {
                    let own = size.min(rows.num_rows() - start);
                    let block = block::encode(&rows.slice(start, own))?;
                    files[partition].lock().push(&self.folder, block, own, bytes * own / count)?;
                }
            }
            Ok(())
        };
        let mut batches = self.rows.execute(input, Arc::clone(&context))?;
        let (mut staged, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(mut batch) = batches.try_next().await? {
            let (count, wanted) = (batch.num_rows(), files.len() * size / 2);
            // It may be a slice of far more rows, which would fill the stage alone.
            if count < wanted && get_record_batch_memory_size(&batch) > STAGED_BYTES / 16 {
                batch = copied(&batch)?;
            }
            let own = get_record_batch_memory_size(&batch);
            if bytes + own > STAGED_BYTES {
                flush(&mut staged)?;
                (rows, bytes) = (0, 0);
            }
            (rows, bytes) = (rows + count, bytes + own);
            staged.extend((count > 0).then_some(batch));
            if rows >= wanted || claim.try_resize(COPIES * bytes).is_err() {
                flush(&mut staged)?;
                (rows, bytes) = (0, 0);
                claim.free();
            }
            tokio::task::consume_budget().await;
        }
        flush(&mut staged)
    }
}

/// `rows` in buffers of their own.
fn copied(rows: &RecordBatch) -> Result<RecordBatch> {
    let all = UInt32Array::from_iter_values(0..rows.num_rows() as u32);
    let copy = |column: &ArrayRef| -> Result<ArrayRef> {
        Ok(match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => take(column, &all, None)?,
        })
    };
    Ok(RecordBatch::try_new(
        rows.schema(),
        rows.columns().iter().map(copy).collect::<Result<_>>()?,
    )?)
}

impl fmt::Display for BlockWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BlockWriter: partitioning={}", self.partitioning)
    }
}

#[async_trait]
impl QueryStageExecutor for BlockWriter {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let partitions = 0..self.partitioning.partition_count();
        let files: Arc<[_]> = partitions.map(|own| Mutex::new(Files::new(task, own))).collect();
        let mut writes = JoinSet::new();
        for input in 0..self.rows.output_partitioning().partition_count() {
            writes.spawn(self.clone().write(input, Arc::clone(&context), Arc::clone(&files)));
        }
        while let Some(outcome) = writes.join_next().await {
            outcome.map_err(|error| DataFusionError::ExecutionJoin(error.into()))??;
        }
        finish(&self.folder, &files, task)
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        let below = collect_plan_metrics(self.rows.as_ref());
        [self.metrics.clone_inner()].into_iter().chain(below).collect()
    }
}
