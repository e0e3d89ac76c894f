//! A path as a `TableProvider`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Constraints;
use datafusion::datasource::TableType;
use datafusion::datasource::listing::ListingTable;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_expr::create_lex_ordering;
use datafusion::physical_plan::ExecutionPlan;

use super::layout::Layout;
use super::resolver::Resolver;
use super::snapshot::{Snapshot, pushdown};
use crate::error::file_error;
use crate::listing::{WILDCARDS, is_pipe};
use crate::location::Location;
use crate::options::Request;
use crate::parquet::Uuids;
use crate::write::{Mode, Target, TargetTable};

/// Holds no list of files, so that a view or prepared statement sees them as they are when it runs.
pub struct FileTable {
    pub(super) resolver: Arc<Resolver>,
    pub(super) request: Request,
    pub(super) schema: TableSchema,
    pub(super) layout: Arc<Layout>,
    /// What `CREATE EXTERNAL TABLE` has said. It is never scanned.
    pub(super) external: Option<ListingTable>,
}

impl FileTable {
    pub async fn open(resolver: &Arc<Resolver>, request: Request) -> Result<Self> {
        let (snapshot, layout) = resolver.resolve(&request).await?;
        let (resolver, schema) = (Arc::clone(resolver), snapshot.schema.clone());
        Ok(Self { resolver, request, schema, layout, external: None })
    }

    /// Fails if rows that `INSERT` writes would not be read back as they are.
    pub fn check_is_writable(&self) -> Result<()> {
        let Request { paths, text, .. } = &self.request;
        let has_spellings =
            text.skip.is_some() || text.encoding.is_some() || text.rules.decimal == Some(b',');
        let problem = match () {
            () if paths.iter().any(|path| is_pipe(path)) => {
                "a pipe that is read cannot be written to"
            }
            () if has_spellings => "a table with the option skip, encoding or decimal is only read",
            () if self.external.is_none() && self.request.format.is_some() => "a call is only read",
            () => return Ok(()),
        };
        Err(file_error(self.request.name(), format!("{problem}; COPY to a path")))
    }

    pub fn has_one_file(&self) -> bool {
        self.layout.has_one_file
    }

    pub(crate) fn uuids(&self) -> &Uuids {
        &self.layout.uuids
    }

    /// Where `INSERT` writes: in the format and partitions that the files have.
    pub fn target(&self, state: &SessionState, mode: Mode) -> Result<TargetTable> {
        let Layout { format, is_file, partition_by, .. } = self.layout.as_ref();
        let path = &self.request.paths[0];
        let location = Location::parse(state.runtime_env(), path)?;
        let exists = matches!(&location, Location::Local(path) if path.exists());
        if path.contains(WILDCARDS) && !exists && !is_file {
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
        f.debug_tuple("FileTable").field(&self.request.paths).finish()
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn constraints(&self) -> Option<&Constraints> {
        self.external.as_ref()?.constraints()
    }

    fn get_table_definition(&self) -> Option<&str> {
        self.external.as_ref()?.get_table_definition()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.external.as_ref()?.get_column_default(column)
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
        let (snapshot, _) = self.resolver.resolve(&self.request).await?;
        if snapshot.schema.table_schema() != self.schema.table_schema()
            || snapshot.schema.file_schema() != self.schema.file_schema()
        {
            let problem = "its columns have changed since the view or statement that reads it was \
                created; create that again";
            return Err(file_error(self.request.name(), problem));
        }
        let declared =
            self.external.as_ref().map_or(&[][..], |table| &table.options().file_sort_order);
        if declared.is_empty() {
            return snapshot.scan(state, projection, filters, limit).await;
        }
        let orders =
            create_lex_ordering(self.schema.table_schema(), declared, state.execution_props())?;
        Snapshot { orders, ..Snapshot::clone(&snapshot) }
            .scan(state, projection, filters, limit)
            .await
    }
}
