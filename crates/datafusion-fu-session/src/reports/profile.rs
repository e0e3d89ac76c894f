//! What the columns of a table hold.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Float64Type, Int64Type};
use datafusion::prelude::DataFrame;
use indicatif::HumanCount;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::report::{Cell, Report, Table};
use super::values::{counted, value};
use crate::execution::collect;
use crate::failure::Failure;
use crate::output::clipped;

// With these, no line is wider than 80 columns.
const NAME_WIDTH: usize = 24;
const TYPE_WIDTH: usize = 16;
const FACT_WIDTH: usize = 65;
const COMMON_WIDTH: usize = 30;

/// `profile` is that of the table `name`, which has this many `columns`.
pub async fn report(name: &str, columns: usize, profile: DataFrame) -> Result<Report, Failure> {
    let profile = collect(profile).await?;
    let fields = (0..profile.num_rows()).map(|row| Field(profile.slice(row, 1))).collect_vec();
    let rows = fields.first().map_or(0, |first| first.count("row_count"));
    let size = [counted(rows, "row"), counted(columns as u64, "column")].join(", ");
    let mut report = Report::new(format!("{name}: {size}"));
    let mut overview = Table::new(["column", "type", "NULLs", "distinct", "unique"]);
    fields.iter().for_each(|field| overview.push(field.overview()));
    report.table(overview);
    if fields.iter().any(|field| !field.is_exact()) {
        report.paragraph(
            "~ marks an estimate. Raise --cap above the distinct values to make it exact.",
        );
    }
    for field in &fields {
        let heading = format!("{}: {}", field.text("column_name"), field.text("column_type"));
        report.section(clipped(&heading, 80), field.details(rows)?);
    }
    Ok(report)
}

/// One row of `profile`.
struct Field(RecordBatch);

impl Field {
    fn overview(&self) -> [Cell; 5] {
        let unique = match self.flag("is_unique") {
            Some(true) => "yes",
            Some(false) => "no",
            None => "maybe",
        };
        [
            Cell::Code(clipped(self.text("column_name"), NAME_WIDTH)),
            Cell::Text(clipped(self.text("column_type"), TYPE_WIDTH)),
            Cell::Count(self.count("null_count")),
            Cell::Number(format!("{}{}", self.mark(), HumanCount(self.count("distinct_count")))),
            Cell::Text(unique.to_owned()),
        ]
    }

    fn details(&self, table_rows: u64) -> Result<Table, Failure> {
        let mut table = Table::new(["statistic", "value", "rows", ""]).without_header_in_text();
        let mut fact = |label: &str, cell| table.push([Cell::Text(label.to_owned()), cell]);
        if self.count("row_count") != table_rows {
            fact("items", Cell::Text(HumanCount(self.count("row_count")).to_string()));
        }
        for end in ["min", "max"] {
            if let Some(values) = self.known(end) {
                fact(end, Cell::Code(clipped(&value(values, 0)?, FACT_WIDTH)));
            }
        }
        if let Some(mean) = self.known("mean") {
            fact("mean", Cell::Code(rounded(mean.as_primitive::<Float64Type>().value(0))));
        }
        if self.known("q50").is_some() {
            let quartiles =
                ["q25", "q50", "q75"].map(|q| format!("{}{}", self.mark(), self.text(q)));
            match quartiles.join(", ") {
                line if line.width() <= FACT_WIDTH => fact("quartiles", Cell::Code(line)),
                _ => ["quartiles", "", ""].into_iter().zip(quartiles).for_each(|(label, text)| {
                    fact(label, Cell::Code(clipped(&text, FACT_WIDTH)));
                }),
            }
        }
        if let Some(bins) = self.list("histogram").filter(|bins| bins.len() > 1) {
            fact(&format!("{}histogram", self.mark()), Cell::Histogram(counts(&bins)));
        }
        self.add_most_common(&mut table)?;
        Ok(table)
    }

    /// A value that occurs once is not common.
    fn add_most_common(&self, table: &mut Table) -> Result<(), Failure> {
        let Some(common) = self.list("most_common") else { return Ok(()) };
        let (values, counts) = (common.as_struct().column(0), counts(common.as_struct().column(1)));
        for (row, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 1) {
            table.push([
                Cell::Text(if row == 0 { "common" } else { "" }.to_owned()),
                Cell::Code(clipped(&value(values, row)?, COMMON_WIDTH)),
                Cell::Count(count),
                // The longest bar is then as wide as a histogram.
                Cell::Bar { count: 2 * count, full: 3 * counts[0] },
            ]);
        }
        Ok(())
    }

    fn is_exact(&self) -> bool {
        self.flag("is_exact") == Some(true)
    }

    fn mark(&self) -> &'static str {
        if self.is_exact() { "" } else { "~" }
    }

    fn known(&self, name: &str) -> Option<&ArrayRef> {
        self.0.column_by_name(name).filter(|values| values.is_valid(0))
    }

    fn text(&self, name: &str) -> &str {
        self.known(name).map_or("", |values| values.as_string::<i32>().value(0))
    }

    fn count(&self, name: &str) -> u64 {
        self.known(name).map_or(0, |values| counts(values)[0])
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.known(name).map(|values| values.as_boolean().value(0))
    }

    fn list(&self, name: &str) -> Option<ArrayRef> {
        self.known(name).map(|lists| lists.as_list::<i32>().value(0))
    }
}

fn counts(values: &dyn Array) -> Vec<u64> {
    values.as_primitive::<Int64Type>().values().iter().map(|count| count.cast_unsigned()).collect()
}

/// To six digits, or to one decimal place if that is more.
fn rounded(mean: f64) -> String {
    match (1e5..1e15).contains(&mean.abs()) {
        true => format!("{mean:.1}"),
        false => format!("{:?}", format!("{mean:.5e}").parse().unwrap_or(mean)),
    }
}
