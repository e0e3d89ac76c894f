//! Reads a foreign table in batches of the engine's size, however large its own are.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, exec_datafusion_err};
use datafusion::datasource::source::DataSource;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt, stream};

use super::slices::plain_slice;
use super::table::Rows;

#[derive(Debug)]
pub struct Scan {
    name: String,
    rows: Arc<Rows>,
    columns: Vec<usize>,
    schema: SchemaRef,
    /// `None` for a stream.
    row_count: Option<usize>,
    partitions: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl Scan {
    pub fn new(
        name: &str,
        rows: Arc<Rows>,
        columns: Vec<usize>,
        schema: SchemaRef,
        config: &SessionConfig,
    ) -> Self {
        let row_count = match rows.as_ref() {
            Rows::Held { batches, .. } => Some(batches.iter().map(RecordBatch::num_rows).sum()),
            Rows::Once(_) => None,
        };
        let batches = row_count.unwrap_or(0_usize).div_ceil(config.batch_size());
        let partitions = batches.clamp(1, config.target_partitions());
        let (name, metrics) = (name.to_owned(), ExecutionPlanMetricsSet::new());
        Self { name, rows, columns, schema, row_count, partitions, metrics }
    }

    fn rows_of(&self, partition: usize) -> Range<usize> {
        let start = |partition: usize| self.row_count.unwrap_or(0) * partition / self.partitions;
        start(partition)..start(partition + 1)
    }

    /// The table's own batches, as far as they are of `partition`.
    fn batches(&self, partition: usize) -> Result<stream::BoxStream<'static, Result<RecordBatch>>> {
        Ok(match self.rows.as_ref() {
            Rows::Held { batches, .. } => {
                let (wanted, mut end) = (self.rows_of(partition), 0);
                let part = |batch: &RecordBatch| {
                    let start = end;
                    end += batch.num_rows();
                    let own = start.max(wanted.start)..end.min(wanted.end);
                    (!own.is_empty()).then(|| Ok(batch.slice(own.start - start, own.len())))
                };
                stream::iter(batches.iter().filter_map(part).collect::<Vec<_>>()).boxed()
            }
            Rows::Once(reader) => {
                let reader = reader.lock().take().ok_or_else(|| {
                    exec_datafusion_err!(
                        "{} is a stream, which can be read only once, and this is a second \
                         reading; pass the reader without stream(), or write it to a file first",
                        self.name
                    )
                })?;
                let mut relay = RecordBatchReceiverStream::builder(reader.schema(), 2);
                let sender = relay.tx();
                relay.spawn_blocking(move || {
                    for batch in reader {
                        if sender.blocking_send(Ok(batch?)).is_err() {
                            break;
                        }
                    }
                    Ok(())
                });
                relay.build().boxed()
            }
        })
    }
}

impl DataSource for Scan {
    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (size, count) = (
            context.session_config().batch_size(),
            MetricBuilder::new(&self.metrics).output_rows(partition),
        );
        let slices = self.batches(partition)?.map_ok(move |batch| {
            let rows = batch.num_rows();
            let slice =
                move |start| Result::<_>::Ok((batch.clone(), start..rows.min(start + size)));
            stream::iter((0..rows).step_by(size).map(slice))
        });
        let (name, columns, schema) =
            (self.name.clone(), self.columns.clone(), Arc::clone(&self.schema));
        let plain = slices.try_flatten().map(move |slice| {
            let (batch, rows) = slice?;
            count.add(rows.len());
            let slice = |column: &usize| {
                plain_slice(batch.column(*column), rows.clone()).map_err(|cause| {
                    let column = batch.schema_ref().field(*column).name();
                    exec_datafusion_err!("{name}: the column {column:?} has a value that its type does not allow ({cause}); cast it to text")
                })
            };
            let columns = columns.iter().map(slice).collect::<Result<_, _>>()?;
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            Ok(RecordBatch::try_new_with_options(Arc::clone(&schema), columns, &options)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), plain)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "frame={}, partitions={}", self.name, self.partitions)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema);
        if let Some(all) = self.row_count {
            let rows = partition.map_or(all, |partition| self.rows_of(partition).len());
            let fields = self.schema.fields().iter();
            let width: usize =
                fields.map(|own| own.data_type().primitive_width().unwrap_or(32)).sum();
            statistics.num_rows = Precision::Exact(rows);
            statistics.total_byte_size = Precision::Inexact(rows * width);
        }
        Ok(Arc::new(statistics))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
