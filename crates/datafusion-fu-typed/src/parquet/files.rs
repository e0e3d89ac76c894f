//! The files at a URL, and their footers.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{DataFusionError, Result, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion_fu_files::{Location, TABLE_LOGS, check_committed, is_stray, partition_of};
use futures::{StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

pub struct File {
    pub object: ObjectMeta,
    pub schema: SchemaRef,
    pub rows: usize,
    /// From folders named as in `day=2024-01-31`.
    pub partitions: Vec<(String, Option<String>)>,
}

pub async fn open(state: &dyn Session, url: &ListingTableUrl, given: &str) -> Result<Vec<File>> {
    let store = &state.runtime_env().object_store(url)?;
    let format = &super::format(state);
    let open = |object: ObjectMeta| async move {
        let unreadable = |error: DataFusionError| {
            let (path, cause) = (&object.location, error.find_root().strip_backtrace());
            plan_datafusion_err!("read_typed: {path} cannot be read as Parquet: {cause}")
        };
        let footer = footer(state, store, &object).await.map_err(unreadable)?;
        let schema = format.infer_schema(state, store, std::slice::from_ref(&object)).await;
        let folders = parts(url, &object).into_iter().rev().skip(1);
        Result::<_>::Ok(File {
            schema: schema.map_err(unreadable)?,
            rows: footer.file_metadata().num_rows() as usize,
            partitions: folders.filter_map(partition_of).collect(),
            object,
        })
    };
    let at_once = state.config_options().execution.meta_fetch_concurrency.get();
    futures::stream::iter(list(state, store, url, given).await?)
        .map(open)
        .buffered(at_once)
        .try_collect()
        .await
}

pub async fn footer(
    state: &dyn Session,
    store: &Arc<dyn ObjectStore>,
    object: &ObjectMeta,
) -> Result<Arc<ParquetMetaData>> {
    DFParquetMetadata::new(store.as_ref(), object)
        .with_metadata_size_hint(state.config_options().execution.parquet.metadata_size_hint)
        .with_file_metadata_cache(Some(state.runtime_env().cache_manager.get_file_metadata_cache()))
        .fetch_metadata()
        .await
}

fn parts<'a>(url: &'a ListingTableUrl, object: &'a ObjectMeta) -> Vec<&'a str> {
    url.strip_prefix(&object.location).into_iter().flatten().collect()
}

/// Asks the store itself: the session's cached listings would hide new files from a service.
async fn list(
    state: &dyn Session,
    store: &Arc<dyn ObjectStore>,
    url: &ListingTableUrl,
    given: &str,
) -> Result<Vec<ObjectMeta>> {
    if !url.is_collection() {
        match store.head(url.prefix()).await {
            Err(object_store::Error::NotFound { .. }) => {}
            object => return Ok(vec![object?]),
        }
    }
    let mut objects: Vec<_> = store.list(Some(url.prefix())).try_collect().await?;
    check_committed(&Location::of_url(state.runtime_env(), url)?, &objects).await?;
    objects.retain(|object| url.contains(&object.location, false));
    if objects.iter().any(|object| parts(url, object).iter().any(|part| TABLE_LOGS.contains(part)))
    {
        return plan_err!(
            "read_typed: {given} is a Delta or Hudi table, whose files may hold deleted rows; \
             read it with its own table provider, and call typed() on that"
        );
    }
    objects.retain(|object| !parts(url, object).into_iter().any(is_stray));
    if objects.is_empty() {
        return plan_err!("read_typed: there is no data file at {given}");
    }
    objects.sort_by(|a, b| a.location.cmp(&b.location));
    Ok(objects)
}
