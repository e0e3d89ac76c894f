//! Parquet's `INTERVAL` has months, days and milliseconds, and Arrow's reader drops the months. So
//! such a column is read as its 12 bytes, which [`conform`](crate::conform::conform) then decodes.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, Schema, SchemaRef};
use datafusion::parquet::arrow::ARROW_SCHEMA_META_KEY;
use datafusion::parquet::basic::ConvertedType;
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::FileMetaData;
use datafusion::parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type};

use super::leaves::{bytes_like, map_leaves};
use crate::conform::with_item_type;

/// Arrow's own writer stores either months or the rest, and says which.
fn are_in(file: &FileMetaData) -> bool {
    let mut keys = file.key_value_metadata().into_iter().flatten();
    file.schema_descr().columns().iter().any(|own| own.converted_type() == ConvertedType::INTERVAL)
        && !keys.any(|entry| entry.key == ARROW_SCHEMA_META_KEY)
}

/// The file's schema with plain bytes for its intervals, if it has any.
pub fn as_bytes(file: &FileMetaData) -> Result<Option<SchemaDescPtr>> {
    let plain = |leaf: &Type| {
        let is_interval = leaf.get_basic_info().converted_type() == ConvertedType::INTERVAL;
        is_interval.then(|| bytes_like(leaf, 12).build())
    };
    let root = file.schema_descr().root_schema_ptr();
    let root = are_in(file).then(|| map_leaves(&root, &plain)).transpose()?;
    Ok(root.map(|root| Arc::new(SchemaDescriptor::new(root))))
}

/// `schema`, as Arrow's reader gives it for `file`, with intervals that hold all three parts.
pub fn whole(schema: SchemaRef, file: &FileMetaData) -> SchemaRef {
    fn widened(own: &DataType) -> DataType {
        match own {
            DataType::Interval(_) => DataType::Interval(IntervalUnit::MonthDayNano),
            DataType::Struct(fields) => {
                let field =
                    |own: &FieldRef| Field::clone(own).with_data_type(widened(own.data_type()));
                DataType::Struct(fields.iter().map(field).collect())
            }
            other => with_item_type(other, widened),
        }
    }
    match are_in(file).then(|| widened(&DataType::Struct(schema.fields().clone()))) {
        Some(DataType::Struct(fields)) => {
            Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
        }
        _ => schema,
    }
}
