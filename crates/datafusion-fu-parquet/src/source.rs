//! The scan as a source of files in DataFusion's plans.

use std::fmt::{self, Debug};
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpener, FileScanConfig, FileSource, ParquetSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use datafusion_datasource::morsel::Morselizer;
use futures::future::BoxFuture;
use object_store::{ObjectMeta, ObjectStore};

use crate::morsel::Morsels;
use crate::ranges::tapered;
use crate::scanner::Scanner;

type Source = Arc<dyn FileSource>;

/// What the owner of some files adds to their scan, whichever reader decodes them.
pub trait Hooks: Debug + Send + Sync {
    /// Sets the reader of bytes in `source`, and the adapter of expressions in `scan`.
    fn prepare(
        &self,
        source: ParquetSource,
        scan: &mut FileScanConfig,
        store: &Arc<dyn ObjectStore>,
    ) -> ParquetSource;

    /// `error`, which arose from `object`, as the user is told of it.
    fn explain<'a>(
        &'a self,
        error: DataFusionError,
        store: (&'a ObjectStoreUrl, &'a Arc<dyn ObjectStore>),
        object: &'a ObjectMeta,
    ) -> BoxFuture<'a, DataFusionError>;
}

/// DataFusion's Parquet source, with our decoder wherever that can do the work.
#[derive(Clone)]
pub struct ScanSource {
    /// A `ParquetSource`.
    inner: Source,
    hooks: Option<Arc<dyn Hooks>>,
    applies_dynamic_filters: bool,
    /// Whether some rows are best read first.
    has_sort: bool,
    /// A `ParquetSource` does not show its own.
    batch_size: usize,
}

impl ScanSource {
    pub fn new(source: ParquetSource, hooks: Option<Arc<dyn Hooks>>) -> Self {
        let batch_size = ConfigOptions::new().execution.batch_size.get();
        let (applies_dynamic_filters, has_sort) = Default::default();
        Self { inner: Arc::new(source), hooks, applies_dynamic_filters, has_sort, batch_size }
    }

    /// `source` as ours, if it is ours or DataFusion's source of Parquet.
    pub fn of(source: &dyn FileSource) -> Option<Self> {
        let wrapped = || Some(Self::new(source.downcast_ref::<ParquetSource>()?.clone(), None));
        source.downcast_ref::<Self>().cloned().or_else(wrapped)
    }

    /// The `ParquetSource` in it.
    pub fn inner(&self) -> &Source {
        &self.inner
    }

    /// Tests rows by dynamic filters too, which otherwise only prune.
    #[must_use]
    pub fn applying_dynamic_filters(self) -> Self {
        Self { applies_dynamic_filters: true, ..self }
    }

    fn around(&self, inner: Source) -> Source {
        Arc::new(Self { inner, ..self.clone() })
    }

    pub(crate) fn scanner(
        &self,
        store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        partition: usize,
    ) -> Result<Scanner> {
        let source = self.inner.downcast_ref::<ParquetSource>();
        let mut source =
            source.ok_or_else(|| internal_datafusion_err!("not a Parquet source"))?.clone();
        let mut scan = scan.clone();
        scan.batch_size = Some(self.batch_size);
        if let Some(hooks) = &self.hooks {
            source = hooks.prepare(source, &mut scan, &store);
        }
        let hooks = self.hooks.clone();
        Scanner::new(source, scan, store, hooks, partition, self.applies_dynamic_filters)
    }
}

impl Debug for ScanSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScanSource").field("hooks", &self.hooks).finish_non_exhaustive()
    }
}

impl FileSource for ScanSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        internal_err!("Parquet is read in morsels")
    }

    fn create_morselizer(
        &self,
        store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        partition: usize,
    ) -> Result<Box<dyn Morselizer>> {
        Ok(Box::new(Morsels::new(self.scanner(store, scan, partition)?)?))
    }

    fn table_schema(&self) -> &TableSchema {
        self.inner.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Source {
        Arc::new(Self { inner: self.inner.with_batch_size(batch_size), batch_size, ..self.clone() })
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.inner.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.inner.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.inner.metrics()
    }

    fn file_type(&self) -> &str {
        self.inner.file_type()
    }

    fn fmt_extra(&self, how: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_extra(how, f)
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Source>> {
        let mut outcome = self.inner.try_pushdown_filters(filters, config)?;
        outcome.updated_node = outcome.updated_node.map(|inner| self.around(inner));
        Ok(outcome)
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        known: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Source>> {
        let sorted = Self { has_sort: true, ..self.clone() };
        Ok(self.inner.try_pushdown_sort(order, known)?.map(|inner| sorted.around(inner)))
    }

    /// DataFusion asks only where its threads share one queue of files.
    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        let files = self.inner.reorder_files(files);
        if self.has_sort { files } else { tapered(files) }
    }

    fn try_pushdown_projection(&self, projection: &ProjectionExprs) -> Result<Option<Source>> {
        Ok(self.inner.try_pushdown_projection(projection)?.map(|inner| self.around(inner)))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(f)
    }
}
