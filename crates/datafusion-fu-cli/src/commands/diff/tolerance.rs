//! Reads `--tolerance`.

use datafusion::arrow::datatypes::Field;
use datafusion::common::scalar::ScalarStructBuilder;
use datafusion::prelude::{Expr, lit};
use datafusion::scalar::ScalarValue;
use datafusion_fu_session::Failure;

/// Each item is an amount or `column=amount`. The library takes the empty name for all columns.
pub fn parse(items: &[String]) -> Result<Expr, Failure> {
    let amounts = items.iter().fold(ScalarStructBuilder::new(), |amounts, item| {
        let (column, amount) = item.rsplit_once('=').unwrap_or(("", item));
        let amount = amount.trim().parse::<f64>().map_or(amount.into(), ScalarValue::from);
        amounts.with_scalar(Field::new(column.trim(), amount.data_type(), true), amount)
    });
    Ok(lit(amounts.build()?))
}
