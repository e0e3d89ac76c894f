//! Scans text files, a byte range at a time.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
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
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{PhysicalExpr, apply_expression_roots};
use futures::{FutureExt, StreamExt};
use object_store::ObjectStore;

use super::{Syntax, TextFile, csv_rows, json_rows, read_range};
use crate::error::file_error;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

struct ByteRange {
    file: Arc<TextFile>,
    bytes: Range<u64>,
}

/// The parts of a file that can be read at the same time.
pub fn pieces(file: &Arc<TextFile>) -> impl Iterator<Item = PartitionedFile> {
    let starts = &file.inference.ranges.0;
    let starts = if file.compression.is_compressed() { &starts[..1] } else { &starts[..] };
    let ends = starts[1..].iter().copied().chain([u64::MAX]);
    starts.iter().zip(ends).map(|(&start, end)| {
        PartitionedFile::new(file.listed.path.to_string_lossy(), file.listed.stamp.size)
            .with_extension(ByteRange { file: Arc::clone(file), bytes: start..end })
    })
}

#[derive(Clone)]
pub struct TextSource {
    schema: TableSchema,
    projection: SplitProjection,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl TextSource {
    pub fn new(schema: TableSchema) -> Self {
        let projection = SplitProjection::unprojected(&schema);
        Self { schema, projection, batch_size: 8192, metrics: ExecutionPlanMetricsSet::new() }
    }
}

impl FileSource for TextSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        _: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let stored = self.schema.file_schema();
        let columns = Arc::new(stored.project(&self.projection.file_indices)?);
        let opener = Arc::new(Opener { columns, batch_size: self.batch_size });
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
    columns: SchemaRef,
    batch_size: usize,
}

impl FileOpener for Opener {
    fn open(&self, piece: PartitionedFile) -> Result<FileOpenFuture> {
        let ByteRange { file, bytes } =
            piece.extension().ok_or_else(|| internal_datafusion_err!("not a text file"))?;
        let path = file.listed.path.clone();
        if file.listed.has_changed().map_err(|error| file_error(&path, error))? {
            return Err(file_error(path, "the file changed while it was being read; try again"));
        }
        let bytes = read_range(&file.listed, file.compression, bytes.clone())
            .map_err(|e| file_error(&path, e))?;
        let columns = Arc::clone(&self.columns);
        let batches = match &file.inference.syntax {
            Syntax::Csv(layout) => {
                csv_rows::read(bytes, layout, &file.inference.columns, columns, self.batch_size)
            }
            Syntax::Json { has_array } => {
                json_rows::read(bytes, *has_array, columns, self.batch_size)?
            }
        };
        let batches = batches.map(move |batch| batch.map_err(|error| file_error(&path, error)));
        Ok(futures::future::ok(futures::stream::iter(batches).boxed()).boxed())
    }
}
