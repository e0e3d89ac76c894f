//! Compares the rows that `enrich` keeps with the query's own.

use std::fmt;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::prelude::{DataFrame, ident, lit};
use datafusion_fu::{DataFrameExt, Diff};
use indicatif::HumanCount;

use super::{PREFIX, numbered_columns};
use crate::execution;
use crate::failure::Failure;

/// Whether `enrich` keeps the rows that its query gives.
#[derive(Debug)]
pub struct Verdict {
    differences: u64,
}

/// Runs `query` with and without `enrich`, and compares the rows.
pub async fn compare(query: DataFrame) -> Result<Verdict, Failure> {
    // A filter on `kept` would get the query's own plan, and prove nothing.
    let is_kept = ident(format!("{PREFIX}dropped_by")).is_null();
    let kept = query.clone().enrich_with_prefix(PREFIX)?.filter(is_kept)?;
    let [own, kept] = [query.clone(), kept].map(|rows| rows.select(numbered_columns(&query)));
    let differences = own?.table_diff(kept?, Diff::whole_rows())?;
    let total = execution::collect(differences.aggregate(vec![], vec![count(lit(1))])?).await?;
    Ok(Verdict { differences: total.column(0).as_primitive::<Int64Type>().value(0).unsigned_abs() })
}

impl Verdict {
    /// Whether they are the same.
    pub fn agrees(&self) -> bool {
        self.differences == 0
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.differences {
            0 => write!(f, "Verified: the kept rows are exactly the query's rows."),
            count => write!(
                f,
                "Not verified: {} rows are in only one of the query and the kept rows. That is \
                 to be expected with random(), files that change, or a correlated NOT IN.",
                HumanCount(count)
            ),
        }
    }
}
