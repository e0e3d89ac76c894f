//! Runs DataFusion's operators on a stream of ours.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::Batches;

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// A plan of one partition that gives `batches`, once.
pub(crate) fn source(schema: SchemaRef, batches: Batches) -> Result<Plan> {
    sorted_source(schema, batches, None)
}

/// As [`source`], for batches that are known to be in `order`.
pub(crate) fn sorted_source(
    schema: SchemaRef,
    batches: Batches,
    order: Option<LexOrdering>,
) -> Result<Plan> {
    let once = Once { schema: Arc::clone(&schema), batches: Mutex::new(Some(batches)) };
    Ok(Arc::new(StreamingTableExec::try_new(
        schema,
        vec![Arc::new(once)],
        None,
        order,
        false,
        None,
    )?))
}

struct Once {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

impl std::fmt::Debug for Once {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Once")
    }
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let again =
            || stream::iter([Err(internal_datafusion_err!("a part was read twice"))]).boxed();
        let batches = self.batches.lock().take().unwrap_or_else(again);
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

pub(crate) fn in_batches(rows: RecordBatch, size: usize) -> impl Iterator<Item = RecordBatch> {
    let count = rows.num_rows();
    (0..count).step_by(size).map(move |start| rows.slice(start, size.min(count - start)))
}
