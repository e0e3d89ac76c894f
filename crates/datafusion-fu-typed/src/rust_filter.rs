//! A filter that runs a Rust closure on decoded rows.
//!
//! It is a table and not a function, since the optimizer merges filters, and would show the
//! closure rows that an earlier one has dropped.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::Result;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{LogicalPlanBuilder, UNNAMED_TABLE};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::prelude::DataFrame;
use futures::TryFutureExt;

use crate::{Row, decode};

pub fn filter<T: Row>(
    input: DataFrame,
    keep: impl Fn(&T) -> bool + Send + Sync + 'static,
) -> Result<DataFrame> {
    let schema = Arc::clone(input.schema().inner());
    let (state, _) = input.clone().into_parts();
    let rows = Arc::new(KeptRows { input, schema: Arc::clone(&schema), keep: Arc::new(keep) });
    let table = provider_as_source(Arc::new(StreamingTable::try_new(schema, vec![rows])?));
    Ok(DataFrame::new(state, LogicalPlanBuilder::scan(UNNAMED_TABLE, table, None)?.build()?))
}

struct KeptRows<T> {
    input: DataFrame,
    schema: SchemaRef,
    keep: Arc<dyn Fn(&T) -> bool + Send + Sync>,
}

impl<T: Row> PartitionStream for KeptRows<T> {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let keep = Arc::clone(&self.keep);
        let filter = move |batch: RecordBatch| {
            let kept: BooleanArray = decode::rows(&batch)?.iter().map(&*keep).collect();
            Ok(filter_record_batch(&batch, &kept)?)
        };
        let batches = decode::map_batches(self.input.clone(), filter).try_flatten_stream();
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}

impl<T> fmt::Debug for KeptRows<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("filter_rust")
    }
}
