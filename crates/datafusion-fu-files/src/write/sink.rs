//! A write's target as DataFusion sees it: a table that can only be inserted into.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, internal_err};
use datafusion::datasource::TableType;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{Expr, SortExpr};
use datafusion::parquet::file::metadata::SortingColumn;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
};
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;

use super::file::Encoding;
use super::options::Target;
use super::store::{self, Entry};
use super::{Executors, Mode, Rows, recovery};
use crate::error::Warnings;
use crate::parquet::Uuids;

/// The target of a `COPY` or `INSERT`, and the sink in its plan.
#[derive(Debug, Clone)]
pub struct TargetTable {
    target: Arc<Target>,
    schema: SchemaRef,
    /// An order that the table declares for its files.
    order: Vec<SortExpr>,
    /// What the folder held before the query listed its own files, which may be the same ones.
    before: Arc<Mutex<Option<Vec<Entry>>>>,
    executors: Option<Executors>,
}

impl TargetTable {
    /// Fails if rows of this schema could not be read back from `target`.
    pub(crate) fn new(target: Target, schema: SchemaRef, order: Vec<SortExpr>) -> Result<Self> {
        target.check(&schema)?;
        Ok(Self {
            target: Arc::new(target),
            schema,
            order,
            before: Arc::default(),
            executors: None,
        })
    }

    /// `read` are those of the tables that its columns come from.
    pub(crate) fn with_uuids(mut self, read: &Uuids) -> Self {
        if let Encoding::Parquet(.., uuids) = &mut Arc::make_mut(&mut self.target).encoding {
            uuids.append(&mut read.among(self.schema.fields()));
        }
        self
    }

    /// `columns` are its own, with the extension type `arrow.uuid` where the plan does not show it.
    pub fn with_uuids_of(&self, columns: &Fields) -> Self {
        self.clone().with_uuids(&Uuids::of_arrow(columns))
    }

    /// Call it before the query is planned to run.
    pub(crate) async fn note_files(&self, config: &SessionConfig) -> Result<()> {
        if self
            .target
            .folder
            .as_ref()
            .is_some_and(|to| matches!(to.mode, Mode::Overwrite | Mode::OverwritePartitions))
        {
            let folder = store::open(&self.target.location);
            let entries =
                recovery::settled_listing(&folder, &Warnings::of(config), || false).await?;
            *self.before.lock() = Some(entries);
        }
        Ok(())
    }

    pub(crate) fn is_one_file(&self) -> bool {
        self.target.folder.is_none()
    }

    /// The columns by which the target is partitioned, if it is a folder.
    pub fn partition_columns(&self) -> Option<&[String]> {
        Some(&self.target.folder.as_ref()?.partition_by)
    }

    /// The rows come from `executors`, so the sink's own input must have none.
    pub fn with_executors(&self, executors: Executors) -> Self {
        Self { executors: Some(executors), ..self.clone() }
    }
}

/// Whether a sort gives `plan` its order. What a file claims of its own is not passed on.
fn ends_in_sort(plan: &Arc<dyn ExecutionPlan>) -> bool {
    plan.is::<SortExec>()
        || plan.downcast_ref::<ProjectionExec>().is_some_and(|p| ends_in_sort(p.input()))
}

#[async_trait]
impl TableProvider for TargetTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("the target of a write is not read")
    }

    async fn insert_into(
        &self,
        state: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = DFSchema::try_from(Arc::clone(&self.schema))?;
        let physical = |sort: &SortExpr| {
            let options = datafusion::arrow::compute::SortOptions::new(!sort.asc, sort.nulls_first);
            Ok(PhysicalSortExpr::new(
                state.create_physical_expr(sort.expr.clone(), &columns)?,
                options,
            ))
        };
        let required =
            LexOrdering::new(self.order.iter().map(physical).collect::<Result<Vec<_>>>()?);
        let mut target = Target::clone(&self.target);
        if let Encoding::Parquet(_, order, _) = &mut target.encoding {
            let sorted =
                required.as_ref().or(input.output_ordering().filter(|_| ends_in_sort(&input)));
            order.extend(sorted.into_iter().flatten().map_while(|sort| {
                let name = self.schema.field(sort.expr.downcast_ref::<Column>()?.index()).name();
                let (descending, nulls_first) = (sort.options.descending, sort.options.nulls_first);
                Some((name.clone(), SortingColumn { column_idx: 0, descending, nulls_first }))
            }));
        }
        // Type coercion may have changed a query's columns since it was planned.
        let is_declared =
            target.folder.as_ref().is_some_and(|folder| folder.declared_ending.is_some());
        let schema = if is_declared { Arc::clone(&self.schema) } else { input.schema() };
        let sink = Arc::new(Self {
            before: Arc::clone(&self.before),
            ..Self::new(target, schema, Vec::new())?
        });
        Ok(Arc::new(DataSinkExec::new(input, sink, required.map(Into::into))))
    }
}

impl DisplayAs for TargetTable {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, format={}", self.target.location, self.target.encoding.format())?;
        let Some(folder) = &self.target.folder else { return Ok(()) };
        write!(f, ", mode={:?}, partitioned_by=[{}]", folder.mode, folder.partition_by.join(", "))
    }
}

#[async_trait]
impl DataSink for TargetTable {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        context: &Arc<TaskContext>,
    ) -> Result<u64> {
        let (store, before) =
            (store::open(&self.target.folder_location()?), self.before.lock().take());
        let rows = Rows { stream: rows, executors: self.executors.clone() };
        super::write_to(store, Arc::clone(&self.target), before, rows, context).await
    }
}
