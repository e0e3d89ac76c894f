//! A table over batches that another library has made.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, plan_err};
use datafusion::datasource::TableType;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::ExecutionPlan;
use parking_lot::Mutex;

use super::reader::Reader;
use super::scan::Scan;
use super::slices::plain_type;
use crate::error::Error;

#[derive(Debug)]
pub enum Rows {
    Held { batches: Vec<RecordBatch>, _reservation: MemoryReservation },
    Once(Mutex<Option<Reader>>),
}

/// The engine sees each column in its plain type and without metadata, as it sees those of a file.
#[derive(Debug)]
pub struct ForeignTable {
    name: String,
    given: SchemaRef,
    schema: SchemaRef,
    rows: Arc<Rows>,
}

impl ForeignTable {
    pub fn new(name: String, given: SchemaRef, rows: Rows) -> Result<Self, Error> {
        let mut names = HashSet::new();
        if let Some(twice) = given.fields().iter().find(|field| !names.insert(field.name())) {
            let twice = twice.name();
            return Err(Error::query(format!(
                "{name} has two columns called {twice:?}; rename one"
            )));
        }
        let is_period = |own: &&FieldRef| own.extension_type_name() == Some("pandas.period");
        if let Some(column) = given.fields().iter().find(is_period).map(|own| own.name()) {
            return Err(Error::query(format!(
                "{name}: the column {column:?} holds periods, which Arrow stores as bare numbers; \
                 convert it with .dt.to_timestamp() or .astype(str)"
            )));
        }
        let plain = |own: &FieldRef| Field::new(own.name(), plain_type(own.data_type()), true);
        let schema = Schema::new(given.fields().iter().map(plain).collect::<Fields>()).into();
        Ok(Self { name, given, schema, rows: Arc::new(rows) })
    }

    /// A column as it was given, and the dictionary of each of its batches if it has any.
    pub fn given(&self, name: &str) -> Option<(FieldRef, Vec<ArrayRef>)> {
        let (position, field) = self.given.fields().find(name)?;
        let batches = match self.rows.as_ref() {
            Rows::Held { batches, .. } => &batches[..],
            Rows::Once(_) => &[],
        };
        let coded =
            batches.iter().filter_map(|batch| batch.column(position).as_any_dictionary_opt());
        Some((Arc::clone(field), coded.map(|column| Arc::clone(column.values())).collect()))
    }
}

#[async_trait]
impl TableProvider for ForeignTable {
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
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns =
            projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let schema = self.schema.project(&columns)?.into();
        let scan = Scan::new(&self.name, Arc::clone(&self.rows), columns, schema, state.config());
        Ok(DataSourceExec::from_data_source(scan))
    }

    async fn insert_into(
        &self,
        _: &dyn Session,
        _: Arc<dyn ExecutionPlan>,
        _: InsertOp,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        plan_err!("{} is a frame, which is only read; copy it with CREATE TABLE ... AS", self.name)
    }
}
