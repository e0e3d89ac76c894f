//! The scan of Parquet files.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfigBuilder, FileSource, ParquetSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use object_store::ObjectStore;

use super::prune::NestedPruner;
use super::units::ExactTimes;

#[derive(Debug, Clone)]
pub struct Scan {
    /// An order that every file declares.
    pub ordering: Option<LexOrdering>,
    /// Whether a file may store a timestamp in another unit than the table's.
    pub converts_times: bool,
    /// In place of the session's store, options and cache of footers.
    pub own_reader: Option<(Arc<dyn ObjectStore>, TableParquetOptions)>,
}

impl Scan {
    pub fn source(&self, state: &dyn Session, schema: TableSchema) -> Arc<dyn FileSource> {
        let Some((store, options)) = &self.own_reader else {
            return super::format(state).file_source(schema);
        };
        let reader = Arc::new(DefaultParquetFileReaderFactory::new(Arc::clone(store)));
        let source = ParquetSource::new(schema).with_table_parquet_options(options.clone());
        let source = options
            .global
            .metadata_size_hint
            .into_iter()
            .fold(source, ParquetSource::with_metadata_size_hint);
        Arc::new(source.with_parquet_file_reader_factory(reader))
    }

    /// `files`, each with the row groups whose nested fields may pass `filters`.
    pub async fn pruned(
        &self,
        state: &dyn Session,
        (url, schema): (&ObjectStoreUrl, &SchemaRef),
        files: Vec<PartitionedFile>,
        filters: &[Expr],
    ) -> Result<Vec<PartitionedFile>> {
        let Some(pruner) = &NestedPruner::new(state, schema, filters) else { return Ok(files) };
        let (runtime, options) = (state.runtime_env(), &state.config_options().execution);
        let (store, cache) = &match &self.own_reader {
            Some((store, _)) => (Arc::clone(store), None),
            None => {
                (runtime.object_store(url)?, Some(runtime.cache_manager.get_file_metadata_cache()))
            }
        };
        let prune = |mut file: PartitionedFile| async move {
            let footer = DFParquetMetadata::new(store.as_ref(), &file.object_meta)
                .with_file_metadata_cache(cache.clone())
                .fetch_metadata()
                .await?;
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

    pub async fn plan(
        &self,
        state: &dyn Session,
        scan: FileScanConfigBuilder,
        groups: Vec<FileGroup>,
        schema: &SchemaRef,
    ) -> Result<Arc<dyn ExecutionPlan>> {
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
        let scan = scan
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_expr_adapter(self.converts_times.then(|| Arc::new(ExactTimes) as _))
            .with_output_ordering(self.ordering.iter().cloned().collect())
            .build();
        match self.own_reader {
            Some(_) => Ok(DataSourceExec::from_data_source(scan)),
            None => super::format(state).create_physical_plan(state, scan).await,
        }
    }
}
