//! How two tables differ.

mod causes;
mod contrast;
mod examples;
mod fields;
mod spelling;
mod summary;
mod types;

use datafusion::arrow::datatypes::Fields;
use datafusion::error::Result;
use datafusion::prelude::DataFrame;
use datafusion_fu::{Columns, DataFrameExt, Diff};
pub use spelling::Spelling;
pub use summary::Summary;

use super::Report;
use crate::execution::collect;
use crate::failure::Failure;

/// What a [`Comparison`] makes of types.
#[derive(Debug)]
pub struct TypeRules {
    /// The columns to compare as they are written.
    pub as_text: Columns,
    /// Whether a change of type is no difference.
    pub ignores_types: bool,
}

/// A diff in which the columns of a CSV or JSON file take the types of the other table.
#[derive(Debug)]
pub struct Comparison {
    tables: [DataFrame; 2],
    diff: Diff,
    /// As the tables came, but under the names of the result.
    columns: [Fields; 2],
    /// Those that are compared as text because their types have nothing in common.
    retyped: Vec<String>,
    counts_types: bool,
}

impl Comparison {
    /// Reads a CSV or JSON table once if it must find out which types its values fit.
    pub async fn new(tables: [DataFrame; 2], diff: Diff, rules: TypeRules) -> Result<Self> {
        let [old, new] = tables.each_ref().map(|table| table.schema().fields());
        let columns = [diff.paired_names(old, new)?, new.clone()];
        let resolve = |argument, names: &[String]| -> Result<Vec<_>> {
            names.iter().map(|name| diff.resolve([old, new], argument, name)).collect()
        };
        let ignored = resolve("ignore", diff.ignored())?;
        let as_text = match &rules.as_text {
            Columns::All => new.iter().map(|field| field.name().clone()).collect(),
            Columns::Named(names) => resolve("as-text", names)?,
        };
        let has_types =
            |table: &DataFrame| !datafusion_fu_files::has_inferred_types(table.logical_plan());
        let counts_types = !rules.ignores_types && tables.iter().any(has_types);
        let (tables, retyped) = types::reconcile(tables, &columns, &ignored, &as_text).await?;
        Ok(Self { tables, diff, columns, retyped, counts_types })
    }

    /// The rows of `table_diff`.
    pub fn differences(&self) -> Result<DataFrame> {
        let [old, new] = self.tables.clone();
        old.table_diff(new, self.diff.clone())
    }

    /// Counts the differences.
    pub async fn summary(&self) -> Result<Summary> {
        let [old, new] = self.tables.clone();
        let summary = Summary::new(&collect(old.diff_summary(new, self.diff.clone())?).await?);
        Ok(match self.counts_types {
            true => summary.with_retyped(&self.retyped),
            false => summary.without_retyped(),
        })
    }

    /// For tables of these `names`, with this many `examples` of each kind of difference.
    pub async fn report(
        &self,
        summary: &Summary,
        names: [&str; 2],
        examples: u16,
        spelling: Spelling,
    ) -> Result<Report, Failure> {
        let differences = self.differences()?;
        let has_key = fields::key_count(differences.schema().as_arrow()) > 0;
        let mut report = summary.report(names, has_key, &self.columns, spelling);
        if summary.total("changed") > 0 {
            causes::show(&mut report, differences.clone(), spelling).await?;
        }
        if examples > 0 && summary.differing_rows() > 0 {
            examples::show(&mut report, differences, examples).await?;
        }
        Ok(report)
    }
}
