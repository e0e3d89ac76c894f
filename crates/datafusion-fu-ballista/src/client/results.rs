//! What comes back from the executors: rows.

use std::fmt::Display;
use std::sync::Arc;

use ballista_core::client::BallistaClient;
use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::PartitionLocation;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err, internal_err};
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

pub async fn fetch(
    part: PartitionLocation,
    config: SessionConfig,
    schema: SchemaRef,
) -> Result<BoxStream<'static, Result<RecordBatch>>> {
    let layout = part.layout();
    let (Some(executor), Some(id), Some(counts)) =
        (part.executor_meta, part.partition_id, part.partition_stats)
    else {
        return internal_err!("the scheduler did not say where a part of the result lies");
    };
    if counts.num_rows == 0 {
        return Ok(stream::empty().boxed());
    }
    let address = format!("{}:{}", executor.host, executor.port);
    let lost = move |cause: &dyn Display| {
        exec_datafusion_err!(
            "the executor at {address} did not deliver its part of the result ({cause}); run the query again"
        )
    };
    let settings = config.ballista_config();
    let client = BallistaClient::try_new(
        &executor.host,
        executor.port as u16,
        settings.grpc_client_max_message_size(),
        config.ballista_use_tls(),
        config.ballista_override_create_grpc_client_endpoint(),
        settings.io_retries_times() as u8,
        settings.io_retry_wait_time_ms() as u64,
        0,
        0,
    );
    let batches = async {
        client.await?.fetch_partition(&executor.id, &id.into(), part.file_id, layout, true).await
    };
    let batches = batches.await.map_err(|error| lost(&error))?;
    let mut due = counts.num_rows;
    let checked = move |batch: Option<Result<RecordBatch>>| match batch {
        Some(Ok(batch)) => {
            due -= batch.num_rows() as i64;
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Some(
                RecordBatch::try_new_with_options(
                    Arc::clone(&schema),
                    batch.columns().to_vec(),
                    &options,
                )
                .map_err(Into::into),
            )
        }
        Some(Err(error)) => Some(Err(lost(&error))),
        None => (due > 0).then(|| Err(lost(&format_args!("{due} rows are missing")))),
    };
    Ok(batches
        .map(Some)
        .chain(stream::iter([None]))
        .map(checked)
        .filter_map(std::future::ready)
        .boxed())
}
