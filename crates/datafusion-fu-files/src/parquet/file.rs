//! The footer of a Parquet file, and one schema for several.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::LexOrdering;
use object_store::{ObjectMeta, ObjectStore};

use crate::error::file_error;
use crate::listing::Listed;
use crate::partitions;
use crate::schema::merge_columns;

/// A Parquet file whose footer has been read.
#[derive(Debug)]
pub struct ParquetFile {
    /// As messages name it.
    pub path: PathBuf,
    /// The columns that it stores.
    pub schema: SchemaRef,
    pub(crate) store: ObjectStoreUrl,
    pub(crate) object: ObjectMeta,
    pub(crate) ordering: Option<LexOrdering>,
    /// The types that its writer gave the columns in its folders' names.
    pub partition_types: Fields,
    statistics: Statistics,
}

pub fn format(state: &dyn Session) -> ParquetFormat {
    ParquetFormat::new().with_options(state.default_table_options().parquet)
}

fn local_object(file: &Listed) -> Result<ObjectMeta> {
    let path = &file.path;
    std::fs::File::open(path).map_err(|error| file_error(path, error))?;
    Ok(ObjectMeta {
        location: object_store::path::Path::from_filesystem_path(path)
            .map_err(|e| file_error(path, e))?,
        last_modified: file.stamp.modified.into(),
        size: file.stamp.size,
        e_tag: None,
        version: None,
    })
}

impl ParquetFile {
    pub(crate) async fn open(state: &dyn Session, file: &Listed) -> Result<Self> {
        let (url, object) = match &file.object {
            Some(object) => (object.bucket.clone(), object.meta.clone()),
            None => (ObjectStoreUrl::local_filesystem(), local_object(file)?),
        };
        let store = state.runtime_env().object_store(&url)?;
        let opened = Self::read(state, &format(state), store, object, file.path.clone()).await?;
        Ok(Self { store: url, ..opened })
    }

    /// Reads the footer of `object`, which messages call `path`.
    pub async fn read(
        state: &dyn Session,
        format: &ParquetFormat,
        store: Arc<dyn ObjectStore>,
        object: ObjectMeta,
        path: PathBuf,
    ) -> Result<Self> {
        if object.size == 0 {
            return Err(file_error(path, "the file is empty"));
        }
        // The cache goes by size and time alone, and can miss a rewrite.
        state.runtime_env().cache_manager.get_file_metadata_cache().remove(&object.location);
        let unreadable = |error: datafusion::error::DataFusionError| {
            let cause = error.find_root().strip_backtrace();
            // A failed request, which Parquet's reader passes on as text.
            if cause.contains("Error performing") {
                return file_error(&path, cause);
            }
            file_error(&path, format!("the file is truncated, damaged or not Parquet ({cause})"))
        };
        let schema = format
            .infer_schema(state, &store, std::slice::from_ref(&object))
            .await
            .map_err(unreadable)?;
        let footer = format
            .infer_stats_and_ordering(state, &store, schema.clone(), &object)
            .await
            .map_err(unreadable)?;
        let metadata = DFParquetMetadata::new(store.as_ref(), &object)
            .with_file_metadata_cache(Some(
                state.runtime_env().cache_manager.get_file_metadata_cache(),
            ))
            .fetch_metadata()
            .await
            .map_err(unreadable)?;
        Ok(Self {
            partition_types: partitions::declared_types(
                metadata.file_metadata().key_value_metadata(),
            ),
            path,
            store: ObjectStoreUrl::local_filesystem(),
            object,
            schema,
            ordering: footer.ordering,
            statistics: footer.statistics,
        })
    }

    /// Whether a timestamp, at any depth, has another type here than in `table`.
    pub(crate) fn converts_times(&self, table: &Schema) -> bool {
        fn differs(own: &Fields, table: &Fields) -> bool {
            table.iter().any(|field| {
                match (own.find(field.name()).map(|(_, own)| own.data_type()), field.data_type()) {
                    (Some(DataType::Struct(own)), DataType::Struct(wanted)) => differs(own, wanted),
                    (Some(DataType::Timestamp(own, _)), DataType::Timestamp(wanted, _)) => {
                        own != wanted
                    }
                    _ => false,
                }
            })
        }
        self.schema.fields() != table.fields() && differs(self.schema.fields(), table.fields())
    }

    /// The file's statistics under the table's columns. A column that is converted has none.
    pub(crate) fn statistics(&self, table: &Schema) -> Statistics {
        let column = |(position, field): (usize, &FieldRef)| {
            let same_place =
                self.schema.fields().get(position).filter(|own| own.name() == field.name());
            match same_place
                .map(|own| (position, own))
                .or_else(|| self.schema.fields().find(field.name()))
            {
                Some((index, own)) if own.data_type() == field.data_type() => {
                    self.statistics.column_statistics[index].clone()
                }
                Some(_) => ColumnStatistics::new_unknown(),
                None => ColumnStatistics::new_unknown().with_null_count(self.statistics.num_rows),
            }
        };
        let mut statistics = Statistics {
            num_rows: self.statistics.num_rows,
            total_byte_size: self.statistics.total_byte_size,
            column_statistics: table.fields().iter().enumerate().map(column).collect(),
        };
        for (column, field) in statistics.column_statistics.iter_mut().zip(table.fields()) {
            // Writers leave NaN out of the bounds, and `max` would be answered from them.
            if field.data_type().is_floating() {
                column.max_value =
                    std::mem::replace(&mut column.max_value, Precision::Absent).to_inexact();
            }
        }
        statistics
    }
}

/// Every column of every file, matched by name and widened where their types differ.
pub fn common_fields(files: &[Arc<ParquetFile>]) -> Result<Fields> {
    let mut fields = files[0].schema.fields().clone();
    for file in &files[1..] {
        fields = merge_columns(&fields, file.schema.fields()).map_err(|(field, before)| {
            let has_column = |other: &&Arc<ParquetFile>| {
                other
                    .schema
                    .fields()
                    .find(field.name())
                    .is_some_and(|(_, f)| !f.data_type().is_null())
            };
            let earlier = files.iter().find(has_column).map_or(Path::new(""), |other| &other.path);
            let problem = format!(
                "column \"{}\" is {} here but {before} in {}; read them apart, and join them with \
                 CAST and UNION ALL BY NAME",
                field.name(),
                field.data_type(),
                earlier.display()
            );
            file_error(&file.path, problem)
        })?;
    }
    Ok(fields)
}
