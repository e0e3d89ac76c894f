//! The scan of Parquet files.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use futures::{StreamExt, TryStreamExt};

use super::file::for_reading;
use super::pinned::{Files, OnRead};
use super::prune::Pruner;
use super::reader::explained;
use super::source::SoundReading;

#[derive(Debug, Clone, Default)]
pub struct Scan {
    /// In place of the session's.
    pub options: Option<TableParquetOptions>,
    /// With it, footers are not taken from the session's cache.
    pub on_read: Option<OnRead>,
}

impl Scan {
    fn cache(&self, state: &dyn Session) -> Option<Arc<FileMetadataCache>> {
        self.on_read.is_none().then(|| state.runtime_env().cache_manager.get_file_metadata_cache())
    }

    pub fn source(&self, state: &dyn Session, schema: TableSchema) -> Arc<dyn FileSource> {
        let options = for_reading(
            self.options.clone().unwrap_or_else(|| state.default_table_options().parquet),
        );
        let hint = options.global.metadata_size_hint;
        let source = ParquetSource::new(schema).with_table_parquet_options(options);
        let source = hint.into_iter().fold(source, ParquetSource::with_metadata_size_hint);
        SoundReading { cache: self.cache(state), on_read: self.on_read.clone() }.source(source)
    }

    /// `files`, each with the row groups whose floats and nested fields may pass `filters`.
    pub async fn pruned(
        &self,
        state: &dyn Session,
        (url, schema): (&ObjectStoreUrl, &SchemaRef),
        files: Vec<PartitionedFile>,
        filters: &[Expr],
    ) -> Result<Vec<PartitionedFile>> {
        let Some(pruner) = &Pruner::new(state, schema, filters) else { return Ok(files) };
        let (cache, options) = (&self.cache(state), &state.config_options().execution);
        let store = state.runtime_env().object_store(url)?;
        let all = &Files { url: url.clone(), store, on_read: self.on_read.clone() };
        let prune = |mut file: PartitionedFile| async move {
            let (store, object) = (all.pinned(&file.object_meta), &file.object_meta);
            let footer = DFParquetMetadata::new(store.as_ref(), object)
                .with_file_metadata_cache(cache.clone());
            let footer = match footer.fetch_metadata().await {
                Ok(footer) => footer,
                Err(error) => {
                    return Err(
                        explained(error, &all.path_of(object), store.as_ref(), object).await
                    );
                }
            };
            let plan = pruner.row_groups(&footer)?;
            let is_wanted = plan.row_group_index_iter().next().is_some();
            file.statistics =
                file.statistics.map(|all| Arc::new(Statistics::clone(&all).to_inexact()));
            Result::<_>::Ok(is_wanted.then(|| file.with_extension(plan)))
        };
        let files =
            futures::stream::iter(files).map(prune).buffered(options.meta_fetch_concurrency.get());
        Ok(files.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    /// `scan` with `groups`, and their statistics.
    pub fn with_groups(
        scan: FileScanConfigBuilder,
        groups: Vec<FileGroup>,
        schema: &SchemaRef,
    ) -> Result<FileScanConfigBuilder> {
        let summarise = |group: FileGroup| {
            let files: Option<Vec<_>> =
                group.iter().map(|file| file.statistics.as_deref()).collect();
            let bytes =
                Precision::Inexact(group.iter().map(|file| file.object_meta.size as usize).sum());
            let statistics = match files {
                Some(files) => Statistics::try_merge_iter(files, schema)?,
                None => Statistics::new_unknown(schema).with_total_byte_size(bytes),
            };
            Ok(group.with_statistics(Arc::new(statistics)))
        };
        let groups: Vec<_> = groups.into_iter().map(summarise).collect::<Result<_>>()?;
        let statistics = Statistics::try_merge_iter(
            groups.iter().filter_map(|g| g.file_statistics(None)),
            schema,
        )?;
        Ok(scan.with_file_groups(groups).with_statistics(statistics))
    }
}
