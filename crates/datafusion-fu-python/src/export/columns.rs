//! The columns of a result as other libraries get them.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::logical_expr::LogicalPlan;

use super::categories::Categories;
use super::origin::origin;
use crate::error::{Error, Result};
use crate::import::plain_type;

/// A column that comes unchanged from a frame gets back what the engine did not see: its
/// categories, and the metadata of an extension type.
#[derive(Debug)]
pub struct Columns {
    schema: SchemaRef,
    categories: Vec<Option<Categories>>,
}

impl Columns {
    /// `schema` has the types that `plan` ends with.
    pub fn new(schema: &Schema, plan: &LogicalPlan) -> Result<Self> {
        let column = |(position, own): (usize, &FieldRef)| {
            if own.name().contains('\0') {
                let name = own.name();
                return Err(Error::query(format!(
                    "the column {name:?} has a NUL in its name; rename it"
                )));
            }
            // A plan's word on NULLs is not always true, and its metadata may be a file's.
            let plain = Field::new(own.name(), own.data_type().clone(), true);
            let is_alike = |given: &Field| {
                let given = plain_type(given.data_type());
                given == *own.data_type() || (given.is_string() && own.data_type().is_string())
            };
            let Some((given, dictionaries)) =
                origin(plan, position).filter(|(own, _)| is_alike(own))
            else {
                return Ok((plain, None));
            };
            let restored = Field::clone(&given).with_name(own.name()).with_nullable(true);
            Ok(match given.data_type() {
                // pandas cannot take the former, and loses the zone of the latter.
                DataType::Dictionary(_, values)
                    if values.is_nested()
                        || matches!(**values, DataType::Timestamp(_, Some(_))) =>
                {
                    (plain, None)
                }
                DataType::Dictionary(keys, _) => match Categories::of(&given, &dictionaries)? {
                    Some(categories) => (restored, Some(categories)),
                    // Each batch gets a dictionary of its own, for which the keys may be too narrow.
                    None => {
                        let keys =
                            if keys.primitive_width() < Some(4) { &DataType::Int32 } else { keys };
                        let coded = DataType::Dictionary(
                            keys.clone().into(),
                            own.data_type().clone().into(),
                        );
                        (plain.with_data_type(coded), None)
                    }
                },
                same if same == own.data_type() => (restored, None),
                _ => (plain, None),
            })
        };
        let columns = schema.fields().iter().enumerate().map(column);
        let (fields, categories): (Vec<_>, _) = columns.collect::<Result<_>>()?;
        Ok(Self { schema: Arc::new(Schema::new(fields)), categories })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn convert(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let exact = CastOptions { safe: false, ..CastOptions::default() };
        let wanted = self.schema.fields().iter().zip(&self.categories);
        let columns = batch.columns().iter().zip(wanted).map(|(column, wanted)| match wanted {
            (_, Some(categories)) => categories.encode(column),
            (field, None) => Ok(cast_with_options(column, field.data_type(), &exact)?),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let columns = columns.collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }
}
