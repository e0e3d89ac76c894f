//! The one provider through which files are read.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::config::TableParquetOptions;
use datafusion::common::{DFSchema, Result, ScalarValue, project_schema};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::{TableSchema, TableSchemaBuilder};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use object_store::ObjectStore;

use crate::error::Warnings;
use crate::parquet::{self, ParquetFile, Scan};
use crate::partitions;
use crate::text::{self, TextFile, TextSource};

/// Some files, as they were when they were listed, as a table.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub(super) schema: TableSchema,
    /// Text files are read without it.
    store: ObjectStoreUrl,
    /// Whole Parquet files, or byte ranges of text files.
    pieces: Vec<PartitionedFile>,
    parquet: Option<Scan>,
}

impl Snapshot {
    /// Each of `files` comes with a value for each of the partition columns of `schema`.
    pub fn of_parquet(schema: TableSchema, files: Vec<(&ParquetFile, Vec<ScalarValue>)>) -> Self {
        let (stored, first) = (schema.file_schema(), files.first().map(|(file, _)| *file));
        let ordering = first.and_then(|file| file.ordering.clone());
        let is_shared = files
            .iter()
            .all(|(file, _)| file.ordering == ordering && file.schema.fields() == stored.fields());
        let converts_times = files.iter().any(|(file, _)| file.converts_times(stored));
        let piece = |(file, values): (&ParquetFile, _)| {
            PartitionedFile::new_from_meta(file.object.clone())
                .with_partition_values(values)
                .with_statistics(Arc::new(file.statistics(stored)))
        };
        Self {
            store: first.map_or_else(ObjectStoreUrl::local_filesystem, |file| file.store.clone()),
            pieces: files.into_iter().map(piece).collect(),
            parquet: Some(Scan {
                ordering: ordering.filter(|_| is_shared),
                converts_times,
                own_reader: None,
            }),
            schema,
        }
    }

    /// Parquet files whose footers have not been read. Every read goes to `store`, which is at
    /// `url`, and none to the session's cache of footers.
    pub fn of_unopened_parquet(
        schema: TableSchema,
        files: Vec<PartitionedFile>,
        (url, store): (ObjectStoreUrl, Arc<dyn ObjectStore>),
        options: TableParquetOptions,
    ) -> Self {
        let scan =
            Scan { ordering: None, converts_times: true, own_reader: Some((store, options)) };
        Self { schema, store: url, pieces: files, parquet: Some(scan) }
    }

    pub(super) fn inferred_from_parquet(
        files: &[Arc<ParquetFile>],
        fixed_parts: usize,
        warnings: &Warnings,
    ) -> Result<Self> {
        let paths: Vec<_> = files.iter().map(|file| file.path.as_path()).collect();
        let is_stored =
            |name: &str| files.iter().all(|file| file.schema.fields().find(name).is_some());
        let declared: Vec<_> = files.iter().map(|file| &file.partition_types).collect();
        let partitions =
            partitions::from_paths(&paths, fixed_parts, is_stored, &declared, warnings)?;
        let schema = table_schema(&parquet::common_fields(files)?, partitions.fields);
        Ok(Self::of_parquet(schema, files.iter().map(Arc::as_ref).zip(partitions.values).collect()))
    }

    pub(super) fn inferred_from_text(
        files: &[Arc<TextFile>],
        fixed_parts: usize,
        warnings: &Warnings,
    ) -> Result<Self> {
        let paths: Vec<_> = files.iter().map(|file| file.listed.path.as_path()).collect();
        let is_stored = |name: &str| files.iter().all(|file| file.has_column(name));
        let partitions = partitions::from_paths(&paths, fixed_parts, is_stored, &[], warnings)?;
        let schema = table_schema(&text::common_fields(files, warnings)?, partitions.fields);
        let pieces = files.iter().zip(&partitions.values).flat_map(|(file, values)| {
            text::pieces(file).map(|piece| piece.with_partition_values(values.clone()))
        });
        Ok(Self {
            store: ObjectStoreUrl::local_filesystem(),
            schema,
            pieces: pieces.collect(),
            parquet: None,
        })
    }
}

fn table_schema(stored: &Fields, partitions: Fields) -> TableSchema {
    let stored = stored.iter().filter(|field| partitions.find(field.name()).is_none());
    let stored = Arc::new(Schema::new(stored.cloned().collect::<Fields>()));
    TableSchemaBuilder::from(&stored).with_table_partition_cols(partitions.to_vec()).build()
}

fn tests_only_partitions(schema: &TableSchema, filter: &Expr) -> bool {
    let names: Vec<_> = schema.table_partition_cols().iter().map(|f| f.name().as_str()).collect();
    !names.is_empty() && expr_applicable_for_cols(&names, filter)
}

pub(super) fn pushdown(
    schema: &TableSchema,
    filters: &[&Expr],
) -> Vec<TableProviderFilterPushDown> {
    let support = |filter: &&Expr| match tests_only_partitions(schema, filter) {
        true => TableProviderFilterPushDown::Exact,
        false => TableProviderFilterPushDown::Inexact,
    };
    filters.iter().map(support).collect()
}

#[async_trait]
impl TableProvider for Snapshot {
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
        let (by_folder, by_row): (Vec<_>, Vec<_>) =
            filters.iter().cloned().partition(|f| tests_only_partitions(&self.schema, f));
        let partitions =
            DFSchema::try_from(Schema::new(self.schema.table_partition_cols().clone()))?;
        let wanted = |piece: &PartitionedFile| {
            filter_partitioned_file(piece.clone(), &by_folder, &partitions).transpose()
        };
        let mut pieces = self.pieces.iter().filter_map(wanted).collect::<Result<Vec<_>>>()?;
        let schema = self.schema.table_schema();
        let source = match &self.parquet {
            Some(parquet) => {
                pieces = parquet.pruned(state, (&self.store, schema), pieces, &by_row).await?;
                parquet.source(state, self.schema.clone())
            }
            None => Arc::new(TextSource::new(self.schema.clone())),
        };
        if pieces.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(schema, projection)?)));
        }
        let groups = FileGroup::new(pieces).split_files(state.config().target_partitions());
        let scan = FileScanConfigBuilder::new(self.store.clone(), source)
            .with_projection_indices(projection.cloned())?
            .with_limit(limit);
        match &self.parquet {
            Some(parquet) => parquet.plan(state, scan, groups, schema).await,
            None => Ok(DataSourceExec::from_data_source(scan.with_file_groups(groups).build())),
        }
    }
}
