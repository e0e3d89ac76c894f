//! The scan of files that are read from front to back: CSV, JSON and Arrow.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{PhysicalExpr, apply_expression_roots};
use futures::{FutureExt, StreamExt};
use object_store::ObjectStore;

use crate::error::file_error;
use crate::ipc;
use crate::listing::{CHANGED, Listed};
use crate::text::TextPiece;

/// As an extension of a `PartitionedFile`, what is to be read.
#[derive(Debug)]
pub struct Piece {
    /// `None` in a plan from another process, where the `PartitionedFile` says which it is.
    pub file: Option<Listed>,
    /// `None` for a whole Arrow file.
    pub text: Option<TextPiece>,
}

#[derive(Clone)]
pub struct RowSource {
    schema: TableSchema,
    projection: SplitProjection,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
    /// Whether other processes see the files too.
    pub is_shared: bool,
}

impl RowSource {
    pub fn new(schema: TableSchema, is_shared: bool) -> Self {
        let (projection, metrics) =
            (SplitProjection::unprojected(&schema), ExecutionPlanMetricsSet::new());
        Self { schema, projection, batch_size: 8192, metrics, is_shared }
    }
}

impl FileSource for RowSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let stored = self.schema.file_schema();
        let columns = Arc::new(stored.project(&self.projection.file_indices)?);
        let store = (scan.object_store_url.clone(), store);
        let opener = Arc::new(Opener { store, columns, batch_size: self.batch_size });
        ProjectionOpener::try_new(self.projection.clone(), opener, stored)
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self { batch_size, ..self.clone() })
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        let merged = self.projection.source.try_merge(projection)?;
        let projection = SplitProjection::new(self.schema.file_schema(), &merged);
        Ok(Some(Arc::new(Self { projection, ..self.clone() })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        "text"
    }

    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter(), f)
    }
}

struct Opener {
    store: (ObjectStoreUrl, Arc<dyn ObjectStore>),
    columns: SchemaRef,
    batch_size: usize,
}

impl FileOpener for Opener {
    fn open(&self, piece: PartitionedFile) -> Result<FileOpenFuture> {
        let Piece { file, text } =
            piece.extension().ok_or_else(|| internal_datafusion_err!("not a file of ours"))?;
        let file = match file {
            Some(file) => file.clone(),
            None => Listed::of_object(&self.store.0, &self.store.1, &piece.object_meta)?,
        };
        let (columns, batch_size) = (Arc::clone(&self.columns), self.batch_size);
        let unchanged = |file: &Listed| match file.has_changed() {
            Ok(false) => Ok(()),
            Ok(true) => Err(file_error(&file.path, CHANGED)),
            Err(error) => Err(file_error(&file.path, error)),
        };
        let batches = match text {
            Some(text) => text.read(&file, columns, batch_size),
            None => ipc::read(&file, columns),
        };
        unchanged(&file)?;
        let batches = batches.map_err(|error| file_error(&file.path, error))?;
        let batches =
            batches.map(move |batch| batch.map_err(|error| file_error(&file.path, error)));
        Ok(futures::future::ok(futures::stream::iter(batches).boxed()).boxed())
    }
}
