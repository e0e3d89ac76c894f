//! What comes back from the executors: rows.

use std::fmt::Display;
use std::sync::Arc;

use ballista_core::extension::SessionConfigExt;
use ballista_core::serde::protobuf::PartitionLocation;
use ballista_core::utils::GrpcClientConfig;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_datafusion_err, internal_err};
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

use crate::workarounds::connections;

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
    let grpc = GrpcClientConfig::from(&config.ballista_config());
    let endpoint = config.ballista_override_create_grpc_client_endpoint();
    let client = connections::open(&executor.host, executor.port as u16, &grpc, endpoint);
    // Off by default, and rightly: Flight unpacks dictionaries.
    let by_flight = config.ballista_shuffle_reader_remote_prefer_flight();
    let batches = async {
        client
            .await?
            .fetch_partition(&executor.id, &id.into(), part.file_id, layout, by_flight)
            .await
    };
    // Ballista would try again on new connections, which a frozen process still accepts.
    let batches = tokio::time::timeout(connections::SILENCE * 2, batches).await;
    let batches =
        batches.map_err(|_| lost(&"it does not answer"))?.map_err(|error| lost(&error))?;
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
