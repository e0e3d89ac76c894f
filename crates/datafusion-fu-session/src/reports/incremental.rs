//! Compares an incremental answer with the query run from scratch.

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::{get_field, named_struct};
use datafusion::prelude::{DataFrame, Expr, ident, lit};
use datafusion_fu::{DataFrameExt, Diff};
use datafusion_fu_incremental::Outcome;

/// Sums of floats depend on their order.
const ROUNDING: f64 = 1e-9;

/// A row for each difference: the row from `stored` state and as `recomputed`.
pub fn differences(outcome: &Outcome) -> Result<DataFrame> {
    let (stored, recomputed) = (outcome.answer()?, outcome.recomputed()?);
    // A tolerance needs a key, and never applies to it.
    let exact = stored.schema().fields().iter().filter(|field| !has_floats(field.data_type()));
    let keys = exact.map(|field| ident(field.name())).chain([lit(true)]).enumerate();
    let keys: Vec<Expr> = keys.map(|(index, key)| key.alias(format!("exact_{index}"))).collect();
    let names: Vec<_> = keys.iter().map(|key| key.schema_name().to_string()).collect();
    let keyed = |rows: DataFrame| {
        let fields = rows.schema().fields().iter().map(|field| field.name());
        let row = named_struct(fields.flat_map(|name| [lit(name), ident(name)]).collect());
        rows.select(keys.iter().cloned().chain([row.alias("row")]))
    };
    let diff = Diff::by_key(names.iter().map(ident)).with_relative_tolerance(lit(ROUNDING));
    let side = |name: &str| get_field(ident(name), "row");
    let rows = keyed(stored)?.table_diff(keyed(recomputed)?, diff)?;
    rows.select([side("old").alias("stored"), side("new").alias("recomputed")])
}

fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            has_floats(item.data_type())
        }
        DataType::Struct(fields) => fields.iter().any(|field| has_floats(field.data_type())),
        other => other.is_floating(),
    }
}
