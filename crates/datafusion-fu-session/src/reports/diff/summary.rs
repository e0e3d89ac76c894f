//! The totals, the changes of schema and the bars of `dfu diff`.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{Fields, Int64Type};
use datafusion::error::Result;
use indicatif::HumanCount;

use super::Spelling;
use super::fields::type_at;
use crate::reports::report::{Cell, Report, Table};

const RETYPED: &str = "field_retyped";

/// The rows of `diff_summary`.
#[derive(Debug)]
pub struct Summary(Vec<(String, Option<String>, u64)>);

impl Summary {
    /// From the result of `diff_summary`.
    pub(super) fn new(counts: &RecordBatch) -> Self {
        let text = |column: usize| {
            counts.column(column).as_string::<i32>().iter().map(|t| t.map(str::to_owned))
        };
        let rows = text(0)
            .flatten()
            .zip(text(1))
            .zip(counts.column(2).as_primitive::<Int64Type>().values());
        Self(rows.map(|((change, field), count)| (change, field, count.unsigned_abs())).collect())
    }

    pub(super) fn with_retyped(mut self, fields: &[String]) -> Self {
        self.0.extend(fields.iter().map(|field| (RETYPED.to_owned(), Some(field.clone()), 1)));
        self
    }

    pub(super) fn without_retyped(mut self) -> Self {
        self.0.retain(|(change, ..)| change != RETYPED);
        self
    }

    /// With the columns of `diff_summary`.
    pub fn to_batch(&self) -> Result<RecordBatch> {
        let changes = StringArray::from_iter_values(self.0.iter().map(|row| &row.0));
        let fields = StringArray::from_iter(self.0.iter().map(|row| row.1.as_ref()));
        let counts = Int64Array::from_iter_values(self.0.iter().map(|row| row.2.cast_signed()));
        let columns: [(_, ArrayRef, _); 3] = [
            ("change", Arc::new(changes), true),
            ("field", Arc::new(fields), true),
            ("count", Arc::new(counts), true),
        ];
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }

    /// How many rows are `unchanged`, `changed`, `added` or `missing`.
    pub fn total(&self, name: &str) -> u64 {
        self.0
            .iter()
            .filter(|(change, field, _)| change == name && field.is_none())
            .map(|row| row.2)
            .sum()
    }

    /// Each change of a column or of the schema: its kind, its field, and its count.
    pub fn by_field(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        self.0
            .iter()
            .filter_map(|(change, field, count)| Some((change.as_str(), field.as_deref()?, *count)))
    }

    /// How many rows were added, are missing or have changed.
    pub fn differing_rows(&self) -> u64 {
        self.total("added") + self.total("missing") + self.total("changed")
    }

    /// Whether the tables have the same columns and rows.
    pub fn is_equal(&self) -> bool {
        self.differing_rows() == 0 && self.by_field().next().is_none()
    }

    /// The counts, for tables of these names and columns.
    pub(super) fn report(
        &self,
        names: [&str; 2],
        has_key: bool,
        sides: &[Fields; 2],
        spelling: Spelling,
    ) -> Report {
        let paired = self.total("unchanged") + self.total("changed");
        let [old, new] = ["missing", "added"].map(|own| match paired + self.total(own) {
            1 => "1 row".to_owned(),
            rows => format!("{} rows", HumanCount(rows)),
        });
        let verdict = if self.is_equal() { "are equal" } else { "differ" };
        let mut report =
            Report::new(format!("{} ({old}) and {} ({new}) {verdict}", names[0], names[1]));
        let mut totals = Table::new(["rows", "count"]).without_header_in_text();
        for name in ["unchanged", "changed", "added", "missing"] {
            totals.push([Cell::Text(name.to_owned()), Cell::Count(self.total(name))]);
        }
        if let repeated @ 1.. = self.total("duplicate_key") {
            totals.push([Cell::Text("repeated keys".to_owned()), Cell::Count(repeated)]);
        }
        report.table(totals);

        let mut schema = Table::new(["change", "column", "type"]).without_header_in_text();
        for (change, field, _) in self.by_field() {
            let Some(change) = change.strip_prefix("field_") else { continue };
            let types: Vec<_> =
                sides.iter().filter_map(|side| Some(type_at(side, field)?.to_string())).collect();
            let (field, types) = (Cell::Code(field.to_owned()), Cell::Code(types.join(" -> ")));
            schema.push([Cell::Text(change.to_owned()), field, types]);
        }
        report.section("Schema", schema);
        if self.differing_rows() == 0 && self.by_field().any(|(change, ..)| change == RETYPED) {
            let option = spelling.switch("ignore_types");
            report.paragraph(format!("With {option}, a change of type is no difference."));
        }

        let mut columns: Vec<_> =
            self.by_field().filter(|(change, ..)| *change == "changed").collect();
        columns.sort_by_key(|(.., rows)| Reverse(*rows));
        let mut bars = Table::new(["column", "rows", ""]).without_header_in_text();
        for &(_, field, count) in &columns {
            let bar = Cell::Bar { count, full: columns[0].2 };
            bars.push([Cell::Code(field.to_owned()), Cell::Count(count), bar]);
        }
        report.section("Changed columns", bars);
        if !has_key && self.total("added").min(self.total("missing")) > 0 {
            let option = spelling.name("key");
            report.paragraph(format!(
                "With {option}, rows are paired and their changed columns shown."
            ));
        }
        report
    }
}
