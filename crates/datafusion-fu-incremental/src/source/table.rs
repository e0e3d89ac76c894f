//! Listed Parquet files as a table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::config::TableParquetOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, project_schema};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan};
use datafusion::physical_plan::empty::EmptyExec;

use super::Pinned;
use crate::lazy::Plan;

/// Stock asks for 512 KB, which for a day's file is a good part of it.
pub(super) const FOOTER_BYTES: usize = 32 << 10;

#[derive(Debug, Clone)]
pub(crate) struct SourceTable {
    /// Its place among the query's sources.
    pub index: usize,
    pub schema: TableSchema,
    /// A column that has one value in each day.
    pub day_column: Option<String>,
    pub options: TableParquetOptions,
    pub url: ObjectStoreUrl,
    pub store: Arc<Pinned>,
    pub files: Vec<PartitionedFile>,
}

impl SourceTable {
    pub fn under(scan: &TableScan) -> Option<Self> {
        source_as_provider(&scan.source).ok()?.downcast_ref().cloned()
    }
}

#[async_trait]
impl TableProvider for SourceTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        if self.files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        // Stock's reader caches footers by size and time alone, and can miss a rewrite.
        let reader = DefaultParquetFileReaderFactory::new(Arc::clone(&self.store) as _);
        let source = ParquetSource::new(self.schema.clone())
            .with_table_parquet_options(self.options.clone())
            .with_metadata_size_hint(FOOTER_BYTES)
            .with_parquet_file_reader_factory(Arc::new(reader));
        let bytes = self.files.iter().map(|file| file.object_meta.size as usize).sum();
        let size =
            Statistics::new_unknown(&self.schema()).with_total_byte_size(Precision::Inexact(bytes));
        let files = FileGroup::new(self.files.clone());
        let scan = FileScanConfigBuilder::new(self.url.clone(), Arc::new(source))
            .with_projection_indices(projection.cloned())?
            .with_file_groups(files.split_files(state.config().target_partitions()))
            .with_statistics(size);
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
