//! What all files of one execution of a scan share.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::config::ParquetOptions;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::DefaultParquetFileReaderFactory;
use datafusion::datasource::physical_plan::{FileScanConfig, FileSource, ParquetSource};
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExpr};
use datafusion_datasource::morsel::Morselizer;
use futures::stream::BoxStream;
use object_store::{ObjectMeta, ObjectStore};

use crate::Hooks;
use crate::decode::is_decodable;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;
pub(crate) type Reader = Box<dyn AsyncFileReader>;

#[derive(Debug)]
pub(crate) struct Scanner {
    pub source: ParquetSource,
    pub scan: FileScanConfig,
    store: Arc<dyn ObjectStore>,
    hooks: Option<Arc<dyn Hooks>>,
    pub partition: usize,
    pub applies_dynamic_filters: bool,
    pub projection: ProjectionExprs,
    pub schema: SchemaRef,
    pub batch_size: usize,
}

impl Scanner {
    /// `scan` has the batch size.
    pub fn new(
        source: ParquetSource,
        scan: FileScanConfig,
        store: Arc<dyn ObjectStore>,
        hooks: Option<Arc<dyn Hooks>>,
        partition: usize,
        applies_dynamic_filters: bool,
    ) -> Result<Self> {
        let missing = || internal_datafusion_err!("a Parquet scan lacks its columns or batch size");
        let projection = source.projection().ok_or_else(missing)?.clone();
        Ok(Self {
            schema: projection.project_schema(source.table_schema().table_schema())?.into(),
            batch_size: scan.batch_size.ok_or_else(missing)?,
            projection,
            source,
            scan,
            store,
            hooks,
            partition,
            applies_dynamic_filters,
        })
    }

    pub fn options(&self) -> &ParquetOptions {
        &self.source.table_parquet_options().global
    }

    /// False where DataFusion's reader does something that ours does not.
    pub fn can_decode(&self) -> bool {
        let (table, crypto) =
            (self.source.table_schema(), &self.source.table_parquet_options().crypto);
        let types_in = |expr: &Arc<dyn PhysicalExpr>| {
            let columns = collect_columns(expr).into_iter();
            columns.filter_map(|column| table.file_schema().fields().get(column.index()))
        };
        let (mut exprs, filter) = (self.projection.expr_iter(), self.source.filter());
        // It reads only those fields of a struct that an expression or the table's type has.
        let reads_leaves = |expr: Arc<dyn PhysicalExpr>| {
            types_in(&expr).any(|field| has_struct(field.data_type()))
        };
        // It prunes again as the filter of a top-k narrows.
        let can_change = |filter: &Arc<dyn PhysicalExpr>| {
            matches!(DynamicFilterTracking::classify(filter), DynamicFilterTracking::Watching(_))
        };
        self.scan.limit.is_none()
            && table.virtual_columns().is_empty()
            && crypto.file_decryption.is_none()
            && crypto.factory_id.is_none()
            && !filter.is_some_and(|filter| self.options().pushdown_filters || can_change(&filter))
            && !self.projection.expr_iter().any(reads_leaves)
            && exprs.any(|expr| types_in(&expr).any(|field| is_decodable(field.data_type())))
    }

    /// DataFusion's own reader for this scan.
    pub fn fallback(&self) -> Result<Box<dyn Morselizer>> {
        let tests_rows = self.options().pushdown_filters || self.applies_dynamic_filters;
        let source = self.source.clone().with_pushdown_filters(tests_rows);
        source.create_morselizer(Arc::clone(&self.store), &self.scan, self.partition)
    }

    pub fn reader(&self, file: &PartitionedFile) -> Result<Reader> {
        let default =
            || Arc::new(DefaultParquetFileReaderFactory::new(Arc::clone(&self.store))) as _;
        let factory = self.source.parquet_file_reader_factory().cloned().unwrap_or_else(default);
        let hint = file.metadata_size_hint.or(self.options().metadata_size_hint);
        Ok(factory.create_reader(self.partition, file.clone(), hint, self.source.metrics())?)
    }

    pub async fn explain(&self, error: DataFusionError, object: &ObjectMeta) -> DataFusionError {
        match &self.hooks {
            Some(hooks) => {
                hooks.explain(error, (&self.scan.object_store_url, &self.store), object).await
            }
            None => error,
        }
    }
}

fn has_struct(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => has_struct(item.data_type()),
        other => other.is_nested(),
    }
}
