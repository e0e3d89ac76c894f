//! The totals, the changes of schema and the bars of `dfu diff`.

use std::cmp::Reverse;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type, Schema};
use indicatif::HumanCount;

use crate::reports::report::{Cell, Report, Table};

/// The rows of `diff_summary`.
#[derive(Debug)]
pub struct Summary(Vec<(String, Option<String>, u64)>);

impl Summary {
    /// From the result of `diff_summary`.
    pub fn new(counts: &RecordBatch) -> Self {
        let text = |column: usize| {
            counts.column(column).as_string::<i32>().iter().map(|t| t.map(str::to_owned))
        };
        let rows = text(0)
            .flatten()
            .zip(text(1))
            .zip(counts.column(2).as_primitive::<Int64Type>().values());
        Self(rows.map(|((change, field), count)| (change, field, count.unsigned_abs())).collect())
    }

    fn total(&self, name: &str) -> u64 {
        self.0
            .iter()
            .filter(|(change, field, _)| change == name && field.is_none())
            .map(|row| row.2)
            .sum()
    }

    fn by_field(&self) -> impl Iterator<Item = (&str, &str, u64)> {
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
    pub fn report(&self, names: [&str; 2], has_key: bool, [old, new]: [&Schema; 2]) -> Report {
        let paired = self.total("unchanged") + self.total("changed");
        let mut report = Report::new(format!(
            "{} ({} rows) and {} ({} rows) {}",
            names[0],
            HumanCount(paired + self.total("missing")),
            names[1],
            HumanCount(paired + self.total("added")),
            if self.is_equal() { "are equal" } else { "differ" }
        ));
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
            let types: Vec<_> = [old, new].iter().filter_map(|side| type_at(side, field)).collect();
            let (field, types) = (Cell::Code(field.to_owned()), Cell::Code(types.join(" -> ")));
            schema.push([Cell::Text(change.to_owned()), field, types]);
        }
        report.section("Schema", schema);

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
            report.paragraph("With --key, rows are paired and their changed columns shown.");
        }
        report
    }
}

fn type_at(schema: &Schema, path: &str) -> Option<String> {
    fn inside(data_type: &DataType, path: &str) -> Option<String> {
        match data_type {
            DataType::List(item) | DataType::LargeList(item) => inside(item.data_type(), path),
            DataType::Struct(fields) => {
                fields.iter().find_map(|field| match path.strip_prefix(field.name())? {
                    "" => Some(field.data_type().to_string()),
                    rest => inside(field.data_type(), rest.strip_prefix('.')?),
                })
            }
            _ => None,
        }
    }
    inside(&DataType::Struct(schema.fields().clone()), path)
}
