//! A table whose rows are counted in the memory pool, and change all at once or not at all.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{Constraints, TableReference, plan_err, resources_datafusion_err};
use datafusion::datasource::TableType;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan};
use futures::TryStreamExt;
use parking_lot::Mutex;

#[derive(Debug, Clone)]
pub struct MemoryTable {
    pub schema: SchemaRef,
    constraints: Constraints,
    defaults: HashMap<String, Expr>,
    rows: Arc<Mutex<Rows>>,
}

/// Batches, and their place in the pool.
#[derive(Debug)]
pub struct Rows {
    pub batches: Vec<RecordBatch>,
    /// Counts a buffer once, however many batches share it.
    counter: RecordBatchMemoryCounter,
    reservation: MemoryReservation,
}

impl Rows {
    fn new(reservation: MemoryReservation) -> Self {
        Self { batches: Vec::new(), counter: RecordBatchMemoryCounter::new(), reservation }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.reservation.try_grow(self.counter.count_batch(&batch)).map_err(|error| {
            let cause = error.message();
            resources_datafusion_err!("{cause}; a table in memory cannot spill, so COPY the rows to a file, or make it a view")
        })?;
        self.batches.extend((batch.num_rows() > 0).then_some(batch));
        Ok(())
    }

    /// For a batch whose memory the pool has granted already.
    pub fn keep(&mut self, batch: RecordBatch) {
        self.batches.push(batch);
    }

    fn append(&mut self, new: Self) {
        new.reservation.free();
        for batch in new.batches {
            self.reservation.grow(self.counter.count_batch(&batch));
            self.batches.push(batch);
        }
    }
}

impl MemoryTable {
    pub fn new(
        name: &TableReference,
        schema: SchemaRef,
        constraints: Constraints,
        defaults: Vec<(String, Expr)>,
        runtime: &RuntimeEnv,
    ) -> Self {
        let reservation =
            MemoryConsumer::new(format!("the table {name}")).register(&runtime.memory_pool);
        let rows = Arc::new(Mutex::new(Rows::new(reservation)));
        Self { schema, constraints, defaults: defaults.into_iter().collect(), rows }
    }

    pub fn batches(&self) -> Vec<RecordBatch> {
        self.rows.lock().batches.clone()
    }

    pub fn no_rows(&self) -> Rows {
        Rows::new(self.rows.lock().reservation.new_empty())
    }

    pub fn replace(&self, new: Rows) {
        let mut rows = self.rows.lock();
        *rows = Rows::new(rows.reservation.new_empty());
        rows.append(new);
    }

    /// With the table's own schema, which checks its NOT NULL.
    pub fn conformed(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new()
            .with_row_count(Some(batch.num_rows()))
            .with_match_field_names(false);
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            batch.columns().to_vec(),
            &options,
        )?)
    }

    pub async fn insert(
        &self,
        mut input: SendableRecordBatchStream,
        replaces: bool,
    ) -> Result<u64> {
        let (mut new, mut count) = (self.no_rows(), 0);
        while let Some(batch) = input.try_next().await? {
            count += batch.num_rows() as u64;
            new.push(self.conformed(&batch)?)?;
        }
        match replaces {
            true => self.replace(new),
            false => self.rows.lock().append(new),
        }
        Ok(count)
    }
}

#[async_trait]
impl TableProvider for MemoryTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn constraints(&self) -> Option<&Constraints> {
        Some(&self.constraints)
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(MemorySourceConfig::try_new_exec(
            &[self.batches()],
            Arc::clone(&self.schema),
            projection.cloned(),
        )?)
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        input: Arc<dyn ExecutionPlan>,
        op: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if op == InsertOp::Replace {
            return plan_err!(
                "a table has no key to replace rows by; use INSERT INTO or INSERT OVERWRITE"
            );
        }
        let sink = Insertion { table: self.clone(), replaces: op == InsertOp::Overwrite };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), None)))
    }
}

#[derive(Debug)]
struct Insertion {
    table: MemoryTable,
    replaces: bool,
}

impl DisplayAs for Insertion {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table in memory")
    }
}

#[async_trait]
impl DataSink for Insertion {
    fn schema(&self) -> &SchemaRef {
        &self.table.schema
    }

    async fn write_all(
        &self,
        rows: SendableRecordBatchStream,
        _: &Arc<TaskContext>,
    ) -> Result<u64> {
        self.table.insert(rows, self.replaces).await
    }
}
