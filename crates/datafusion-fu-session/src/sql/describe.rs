//! `DESCRIBE`, with SQL's names for types in place of Arrow's.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::Field;
use datafusion::error::Result;
use datafusion::logical_expr::DescribeTable;
use datafusion_fu::dialect::type_name;

pub fn rows(table: &DescribeTable) -> Result<RecordBatch> {
    let column = |value: fn(&Field) -> String| -> ArrayRef {
        Arc::new(StringArray::from_iter_values(table.schema.fields().iter().map(|own| value(own))))
    };
    let columns = vec![
        column(|own| own.name().clone()),
        column(|own| type_name(own.data_type())),
        column(|own| if own.is_nullable() { "YES" } else { "NO" }.to_owned()),
    ];
    Ok(RecordBatch::try_new(Arc::clone(table.output_schema.inner()), columns)?)
}
