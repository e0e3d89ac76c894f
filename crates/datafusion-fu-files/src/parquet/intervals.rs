//! Parquet's `INTERVAL` has months, days and milliseconds, and Arrow's reader drops the months. So
//! such a column is read as its 12 bytes, which [`conform`](crate::conform::conform) then decodes.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, Schema, SchemaRef};
use datafusion::parquet::arrow::ARROW_SCHEMA_META_KEY;
use datafusion::parquet::basic::ConvertedType;
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::FileMetaData;
use datafusion::parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, Type, TypePtr};

use crate::conform::with_item_type;

/// Arrow's own writer stores either months or the rest, and says which.
fn are_in(file: &FileMetaData) -> bool {
    let mut keys = file.key_value_metadata().into_iter().flatten();
    file.schema_descr().columns().iter().any(|own| own.converted_type() == ConvertedType::INTERVAL)
        && !keys.any(|entry| entry.key == ARROW_SCHEMA_META_KEY)
}

/// The file's schema with plain bytes for its intervals, if it has any.
pub fn as_bytes(file: &FileMetaData) -> Result<Option<SchemaDescPtr>> {
    fn plain(own: &TypePtr) -> Result<TypePtr> {
        let info = own.get_basic_info();
        Ok(Arc::new(match own.as_ref() {
            Type::GroupType { fields, .. } => {
                let fields = fields.iter().map(plain).collect::<Result<_>>()?;
                Type::GroupType { basic_info: info.clone(), fields }
            }
            Type::PrimitiveType { physical_type, type_length, .. }
                if info.converted_type() == ConvertedType::INTERVAL =>
            {
                let bytes = Type::primitive_type_builder(info.name(), *physical_type);
                bytes.with_length(*type_length).with_repetition(info.repetition()).build()?
            }
            other => other.clone(),
        }))
    }
    let root = are_in(file).then(|| plain(&file.schema_descr().root_schema_ptr())).transpose()?;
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
