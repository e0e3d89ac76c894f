//! Parquet files as a table that has only the fields of a Rust type.

mod files;
mod prune;
mod schema;
mod units;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, project_schema};
use datafusion::datasource::TableType;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingTableUrl, PartitionedFile};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::logical_expr::TableProviderFilterPushDown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::prelude::Expr;
use futures::{StreamExt, TryStreamExt};
use prune::NestedPruner;

use crate::shape::Shape;

#[derive(Debug)]
pub struct ParquetTable {
    url: ListingTableUrl,
    bound: schema::Bound,
}

fn format(state: &dyn Session) -> ParquetFormat {
    ParquetFormat::new().with_options(state.default_table_options().parquet)
}

impl ParquetTable {
    pub async fn open(state: &dyn Session, given: &str, shape: &'static Shape) -> Result<Self> {
        let url = ListingTableUrl::parse(given)?;
        let found = files::open(state, &url, given).await?;
        Ok(Self { url, bound: schema::bind(found, shape, given)? })
    }

    pub fn hides_nulls(&self) -> bool {
        self.bound.hides_nulls
    }

    /// The files, each with the row groups that may have a row for `filters`.
    async fn wanted_files(
        &self,
        state: &dyn Session,
        filters: &[Expr],
    ) -> Result<Vec<PartitionedFile>> {
        let Some(pruner) = &NestedPruner::new(state, self.bound.schema.table_schema(), filters)
        else {
            return Ok(self.bound.files.clone());
        };
        let store = &state.runtime_env().object_store(&self.url)?;
        let prune = |file: PartitionedFile| async move {
            let footer = files::footer(state, store, &file.object_meta).await?;
            let plan = pruner.row_groups(&footer)?;
            let is_wanted = plan.row_group_index_iter().next().is_some();
            Result::<_>::Ok(is_wanted.then(|| file.with_extension(plan)))
        };
        let at_once = state.config_options().execution.meta_fetch_concurrency.get();
        let files = futures::stream::iter(self.bound.files.clone()).map(prune).buffered(at_once);
        Ok(files.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }
}

#[async_trait]
impl TableProvider for ParquetTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.bound.schema.table_schema())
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
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let files = self.wanted_files(state, filters).await?;
        if files.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        // No bounds: they omit NaN, and the engine takes a column with equal bounds for a constant.
        let rows = Precision::Exact(self.bound.rows);
        let rows = if filters.is_empty() { rows } else { rows.to_inexact() };
        let format = format(state);
        let scan = FileScanConfigBuilder::new(
            self.url.object_store(),
            format.file_source(self.bound.schema.clone()),
        )
        .with_projection_indices(projection.cloned())?
        .with_limit(limit)
        .with_expr_adapter(Some(Arc::new(units::ExactTimes)))
        .with_file_groups(FileGroup::new(files).split_files(state.config().target_partitions()))
        .with_statistics(Statistics::new_unknown(&self.schema()).with_num_rows(rows));
        format.create_physical_plan(state, scan.build()).await
    }
}
