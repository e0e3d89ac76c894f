//! A source in a plan, where a run tells it from the other tables.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::datasource::{TableType, source_as_provider};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableScan};
use datafusion_fu_files::{Snapshot, TextColumns};

use crate::common::lazy::Plan;

#[derive(Debug, Clone)]
pub(crate) struct SourceTable {
    /// Its place among the query's sources.
    pub index: usize,
    pub schema: TableSchema,
    /// A column that has one value in each day.
    pub day_column: Option<String>,
    /// How the window's files are read, if they are CSV or JSON.
    pub text: Option<Arc<TextColumns>>,
    pub files: Snapshot,
}

impl SourceTable {
    pub fn under(scan: &TableScan) -> Option<Self> {
        source_as_provider(&scan.source).ok()?.downcast_ref().cloned()
    }
}

#[async_trait]
impl TableProvider for SourceTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        self.files.scan(state, projection, filters, None).await
    }
}
