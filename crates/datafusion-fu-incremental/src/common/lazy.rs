//! Plans and tables whose rows come from a closure, which is called only on execution.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, col};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
pub(crate) use datafusion_fu::distributed::conform;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryFutureExt};

pub(crate) type Plan = Arc<dyn ExecutionPlan>;
pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;
pub(crate) type Partition = Arc<dyn PartitionStream>;

struct Lazy {
    schema: SchemaRef,
    open: Box<dyn Fn(Arc<TaskContext>) -> Batches + Send + Sync>,
}

/// The batches that `open` gives, under the names and types of `schema`.
pub(crate) fn partition<F, S>(
    schema: &SchemaRef,
    open: impl Fn(Arc<TaskContext>) -> F + Send + Sync + 'static,
) -> Partition
where
    F: Future<Output = Result<S>> + Send + 'static,
    S: Stream<Item = Result<RecordBatch>> + Send + 'static,
{
    let open = Box::new(move |context| open(context).try_flatten_stream().boxed());
    Arc::new(Lazy { schema: Arc::clone(schema), open })
}

/// A leaf of which the optimizer knows nothing: no order, no constants, no statistics.
pub(crate) fn plan(schema: &SchemaRef, partitions: Vec<Partition>) -> Result<Plan> {
    let schema = Arc::clone(schema);
    Ok(Arc::new(StreamingTableExec::try_new(schema, partitions, None, [], false, None)?))
}

pub(crate) fn table(rows: Partition) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(StreamingTable::try_new(Arc::clone(rows.schema()), vec![rows])?))
}

/// The columns of `schema`, under names that cannot clash.
pub(crate) fn numbered(schema: &DFSchema) -> SchemaRef {
    let fields = schema.fields().iter().enumerate();
    let fields = fields.map(|(index, field)| field.as_ref().clone().with_name(format!("c{index}")));
    Arc::new(datafusion::arrow::datatypes::Schema::new(fields.collect::<Vec<_>>()))
}

/// A plan that can replace one of `schema`, from a `table` with its [`numbered`] columns.
pub(crate) fn standing_in(
    name: String,
    table: Arc<dyn TableProvider>,
    schema: &DFSchema,
) -> Result<LogicalPlan> {
    let columns = schema.iter().enumerate().map(|(index, (qualifier, field))| {
        col(format!("c{index}")).alias_qualified(qualifier.cloned(), field.name())
    });
    LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.project(columns)?.build()
}

impl fmt::Debug for Lazy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Lazy")
    }
}

impl PartitionStream for Lazy {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = Arc::clone(&self.schema);
        let batches = (self.open)(context).map(move |batch| conform(&batch?, &schema));
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
