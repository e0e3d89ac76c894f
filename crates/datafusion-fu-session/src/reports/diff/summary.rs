//! The totals, the changes of schema and the bars of `dfu diff`.

use std::cmp::Reverse;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type, Schema};
use indicatif::HumanCount;

use crate::output::printable;
use crate::reports::chart::{aligned, bar};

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

    /// The counts as text, for tables of these names and columns.
    pub fn report(&self, names: [&str; 2], has_key: bool, [old, new]: [&Schema; 2]) -> String {
        let count = |count: u64| HumanCount(count).to_string();
        let paired = self.total("unchanged") + self.total("changed");
        let mut text = format!(
            "{} ({} rows) and {} ({} rows) {}\n\n",
            printable(names[0]),
            count(paired + self.total("missing")),
            printable(names[1]),
            count(paired + self.total("added")),
            if self.is_equal() { "are equal" } else { "differ" }
        );
        let totals = ["unchanged", "changed", "added", "missing"].into_iter();
        let mut totals: Vec<_> =
            totals.map(|name| vec![name.to_owned(), count(self.total(name))]).collect();
        if let repeated @ 1.. = self.total("duplicate_key") {
            totals.push(vec!["repeated keys".to_owned(), count(repeated)]);
        }
        text += &aligned(&totals, &[1]);

        let schema_change = |(change, field, _): (&str, &str, u64)| {
            let change = change.strip_prefix("field_")?;
            let types: Vec<_> =
                [old, new].iter().filter_map(|schema| type_at(schema, field)).collect();
            Some(vec![change.to_owned(), field.to_owned(), types.join(" -> ")])
        };
        let schema: Vec<_> = self.by_field().filter_map(schema_change).collect();
        if !schema.is_empty() {
            text += &format!("\nSchema\n{}", aligned(&schema, &[]));
        }

        let mut columns: Vec<_> =
            self.by_field().filter(|(change, ..)| *change == "changed").collect();
        columns.sort_by_key(|(.., rows)| Reverse(*rows));
        if let Some((.., most)) = columns.first() {
            let line = |(_, field, rows): &(_, &str, u64)| {
                vec![field.to_string(), count(*rows), bar(*rows, *most)]
            };
            let lines: Vec<_> = columns.iter().map(line).collect();
            text += &format!("\nChanged columns\n{}", aligned(&lines, &[1]));
        }
        if !has_key && self.total("added").min(self.total("missing")) > 0 {
            text += "\nWith --key, rows are paired and their changed columns shown.\n";
        }
        text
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
