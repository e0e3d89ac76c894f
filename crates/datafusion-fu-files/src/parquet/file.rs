//! A Parquet file, as its footer describes it.

use std::path::PathBuf;

use datafusion::arrow::datatypes::{FieldRef, Fields, Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::config::TableParquetOptions;
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::physical_plan::parquet::metadata::DFParquetMetadata;
use datafusion::error::Result;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use object_store::ObjectMeta;

use super::pinned::{Files, OnRead};
use super::reader::explained;
use super::{Uuids, footer, intervals, summary};
use crate::error::file_error;
use crate::listing::Listed;
use crate::partitions;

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
    pub(crate) uuids: Uuids,
    statistics: Statistics,
}

/// `options`, with INT96 in microseconds unless they say otherwise. Nanoseconds end in 2262.
pub fn for_reading(mut options: TableParquetOptions) -> TableParquetOptions {
    options.global.coerce_int96.get_or_insert_with(|| "us".to_owned());
    options
}

impl ParquetFile {
    pub(crate) async fn open(
        state: &dyn Session,
        options: &TableParquetOptions,
        file: &Listed,
    ) -> Result<Self> {
        if file.object.is_none() {
            file.read_from(0).map_err(|error| file_error(&file.path, error))?;
        }
        Self::read(state, options, (file.store(), file.meta()?), file.path.clone(), None).await
    }

    /// Reads the footer of `object` in the store at `url`. Messages call it `path`.
    pub async fn read(
        state: &dyn Session,
        options: &TableParquetOptions,
        (url, object): (ObjectStoreUrl, ObjectMeta),
        path: PathBuf,
        on_read: Option<OnRead>,
    ) -> Result<Self> {
        if object.size == 0 {
            return Err(file_error(path, "the file is empty"));
        }
        let cache = state.runtime_env().cache_manager.get_file_metadata_cache();
        // The cache goes by size and time alone, and can miss a rewrite.
        cache.remove(&object.location);
        let store =
            Files { store: state.runtime_env().object_store(&url)?, url: url.clone(), on_read }
                .pinned(&object);
        let format = ParquetFormat::new().with_options(for_reading(options.clone()));
        let read = async {
            let schema = format.infer_schema(state, &store, std::slice::from_ref(&object)).await?;
            let raw = DFParquetMetadata::new(store.as_ref(), &object)
                .with_file_metadata_cache(Some(cache));
            let raw = raw.fetch_metadata().await?;
            let (schema, footer) =
                (intervals::whole(schema, raw.file_metadata()), footer::sound(raw)?);
            Ok(Self {
                partition_types: partitions::declared_types(
                    footer.file_metadata().key_value_metadata(),
                ),
                uuids: Uuids::of_parquet(footer.file_metadata().schema_descr()),
                path: path.clone(),
                store: url,
                object: object.clone(),
                ordering: summary::ordering(&footer, &schema),
                statistics: summary::statistics(&footer, &schema)?,
                schema,
            })
        };
        match datafusion_fu_parquet::without_panic(read).await {
            Err(error) => Err(explained(error, &path, store.as_ref(), &object).await),
            file => file,
        }
    }

    /// Whether the footer shows that every row has `text` as its value in the column `name`.
    pub fn has_only(&self, name: &str, text: &str) -> bool {
        self.schema.fields().find(name).is_some_and(|(position, field)| {
            let own = &self.statistics.column_statistics[position];
            let value = partitions::exact(Some(text), field.data_type()).map(Precision::Exact);
            self.statistics.num_rows == Precision::Exact(0)
                || (own.null_count == Precision::Exact(0)
                    && value.is_some_and(|value| own.min_value == value && own.max_value == value))
        })
    }

    /// Whether a column of its order may hold NULL.
    pub(crate) fn orders_nulls(&self) -> bool {
        let nulls = |key: &PhysicalSortExpr| {
            Some(
                self.statistics.column_statistics[key.expr.downcast_ref::<Column>()?.index()]
                    .null_count,
            )
        };
        self.ordering.iter().flatten().any(|key| nulls(key) != Some(Precision::Exact(0)))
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
        Statistics {
            num_rows: self.statistics.num_rows,
            total_byte_size: self.statistics.total_byte_size,
            column_statistics: table.fields().iter().enumerate().map(column).collect(),
        }
    }
}
