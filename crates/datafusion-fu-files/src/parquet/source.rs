//! DataFusion's Parquet source, with our reader and adapter, and with errors that name their file.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, internal_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpener, FileScanConfig, FileSource, ParquetSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::cache::cache_manager::FileMetadataCache;
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use datafusion_datasource::morsel::{Morsel, MorselPlan, MorselPlanner, Morselizer};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::{ObjectMeta, ObjectStore};

use super::adapter::Adapter;
use super::pinned::{Files, OnRead};
use super::reader::{Readers, explained};
use crate::conform::hides_nulls;

type Source = Arc<dyn FileSource>;

#[derive(Clone)]
pub struct SoundSource {
    /// A `ParquetSource`.
    pub inner: Source,
    pub cache: Option<Arc<FileMetadataCache>>,
    pub on_read: Option<OnRead>,
}

impl SoundSource {
    fn around(&self, inner: Source) -> Source {
        Arc::new(Self { inner, ..self.clone() })
    }
}

impl FileSource for SoundSource {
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
        let source = self.inner.downcast_ref::<ParquetSource>();
        let mut source =
            source.ok_or_else(|| internal_datafusion_err!("not a Parquet source"))?.clone();
        // With no filter, a file that has the table's own columns would get no adapter.
        if source.filter().is_none()
            && self.table_schema().file_schema().fields().iter().any(|field| hides_nulls(field))
        {
            source = source.with_predicate(lit(true));
        }
        let files = Files {
            url: scan.object_store_url.clone(),
            store: Arc::clone(&store),
            on_read: self.on_read.clone(),
        };
        let source = source.with_parquet_file_reader_factory(Arc::new(Readers {
            files: files.clone(),
            cache: self.cache.clone(),
        }));
        let mut scan = scan.clone();
        scan.expr_adapter_factory = Some(Arc::new(Adapter));
        Ok(Box::new(Named(source.create_morselizer(store, &scan, partition)?, files)))
    }

    fn table_schema(&self) -> &TableSchema {
        self.inner.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Source {
        self.around(self.inner.with_batch_size(batch_size))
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
        Ok(self.inner.try_pushdown_sort(order, known)?.map(|inner| self.around(inner)))
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.inner.reorder_files(files)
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

/// A step in reading, and what it reads.
#[derive(Debug)]
struct Named<T, F = Arc<(Files, ObjectMeta)>>(T, F);

async fn named(error: DataFusionError, file: Arc<(Files, ObjectMeta)>) -> DataFusionError {
    let (files, object) = file.as_ref();
    explained(error, &files.path_of(object), files.store.as_ref(), object).await
}

impl Morselizer for Named<Box<dyn Morselizer>, Files> {
    fn plan_file(&self, file: PartitionedFile) -> Result<Box<dyn MorselPlanner>> {
        let object = Arc::new((self.1.clone(), file.object_meta.clone()));
        Ok(Box::new(Named(self.0.plan_file(file)?, object)))
    }
}

impl MorselPlanner for Named<Box<dyn MorselPlanner>> {
    fn plan(self: Box<Self>) -> Result<Option<MorselPlan>> {
        let Self(planner, file) = *self;
        let mut plan = match planner.plan() {
            Ok(None) => return Ok(None),
            Ok(Some(plan)) => plan,
            Err(error) => {
                return Ok(Some(
                    MorselPlan::new().with_pending_planner(named(error, file).map(Err)),
                ));
            }
        };
        let morsels =
            plan.take_morsels().into_iter().map(|own| Box::new(Named(own, Arc::clone(&file))) as _);
        let planners = plan
            .take_ready_planners()
            .into_iter()
            .map(|own| Box::new(Named(own, Arc::clone(&file))) as _);
        let mut ours =
            MorselPlan::new().with_morsels(morsels.collect()).with_planners(planners.collect());
        if let Some(pending) = plan.take_pending_planner() {
            ours.set_pending_planner(async move {
                match pending.await {
                    Ok(planner) => Ok(Box::new(Named(planner, file)) as _),
                    Err(error) => Err(named(error, file).await),
                }
            });
        }
        Ok(Some(ours))
    }
}

impl Morsel for Named<Box<dyn Morsel>> {
    fn into_stream(self: Box<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let Self(morsel, file) = *self;
        morsel.into_stream().or_else(move |error| named(error, Arc::clone(&file)).map(Err)).boxed()
    }
}
