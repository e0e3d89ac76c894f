//! The fields of two tables at every depth, and how they changed.

use chrono::{DateTime, Offset, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::{DataType, Fields};

use crate::common::types::{decoded, item_of};
use crate::functions::diff::values::{child_path, digits};

/// The name of every field, nested ones as `a.b`.
pub(super) fn paths(fields: &Fields) -> Vec<String> {
    fn visit(path: &str, data_type: &DataType, found: &mut Vec<String>) {
        match decoded(data_type) {
            DataType::Struct(fields) => fields.iter().for_each(|field| {
                let path = child_path(path, field.name());
                found.push(path.clone());
                visit(&path, field.data_type(), found);
            }),
            other => contents(other).into_iter().for_each(|part| visit(path, part, found)),
        }
    }
    let mut found = Vec::new();
    visit("", &DataType::Struct(fields.clone()), &mut found);
    found
}

/// A list's item, or a map's key and value. They go by the name of their column.
fn contents(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(parts) => parts.iter().map(|part| part.data_type()).collect(),
            _ => vec![],
        },
        other => item_of(other).into_iter().collect(),
    }
}

/// Each change of schema, with its field. A change of encoding, of nullability or in the spelling
/// of a zone is none.
pub(super) fn changes(
    old: &Fields,
    new: &Fields,
    ignored: &[String],
) -> Vec<(&'static str, String)> {
    let mut found = Vec::new();
    compare(
        "",
        &DataType::Struct(old.clone()),
        &DataType::Struct(new.clone()),
        ignored,
        &mut found,
    );
    found.dedup();
    found
}

fn compare(
    path: &str,
    old: &DataType,
    new: &DataType,
    ignored: &[String],
    found: &mut Vec<(&'static str, String)>,
) {
    let (old, new) = (decoded(old), decoded(new));
    if let (DataType::Struct(old), DataType::Struct(new)) = (old, new) {
        let only_new = new.iter().filter(|field| old.find(field.name()).is_none());
        for name in old.iter().chain(only_new).map(|field| field.name()) {
            let path = child_path(path, name);
            match (old.find(name), new.find(name)) {
                _ if ignored.contains(&path) => {}
                (Some((_, old)), Some((_, new))) => {
                    compare(&path, old.data_type(), new.data_type(), ignored, found);
                }
                (Some(_), None) => found.push(("field_missing", path)),
                (None, _) => found.push(("field_added", path)),
            }
        }
        return;
    }
    let (old_parts, new_parts) = (contents(old), contents(new));
    if !old_parts.is_empty() && old_parts.len() == new_parts.len() {
        for (old, new) in old_parts.into_iter().zip(new_parts) {
            compare(path, old, new, ignored, found);
        }
    } else if !is_same_type(old, new) {
        found.push(("field_retyped", path.to_owned()));
    }
}

fn is_same_type(old: &DataType, new: &DataType) -> bool {
    use DataType::{Date32, Date64, Timestamp};
    let both = |test: fn(&DataType) -> bool| test(old) && test(new);
    match (old, new) {
        _ if old == new => true,
        (Timestamp(old_unit, Some(old)), Timestamp(new_unit, Some(new))) => {
            old_unit == new_unit && offsets(old).zip(offsets(new)).is_some_and(|(a, b)| a.eq(b))
        }
        _ if both(DataType::is_decimal) => digits(old) == digits(new),
        _ => {
            both(DataType::is_string)
                || both(DataType::is_binary)
                || both(|date| matches!(date, Date32 | Date64))
        }
    }
}

/// A zone's offset on each day from 1970 to 2040, which is the same under all of its names.
fn offsets(zone: &str) -> Option<impl Iterator<Item = i32>> {
    let is_utc = ["z", "utc"].iter().any(|name| zone.eq_ignore_ascii_case(name));
    let zone: Tz = if is_utc { "+00:00" } else { zone }.parse().ok()?;
    let days = (0..70 * 366).filter_map(|day| DateTime::from_timestamp(day * 86_400, 0));
    Some(
        days.map(move |day| {
            zone.offset_from_utc_datetime(&day.naive_utc()).fix().local_minus_utc()
        }),
    )
}
