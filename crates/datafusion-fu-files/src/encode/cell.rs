//! Turns a column's values into text or JSON.

use std::collections::HashSet;
use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

type Result<T> = std::result::Result<T, ArrowError>;

/// Appends the value of a row.
pub type Encoder<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

static OPTIONS: FormatOptions = FormatOptions::new().with_display_error(false);

/// The strings that stand for these floats in JSON, which has no such numbers.
pub const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Values as plain text, with nested ones as JSON. The caller deals with NULL.
pub fn text(column: &dyn Array) -> Result<Encoder<'_>> {
    formatted(column, &OPTIONS)
}

pub fn formatted<'a>(column: &'a dyn Array, options: &FormatOptions<'a>) -> Result<Encoder<'a>> {
    if column.data_type().is_nested() {
        return json(column);
    }
    let formatter = ArrayFormatter::try_new(column, options)?;
    if !column.data_type().is_decimal() {
        return Ok(Box::new(move |row, out| formatter.value(row).write(out)));
    }
    Ok(Box::new(move |row, out| {
        let start = out.len();
        formatter.value(row).write(out)?;
        // At a negative scale, Arrow pads even zero with zeros.
        if out[start..].starts_with("00") {
            out.truncate(start + 1);
        }
        Ok(())
    }))
}

pub fn json(column: &dyn Array) -> Result<Encoder<'_>> {
    let value = json_value(column)?;
    let Some(nulls) = column.logical_nulls() else { return Ok(value) };
    Ok(Box::new(move |row, out| {
        if nulls.is_valid(row) {
            return value(row, out);
        }
        out.push_str("null");
        Ok(())
    }))
}

fn json_value(column: &dyn Array) -> Result<Encoder<'_>> {
    match column.data_type() {
        DataType::Struct(fields) => {
            let keys = json_keys(fields.iter().map(|field| field.name()));
            json_object(keys, column.as_struct().columns())
        }
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            json_list(list.values(), |row| span(list.offsets(), row))
        }
        DataType::LargeList(_) => {
            let list = column.as_list::<i64>();
            json_list(list.values(), |row| span(list.offsets(), row))
        }
        DataType::ListView(_) => {
            let list = column.as_list_view::<i32>();
            json_list(list.values(), |row| run(list.value_offset(row), list.value_size(row)))
        }
        DataType::LargeListView(_) => {
            let list = column.as_list_view::<i64>();
            json_list(list.values(), |row| run(list.value_offset(row), list.value_size(row)))
        }
        DataType::FixedSizeList(_, size) => {
            let list = column.as_fixed_size_list();
            json_list(list.values(), |row| run(list.value_offset(row), *size))
        }
        DataType::Map(..) => {
            let map = column.as_map();
            let (key, value) = (quoted(text(map.keys())?), json(map.values())?);
            let entry = Box::new(move |row, out: &mut String| {
                key(row, out)?;
                out.push(':');
                value(row, out)
            });
            Ok(sequence(['{', '}'], entry, |row| span(map.offsets(), row)))
        }
        DataType::Dictionary(..) if !column.as_any_dictionary().values().is_empty() => {
            let dictionary = column.as_any_dictionary();
            let (keys, value) = (dictionary.normalized_keys(), json(dictionary.values())?);
            Ok(Box::new(move |row, out| value(keys[row], out)))
        }
        float if float.is_floating() => {
            let number = text(column)?;
            Ok(Box::new(move |row, out| {
                let start = out.len();
                number(row, out)?;
                // `null` would hide them.
                if let Some(at) =
                    ["NaN", "inf", "-inf"].iter().position(|name| *name == &out[start..])
                {
                    out.truncate(start);
                    out.extend(["\"", NON_FINITE[at], "\""]);
                }
                Ok(())
            }))
        }
        bare if bare.is_numeric() || bare == &DataType::Boolean => text(column),
        _ => text(column).map(quoted),
    }
}

/// Names as JSON strings. A repeated `a` becomes `a_2`, since parsers keep only one of equal keys.
pub fn json_keys<'a>(names: impl Iterator<Item = &'a String>) -> Vec<String> {
    let names = distinct_names(names.cloned().collect());
    names.into_iter().map(|name| serde_json::Value::from(name).to_string()).collect()
}

/// Numbers the repeats among `names`, avoiding the names already there.
pub fn distinct_names(mut names: Vec<String>) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut seen = HashSet::new();
    for name in &mut names {
        if !seen.insert(name.clone()) {
            let mut numbered = (2..).map(|n| format!("{name}_{n}"));
            *name = numbered.find(|new| taken.insert(new.clone())).unwrap_or_default();
        }
    }
    names
}

pub fn json_object(keys: Vec<String>, columns: &[ArrayRef]) -> Result<Encoder<'_>> {
    let values: Vec<_> = columns.iter().map(|column| json(column)).collect::<Result<_>>()?;
    Ok(Box::new(move |row, out| {
        out.push('{');
        for (index, (key, value)) in keys.iter().zip(&values).enumerate() {
            out.extend([if index == 0 { "" } else { "," }, key, ":"]);
            value(row, out)?;
        }
        out.push('}');
        Ok(())
    }))
}

fn json_list<'a>(
    items: &'a ArrayRef,
    span: impl Fn(usize) -> Range<usize> + 'a,
) -> Result<Encoder<'a>> {
    Ok(sequence(['[', ']'], json(items)?, span))
}

fn sequence<'a>(
    [open, close]: [char; 2],
    item: Encoder<'a>,
    span: impl Fn(usize) -> Range<usize> + 'a,
) -> Encoder<'a> {
    Box::new(move |row, out| {
        out.push(open);
        for (position, index) in span(row).enumerate() {
            out.push_str(if position == 0 { "" } else { "," });
            item(index, out)?;
        }
        out.push(close);
        Ok(())
    })
}

fn span<O: ArrowNativeType>(offsets: &[O], row: usize) -> Range<usize> {
    offsets[row].as_usize()..offsets[row + 1].as_usize()
}

fn run<O: ArrowNativeType>(start: O, length: O) -> Range<usize> {
    start.as_usize()..start.as_usize() + length.as_usize()
}

fn quoted(text: Encoder<'_>) -> Encoder<'_> {
    Box::new(move |row, out| {
        out.push('"');
        let start = out.len();
        text(row, out)?;
        if out[start..].bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            let escaped = serde_json::Value::from(out.split_off(start)).to_string();
            out.push_str(&escaped[1..]);
        } else if NON_FINITE.contains(&&out[start..]) {
            // The same string to any parser, and to our reader a sign that it is no float.
            let first = format!("\\u{:04x}", out.as_bytes()[start]);
            out.replace_range(start..=start, &first);
            out.push('"');
        } else {
            out.push('"');
        }
        Ok(())
    })
}
