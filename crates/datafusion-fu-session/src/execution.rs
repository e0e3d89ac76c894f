//! Runs a query where the session's observer can follow it.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::prelude::DataFrame;
use futures::{StreamExt, TryStreamExt};

use crate::options::SessionOptions;

/// Starts a query on the workers. Dropping the stream cancels it.
pub async fn start(frame: DataFrame) -> Result<SendableRecordBatchStream> {
    let (state, plan) = frame.into_parts();
    let plan = state.create_physical_plan(&plan).await?;
    if let Some(options) = state.config().get_extension::<SessionOptions>() {
        options.observer.started(&plan);
    }
    let mut batches = execute_stream(plan, state.task_ctx())?;
    let mut relay = RecordBatchReceiverStream::builder(batches.schema(), 2);
    let sender = relay.tx();
    relay.spawn(async move {
        while let Some(batch) = batches.next().await {
            // An error is sent too: returned, it would overtake the batches before it.
            let is_last = batch.is_err();
            if sender.send(batch).await.is_err() || is_last {
                break;
            }
        }
        Ok(())
    });
    Ok(relay.build())
}

/// The whole of a small result.
pub async fn collect(frame: DataFrame) -> Result<RecordBatch> {
    let batches = start(frame).await?;
    Ok(concat_batches(&batches.schema(), &batches.try_collect::<Vec<_>>().await?)?)
}
