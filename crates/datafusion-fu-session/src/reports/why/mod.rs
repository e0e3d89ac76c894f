//! Which joins and filters of a query drop how many rows.

mod examples;
mod funnel;
mod verify;

use datafusion::prelude::{DataFrame, Expr};
pub use examples::show as examples;
pub use funnel::draw as funnel;
pub use verify::{Verdict, compare as verify};

/// Keeps the columns that `enrich` adds apart from the query's.
const PREFIX: &str = "__fu_why_";

/// The columns of `query` under names that cannot clash.
fn numbered_columns(query: &DataFrame) -> impl Iterator<Item = Expr> + use<> {
    let columns = query.schema().columns().into_iter().enumerate();
    columns.map(|(index, column)| Expr::Column(column).alias(format!("column_{index}")))
}
