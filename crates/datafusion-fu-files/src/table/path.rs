//! A path as a `TableProvider`.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::TableType;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;

use super::resolver::Resolver;
use super::snapshot::pushdown;
use crate::error::file_error;
use crate::listing::{WILDCARDS, parts};
use crate::location::Location;
use crate::names::{Format, partition_of};
use crate::write::{Mode, Target, TargetTable};

/// What a write to the table must know of its files.
#[derive(Debug)]
pub struct Layout {
    format: Format,
    has_one_file: bool,
    /// Whether the path names its one file, and is no folder or glob.
    is_file: bool,
    partition_by: Vec<String>,
}

impl Layout {
    pub fn new(format: Format, paths: &[&Path], fixed_parts: usize) -> Arc<Self> {
        let below = || parts(paths[0]).skip(fixed_parts).filter_map(|part| part.to_str());
        let folders = below().take(below().count().saturating_sub(1));
        let partition_by = folders.filter_map(partition_of).map(|(name, _)| name).collect();
        Arc::new(Self {
            format,
            has_one_file: paths.len() == 1,
            is_file: below().count() == 0,
            partition_by,
        })
    }
}

/// Holds no list of files, so that a view or prepared statement sees them as they are when it runs.
pub struct FileTable {
    resolver: Arc<Resolver>,
    path: String,
    schema: TableSchema,
    layout: Arc<Layout>,
}

impl FileTable {
    pub fn new(
        resolver: Arc<Resolver>,
        path: &str,
        schema: TableSchema,
        layout: Arc<Layout>,
    ) -> Self {
        Self { resolver, path: path.to_owned(), schema, layout }
    }

    pub fn has_one_file(&self) -> bool {
        self.layout.has_one_file
    }

    /// Where `INSERT` writes: in the format and partitions that the files have.
    pub fn target(&self, state: &SessionState, mode: Mode) -> Result<TargetTable> {
        let Layout { format, is_file, partition_by, .. } = self.layout.as_ref();
        let location = Location::parse(state.runtime_env(), &self.path)?;
        let exists = matches!(&location, Location::Local(path) if path.exists());
        if self.path.contains(WILDCARDS) && !exists && !is_file {
            return Err(location.error("a glob cannot be written to; name its folder"));
        }
        let is_stored = |name: &String| self.schema.file_schema().index_of(name).is_ok();
        let options = [
            ("format.mode", if mode == Mode::Append { "append" } else { "overwrite" }.to_owned()),
            ("single_file_output", is_file.to_string()),
            ("execution.keep_partition_by_columns", partition_by.iter().any(is_stored).to_string()),
        ];
        let options = options.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let (format, config) = (format.to_string(), state.config_options());
        let target = Target::of_copy(
            location,
            !is_file,
            Some(&format),
            partition_by.clone(),
            options,
            config,
        )?;
        TargetTable::new(target, self.schema(), Vec::new())
    }
}

impl std::fmt::Debug for FileTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("FileTable").field(&self.path).finish()
    }
}

#[async_trait]
impl TableProvider for FileTable {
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
        Ok(pushdown(&self.schema, filters))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (snapshot, _) = self.resolver.snapshot(&self.path).await?;
        if snapshot.schema.table_schema() != self.schema.table_schema()
            || snapshot.schema.file_schema() != self.schema.file_schema()
        {
            let problem = "its columns have changed since the view or statement that reads it was \
                created; create that again";
            return Err(file_error(&self.path, problem));
        }
        snapshot.scan(state, projection, filters, limit).await
    }
}
