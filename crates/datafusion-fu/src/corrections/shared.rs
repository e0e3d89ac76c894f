//! Rows that are computed once in a query, however often it reads them.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::{TableType, provider_as_source};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::walk::{fresh_name, has_node, has_part, project};
use crate::exec::Plan;

type Rows = Arc<(Vec<RecordBatch>, MemoryReservation)>;
type Run = Shared<BoxFuture<'static, Result<Rows, Arc<DataFusionError>>>>;

/// Not if its rows depend on something outside it.
pub(super) fn can_be_shared(plan: &LogicalPlan) -> bool {
    let is_open =
        |part: &Expr| matches!(part, Expr::OuterReferenceColumn(..) | Expr::Placeholder(_));
    let is_step = |node: &LogicalPlan| matches!(node, LogicalPlan::TableScan(scan) if datafusion::datasource::source_as_provider(&scan.source).is_ok_and(|table| table.is::<datafusion::datasource::cte_worktable::CteWorkTable>()));
    !has_node(plan, |node| has_part(node, is_open) || is_step(node))
}

/// A plan with the columns of `plan`, whose copies all give the rows of one run of that.
pub(super) fn run_once(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    let stem = fresh_name();
    let name = |position: usize| format!("{stem}_{position}");
    let field =
        |(at, own): (usize, &Arc<Field>)| Field::clone(own).with_name(name(at)).with_nullable(true);
    let schema = Arc::new(Schema::new(
        plan.schema().fields().iter().enumerate().map(field).collect::<Fields>(),
    ));
    let table = Table { plan, schema, runs: Arc::default() };
    let scan = LogicalPlanBuilder::scan("fu_shared", provider_as_source(Arc::new(table)), None)?
        .build()?;
    let named = columns
        .into_iter()
        .enumerate()
        .map(|(at, own)| ident(name(at)).alias_qualified(own.relation, own.name));
    project(scan, named.collect())
}

/// One for each execution, which has a context of its own.
#[derive(Default)]
struct Runs(Mutex<Vec<(Weak<TaskContext>, Run)>>);

impl std::fmt::Debug for Runs {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Runs")
    }
}

#[derive(Debug)]
struct Table {
    plan: LogicalPlan,
    schema: SchemaRef,
    runs: Arc<Runs>,
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let reader = Reader {
            plan: state.create_physical_plan(&self.plan).await?,
            schema: self.schema(),
            runs: Arc::clone(&self.runs),
        };
        Ok(Arc::new(StreamingTableExec::try_new(
            self.schema(),
            vec![Arc::new(reader)],
            projection,
            [],
            false,
            limit,
        )?))
    }
}

#[derive(Debug)]
struct Reader {
    plan: Plan,
    schema: SchemaRef,
    runs: Arc<Runs>,
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut runs = self.runs.0.lock();
        runs.retain(|(other, _)| other.strong_count() > 0);
        let known = runs
            .iter()
            .find(|(other, _)| other.as_ptr() == Arc::as_ptr(&context))
            .map(|(_, run)| run.clone());
        let run = known.unwrap_or_else(|| {
            let run =
                collect(Arc::clone(&self.plan), Arc::clone(&self.schema), Arc::clone(&context))
                    .map_err(Arc::new)
                    .boxed()
                    .shared();
            runs.push((Arc::downgrade(&context), run.clone()));
            run
        });
        let batches = run
            .map_err(DataFusionError::Shared)
            .map_ok(|rows| stream::iter((0..rows.0.len()).map(move |at| Ok(rows.0[at].clone()))));
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            batches.try_flatten_stream(),
        ))
    }
}

async fn collect(plan: Plan, schema: SchemaRef, context: Arc<TaskContext>) -> Result<Rows> {
    let memory =
        MemoryConsumer::new("a query that is read more than once").register(context.memory_pool());
    let (mut batches, mut rows) = (execute_stream(plan, context)?, Vec::new());
    while let Some(batch) = batches.try_next().await? {
        memory.try_grow(get_record_batch_memory_size(&batch))?;
        // Type coercion may have changed a column since the query was planned.
        let columns = batch.columns().iter().zip(schema.fields());
        let columns =
            columns.map(|(own, field)| datafusion::arrow::compute::cast(own, field.data_type()));
        let options = datafusion::arrow::array::RecordBatchOptions::new()
            .with_row_count(Some(batch.num_rows()));
        rows.push(RecordBatch::try_new_with_options(
            Arc::clone(&schema),
            columns.collect::<Result<_, _>>()?,
            &options,
        )?);
    }
    Ok(Arc::new((rows, memory)))
}
