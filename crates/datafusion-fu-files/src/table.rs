//! A path as a `TableProvider`.

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Statistics, project_schema};
use datafusion::datasource::TableType;
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::{TableSchema, TableSchemaBuilder};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use crate::error::{Warnings, file_error};
use crate::listing::{WILDCARDS, parts};
use crate::location::Location;
use crate::names::{Format, partition_of};
use crate::parquet::{self, ParquetFile};
use crate::partitions;
use crate::resolver::Resolver;
use crate::text::{self, TextFile, TextSource};
use crate::write::{Mode, Target, TargetTable};

/// The files at a path at one moment.
#[derive(Debug)]
pub struct Snapshot {
    layout: Arc<Layout>,
    /// Text files are read without it.
    store: ObjectStoreUrl,
    schema: TableSchema,
    /// Whole Parquet files, or byte ranges of text files.
    pieces: Vec<PartitionedFile>,
    /// An order that every file declares.
    ordering: Option<LexOrdering>,
}

/// What a write to the table must know of its files.
#[derive(Debug)]
struct Layout {
    format: Format,
    has_one_file: bool,
    /// Whether the path names its one file, and is no folder or glob.
    is_file: bool,
    partition_by: Vec<String>,
}

impl Layout {
    fn new(format: Format, paths: &[&Path], fixed_parts: usize) -> Arc<Self> {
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

impl Snapshot {
    pub fn of_parquet(
        files: Vec<Arc<ParquetFile>>,
        fixed_parts: usize,
        warnings: &Warnings,
    ) -> Result<Self> {
        let paths: Vec<_> = files.iter().map(|file| file.path.as_path()).collect();
        let is_stored =
            |name: &str| files.iter().all(|file| file.schema.fields().find(name).is_some());
        let declared: Vec<_> = files.iter().map(|file| &file.partition_types).collect();
        let partitions =
            partitions::from_paths(&paths, fixed_parts, is_stored, &declared, warnings)?;
        let schema = table_schema(&parquet::common_fields(&files)?, partitions.fields);
        let piece = |(file, values): (&Arc<ParquetFile>, _)| {
            PartitionedFile::new_from_meta(file.object.clone())
                .with_partition_values(values)
                .with_statistics(Arc::new(file.statistics(schema.file_schema())))
        };
        let pieces = files.iter().zip(partitions.values).map(piece).collect();
        let is_shared = files.iter().all(|file| {
            file.ordering == files[0].ordering
                && file.schema.fields() == schema.file_schema().fields()
        });
        let ordering = files[0].ordering.clone().filter(|_| is_shared);
        let layout = Layout::new(Format::Parquet, &paths, fixed_parts);
        Ok(Self { layout, store: files[0].store.clone(), schema, pieces, ordering })
    }

    pub fn of_text(
        files: Vec<Arc<TextFile>>,
        fixed_parts: usize,
        warnings: &Warnings,
    ) -> Result<Self> {
        let files = text::without_empty(files, warnings)?;
        let paths: Vec<_> = files.iter().map(|file| file.listed.path.as_path()).collect();
        let is_stored = |name: &str| files.iter().all(|file| file.has_column(name));
        let partitions = partitions::from_paths(&paths, fixed_parts, is_stored, &[], warnings)?;
        let schema = table_schema(&text::common_fields(&files, warnings)?, partitions.fields);
        let pieces = files.iter().zip(&partitions.values).flat_map(|(file, values)| {
            text::pieces(file).map(|piece| piece.with_partition_values(values.clone()))
        });
        Ok(Self {
            layout: Layout::new(files[0].format(), &paths, fixed_parts),
            store: ObjectStoreUrl::local_filesystem(),
            schema,
            pieces: pieces.collect(),
            ordering: None,
        })
    }
}

fn table_schema(stored: &Fields, partitions: Fields) -> TableSchema {
    let stored = stored.iter().filter(|field| partitions.find(field.name()).is_none());
    let stored = Arc::new(Schema::new(stored.cloned().collect::<Fields>()));
    TableSchemaBuilder::from(&stored).with_table_partition_cols(partitions.to_vec()).build()
}

/// Holds no list of files, so that a view or prepared statement sees them as they are when it runs.
pub struct FileTable {
    resolver: Arc<Resolver>,
    path: String,
    schema: TableSchema,
    layout: Arc<Layout>,
}

impl FileTable {
    pub fn new(resolver: Arc<Resolver>, path: &str, snapshot: &Snapshot) -> Self {
        let (schema, layout) = (snapshot.schema.clone(), Arc::clone(&snapshot.layout));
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

    fn tests_only_partitions(&self, filter: &Expr) -> bool {
        let names: Vec<_> =
            self.schema.table_partition_cols().iter().map(|f| f.name().as_str()).collect();
        !names.is_empty() && expr_applicable_for_cols(&names, filter)
    }

    fn wanted_pieces(&self, snapshot: &Snapshot, filters: &[Expr]) -> Result<Vec<PartitionedFile>> {
        let filters: Vec<_> =
            filters.iter().filter(|f| self.tests_only_partitions(f)).cloned().collect();
        let partitions =
            DFSchema::try_from(Schema::new(self.schema.table_partition_cols().clone()))?;
        let wanted = |piece: &PartitionedFile| {
            filter_partitioned_file(piece.clone(), &filters, &partitions).transpose()
        };
        snapshot.pieces.iter().filter_map(wanted).collect()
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
        let support = |filter: &&Expr| match self.tests_only_partitions(filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Inexact,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let snapshot = self.resolver.snapshot(&self.path).await?;
        if snapshot.schema.table_schema() != self.schema.table_schema()
            || snapshot.schema.file_schema() != self.schema.file_schema()
        {
            let problem = "its columns have changed since the view or statement that reads it was \
                created; create that again";
            return Err(file_error(&self.path, problem));
        }
        let pieces = self.wanted_pieces(&snapshot, filters)?;
        if pieces.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(&self.schema(), projection)?)));
        }
        let groups = FileGroup::new(pieces).split_files(state.config().target_partitions());
        let scan = |source| {
            FileScanConfigBuilder::new(snapshot.store.clone(), source)
                .with_projection_indices(projection.cloned())
                .map(|scan| scan.with_limit(limit))
        };
        if snapshot.layout.format != Format::Parquet {
            let source = Arc::new(TextSource::new(self.schema.clone()));
            return Ok(DataSourceExec::from_data_source(
                scan(source)?.with_file_groups(groups).build(),
            ));
        }

        let schema = self.schema.table_schema();
        let summarise = |group: FileGroup| {
            let files = group.iter().filter_map(|piece| piece.statistics.as_deref());
            let statistics = Statistics::try_merge_iter(files, schema)?;
            Ok(group.with_statistics(Arc::new(statistics)))
        };
        let groups: Vec<_> = groups.into_iter().map(summarise).collect::<Result<_>>()?;
        let statistics = Statistics::try_merge_iter(
            groups.iter().filter_map(|g| g.file_statistics(None)),
            schema,
        )?;
        let format = parquet::format(state);
        let scan = scan(format.file_source(self.schema.clone()))?
            .with_file_groups(groups)
            .with_statistics(statistics)
            .with_output_ordering(snapshot.ordering.iter().cloned().collect());
        format.create_physical_plan(state, scan.build()).await
    }
}
