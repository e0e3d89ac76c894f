//! The one provider through which files are read.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{Field, FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::config::TableParquetOptions;
use datafusion::common::{DFSchema, Result, ScalarValue, project_schema};
use datafusion::datasource::TableType;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::listing::helpers::{expr_applicable_for_cols, filter_partitioned_file};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;

use super::columns::{self, Found};
use crate::error::Warnings;
use crate::listing::Listed;
use crate::options::Request;
use crate::parquet::{OnRead, ParquetFile, Scan};
use crate::schema::common_fields;
use crate::source::{Content, Origin, Piece, RowSource};
use crate::text::{TextFile, TextTable};

/// Some files, as they were when they were listed, as a table.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub(super) schema: TableSchema,
    pub(super) store: ObjectStoreUrl,
    /// Whole Parquet or Arrow files, or byte ranges of text files.
    pub(super) pieces: Vec<PartitionedFile>,
    pub(super) reader: Reader,
    /// Those that the rows of each file have.
    pub(super) orders: Vec<LexOrdering>,
}

#[derive(Debug, Clone)]
pub(super) enum Reader {
    Parquet(Box<Scan>),
    Rows { is_shared: bool },
}

impl Snapshot {
    /// Each of `files` comes with a value for each of the partition columns of `schema`.
    pub fn of_parquet(schema: TableSchema, files: Vec<(&ParquetFile, Vec<ScalarValue>)>) -> Self {
        let (stored, first) = (schema.file_schema(), files.first().map(|(file, _)| *file));
        let ordering = first.and_then(|file| file.ordering.clone());
        // DataFusion chains files by their bounds, which leave out NULLs.
        let is_shared = files.iter().all(|(file, _)| {
            file.ordering == ordering
                && file.schema.fields() == stored.fields()
                && (files.len() == 1 || !file.orders_nulls())
        });
        let piece = |(file, values): (&ParquetFile, _)| {
            PartitionedFile::new_from_meta(file.object.clone())
                .with_partition_values(values)
                .with_statistics(Arc::new(file.statistics(stored)))
        };
        Self {
            store: first.map_or_else(ObjectStoreUrl::local_filesystem, |file| file.store.clone()),
            pieces: files.into_iter().map(piece).collect(),
            reader: Reader::Parquet(Box::default()),
            orders: ordering.filter(|_| is_shared).into_iter().collect(),
            schema,
        }
    }

    /// Parquet files in `store` whose footers have not been read, and are not taken from a cache.
    pub fn of_unopened_parquet(
        schema: TableSchema,
        (store, files): (ObjectStoreUrl, Vec<PartitionedFile>),
        options: TableParquetOptions,
        on_read: OnRead,
    ) -> Self {
        let scan = Scan { options: Some(options), on_read: Some(on_read) };
        Self {
            schema,
            store,
            pieces: files,
            reader: Reader::Parquet(Box::new(scan)),
            orders: Vec::new(),
        }
    }

    pub(super) fn from_parquet(
        request: &Request,
        listed: &[Listed],
        files: &[Arc<ParquetFile>],
        warnings: &Warnings,
    ) -> Result<Self> {
        let stored: Vec<_> = files.iter().map(|file| file.schema.fields()).collect();
        let declared: Vec<_> = files.iter().map(|file| &file.partition_types).collect();
        let (schema, values) = typed_columns(request, listed, &stored, &declared, warnings)?;
        let reader =
            Reader::Parquet(Box::new(Scan { options: request.parquet.clone(), on_read: None }));
        Ok(Self {
            reader,
            ..Self::of_parquet(schema, files.iter().map(Arc::as_ref).zip(values).collect())
        })
    }

    pub(super) fn from_arrow(
        request: &Request,
        listed: &[Listed],
        files: &[Arc<Fields>],
        warnings: &Warnings,
    ) -> Result<Self> {
        let bare = |field: &FieldRef| Field::clone(field).with_metadata(Default::default());
        let stored: Vec<Fields> = files.iter().map(|own| own.iter().map(bare).collect()).collect();
        let stored: Vec<_> = stored.iter().collect();
        let (schema, values) = typed_columns(request, listed, &stored, &[], warnings)?;
        let pieces =
            listed.iter().zip(values).map(|(file, values)| piece(file, Content::Arrow, values));
        Ok(Self::of_rows(schema, listed, pieces.collect(), false))
    }

    pub(super) fn from_text(
        request: &Request,
        listed: &[Listed],
        files: &[Arc<TextFile>],
        warnings: &Warnings,
    ) -> Result<Self> {
        let table = TextTable::new(request, listed, files)?;
        let is_in_every_file = &|name: &str| table.is_in_every_file(name);
        let found = Found { stored: table.fields(), is_in_every_file, partition_types: &[] };
        let (schema, values) = columns::of(request, listed, found, warnings)?;
        let stored = schema.file_schema().fields();
        table.warn(listed, stored, warnings);
        let pieces = table.pieces(stored)?.into_iter().zip(listed).zip(&values).flat_map(
            |((texts, file), values)| {
                texts.into_iter().map(|text| piece(file, Content::Text(text), values.clone()))
            },
        );
        let is_shared = request.declared.is_some() && files.iter().all(|file| file.is_plain());
        Ok(Self::of_rows(schema.clone(), listed, pieces.collect(), is_shared))
    }

    fn of_rows(
        schema: TableSchema,
        listed: &[Listed],
        pieces: Vec<PartitionedFile>,
        is_shared: bool,
    ) -> Self {
        let store = listed.first().map_or_else(ObjectStoreUrl::local_filesystem, Listed::store);
        Self { schema, store, pieces, reader: Reader::Rows { is_shared }, orders: Vec::new() }
    }
}

fn piece(file: &Listed, content: Content, values: Vec<ScalarValue>) -> PartitionedFile {
    let piece = PartitionedFile::new(file.path.to_string_lossy(), file.stamp.size)
        .with_partition_values(values);
    piece.with_extension(Piece { file: Origin::Listed(file.clone()), content })
}

/// The columns of files that have types of their own, which are `stored`.
fn typed_columns(
    request: &Request,
    listed: &[Listed],
    stored: &[&Fields],
    partition_types: &[&Fields],
    warnings: &Warnings,
) -> Result<(TableSchema, Vec<Vec<ScalarValue>>)> {
    let files: Vec<_> =
        listed.iter().map(|file| file.path.as_path()).zip(stored.iter().copied()).collect();
    let is_chosen = |name: &str| {
        request.declared.is_some()
            || request.types.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
    };
    let is_in_every_file = &|name: &str| stored.iter().all(|fields| fields.find(name).is_some());
    let found =
        Found { stored: common_fields(&files, is_chosen)?, is_in_every_file, partition_types };
    columns::of(request, listed, found, warnings)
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
        let source = match &self.reader {
            Reader::Parquet(parquet) => {
                pieces = parquet.pruned(state, (&self.store, schema), pieces, &by_row).await?;
                parquet.source(state, self.schema.clone())
            }
            Reader::Rows { is_shared } => Arc::new(RowSource::new(self.schema.clone(), *is_shared)),
        };
        if pieces.is_empty() {
            return Ok(Arc::new(EmptyExec::new(project_schema(schema, projection)?)));
        }
        let groups = FileGroup::new(pieces).split_files(state.config().target_partitions());
        let scan = FileScanConfigBuilder::new(self.store.clone(), source)
            .with_projection_indices(projection.cloned())?
            .with_output_ordering(self.orders.clone())
            .with_limit(limit);
        let scan = match self.reader {
            Reader::Parquet(_) => Scan::with_groups(scan, groups, schema)?,
            Reader::Rows { .. } => scan.with_file_groups(groups),
        };
        Ok(DataSourceExec::from_data_source(scan.build()))
    }
}
