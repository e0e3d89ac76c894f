//! Names of types that DataFusion lacks, among them all that `DESCRIBE` shows.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::Result;
use datafusion::logical_expr::planner::TypePlanner;
use datafusion::sql::sqlparser::ast;

#[derive(Debug)]
pub(super) struct Planner;

impl TypePlanner for Planner {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        let own = match name {
            ast::DataType::UTinyInt => DataType::UInt8,
            ast::DataType::USmallInt => DataType::UInt16,
            ast::DataType::UBigInt => DataType::UInt64,
            ast::DataType::Custom(name, sizes)
                if sizes.is_empty() && name.to_string().eq_ignore_ascii_case("uinteger") =>
            {
                DataType::UInt32
            }
            ast::DataType::HugeInt => DataType::Decimal128(38, 0),
            ast::DataType::Blob(None) => DataType::Binary,
            ast::DataType::Datetime(None) => DataType::Timestamp(TimeUnit::Microsecond, None),
            ast::DataType::JSON | ast::DataType::JSONB => DataType::Utf8View,
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", own, true).into()))
    }
}
