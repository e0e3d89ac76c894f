//! The scan of files that are read from front to back: CSV, JSON and Arrow.

use std::io::Read;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{PhysicalExpr, apply_expression_roots};
use futures::{FutureExt, StreamExt};
use object_store::{ObjectMeta, ObjectStore};
use serde::{Deserialize, Serialize};

use crate::error::file_error;
use crate::ipc;
use crate::listing::{CHANGED, Listed};
use crate::location::NEEDS_CREDENTIALS;
use crate::text::{FirstPass, TextPiece};

const UNREAD: &str = "an executor cannot read the client's file";

/// Whether an executor has failed because it does not see a CSV, JSON or Arrow file.
pub fn is_unread(error: &DataFusionError) -> bool {
    // An error arrives as text. The last two come before the scan opens a file.
    let causes = [UNREAD, NEEDS_CREDENTIALS, "No suitable object store"];
    causes.iter().any(|cause| error.message().contains(cause))
}

/// As an extension of a `PartitionedFile`, what is to be read.
#[derive(Debug)]
pub struct Piece {
    pub file: Origin,
    pub content: Content,
}

/// The `PartitionedFile` itself has the path as the user wrote it, for `input_file_name()`.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a piece is behind an `Arc`, and most are listed")]
pub enum Origin {
    Listed(Listed),
    /// As another process has listed it.
    Sent(ObjectMeta),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Content {
    /// A whole file.
    Arrow,
    Text(TextPiece),
    /// In place of a text file's rows, what can be inferred from them.
    FirstPass(Box<FirstPass>),
}

impl Content {
    pub fn text(&self) -> Option<&TextPiece> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

#[derive(Clone)]
pub struct RowSource {
    schema: TableSchema,
    projection: SplitProjection,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
    /// Whether the user has declared the files as a table that every machine of a cluster has.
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

impl Opener {
    /// The file that another process has listed. No copy of a local file has the same tag.
    fn find(&self, meta: &ObjectMeta) -> Result<Listed> {
        let file = Listed::of_object(&self.store.0, &self.store.1, meta)?;
        if file.object.is_none() && meta.e_tag.as_ref().is_some_and(|tag| *tag != file.stamp.tag())
        {
            return Err(file_error(&file.path, "it has changed, or is another file of that name"));
        }
        let start = file.read_from(0).and_then(|mut bytes| bytes.read(&mut [0]));
        start.map_err(|error| file_error(&file.path, error))?;
        Ok(file)
    }
}

impl FileOpener for Opener {
    fn open(&self, piece: PartitionedFile) -> Result<FileOpenFuture> {
        let Piece { file, content } =
            piece.extension().ok_or_else(|| internal_datafusion_err!("not a file of ours"))?;
        let file = match file {
            Origin::Listed(file) => file.clone(),
            Origin::Sent(meta) => self
                .find(meta)
                .map_err(|error| exec_datafusion_err!("{UNREAD} {}", error.message()))?,
        };
        let (columns, batch_size) = (Arc::clone(&self.columns), self.batch_size);
        let unchanged = |file: &Listed| match file.has_changed() {
            Ok(false) => Ok(()),
            Ok(true) => Err(file_error(&file.path, CHANGED)),
            Err(error) => Err(file_error(&file.path, error)),
        };
        let batches = match content {
            Content::Text(text) => text.read(&file, columns, batch_size),
            Content::Arrow => ipc::read(&file, columns),
            Content::FirstPass(pass) => {
                let answer = FirstPass::clone(pass).run(file, columns).into_stream();
                return Ok(futures::future::ok(answer.boxed()).boxed());
            }
        };
        unchanged(&file)?;
        let batches = batches.map_err(|error| file_error(&file.path, error))?;
        let batches =
            batches.map(move |batch| batch.map_err(|error| file_error(&file.path, error)));
        Ok(futures::future::ok(futures::stream::iter(batches).boxed()).boxed())
    }
}
