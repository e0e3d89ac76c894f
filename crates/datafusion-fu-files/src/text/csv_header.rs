//! Tells a header from a row of data, by the values below it.

use crate::values::{Class, Rules, Seen};

#[derive(Debug, PartialEq)]
pub enum Row<'a> {
    Header,
    /// With a field that is like the values below it.
    Data(&'a str),
    /// Words above words.
    Either,
}

pub fn judge<'a>(fields: &[&'a str], below: &[Seen], rules: &Rules) -> Row<'a> {
    let classes = || {
        fields
            .iter()
            .zip(below)
            .map(|(field, seen)| (*field, Seen::of(field, rules).class(), seen.class()))
    };
    let has_no_rows = below.iter().all(Seen::is_empty);
    let alike = |wanted: Class| {
        let is_alike = |own, other| own == wanted && (other == wanted || has_no_rows);
        classes().find(|(_, own, other)| is_alike(*own, *other)).map(|(field, ..)| field)
    };
    let is_name = |own, other| match own {
        Class::Word => !matches!(other, Class::Word | Class::Nothing),
        Class::Time => other == Class::Number,
        _ => false,
    };
    if let Some(date) = alike(Class::Time) {
        return Row::Data(date);
    }
    if classes().any(|(_, own, other)| is_name(own, other)) || counts_columns(fields) {
        return Row::Header;
    }
    let is_address = |field: &&str| {
        field.contains("://")
            || field.split_once('@').is_some_and(|(user, host)| {
                !user.is_empty() && host.contains('.') && !field.contains(' ')
            })
    };
    let witness = alike(Class::Number).or_else(|| alike(Class::Boolean));
    witness.or_else(|| fields.iter().copied().find(is_address)).map_or(Row::Either, Row::Data)
}

/// As the names `2023,2024,2025` do after a first name, and pandas' `,0,1`.
fn counts_columns(fields: &[&str]) -> bool {
    let first = fields.iter().position(|field| field.parse::<i64>().is_ok()).unwrap_or(0);
    let numbers: Vec<i64> = fields.iter().filter_map(|field| field.parse().ok()).collect();
    let is_year = |number: &i64| (1800..2200).contains(number);
    let are_years =
        numbers.len() > 1 && numbers.iter().all(is_year) && numbers.is_sorted_by(|a, b| a < b);
    let is_index = fields[0].is_empty() && numbers.iter().copied().eq(0..fields.len() as i64 - 1);
    first > 0 && (are_years || is_index)
}

/// What `rows` have in each of the first `width` fields.
pub fn columns_of(rows: &[Vec<&str>], width: usize, rules: &Rules) -> Vec<Seen> {
    let mut columns = vec![Seen::default(); width];
    for row in rows {
        columns.iter_mut().zip(row).for_each(|(seen, field)| seen.see_field(field, rules));
    }
    columns
}
