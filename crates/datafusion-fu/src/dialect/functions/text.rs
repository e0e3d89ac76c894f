//! `regexp_extract` and `string_split`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayBuilder, ArrayRef, StringViewBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use regex::{Regex, RegexBuilder};

use super::spec;
use crate::common::kernels::{list_type, lists_with, texts};
use crate::udf::{Call, Constant, Row, Scalar};

pub(super) static ALL: [&Scalar; 2] = [
    &Scalar::new(
        spec(
            "regexp_extract",
            "regexp_extract(s, '(\\d+)', 1)",
            &[Row("s"), Row("pattern"), Constant("n"), Constant("flags")],
            2..=4,
        ),
        |call| call.expect_text(0).and(call.expect_text(1)).map(|()| DataType::Utf8View),
        extract,
    ),
    &Scalar::new(
        spec("string_split", "string_split(s, ',')", &[Row("s"), Row("separator")], 2..=2),
        |call| call.expect_text(0).and(call.expect_text(1)).map(|()| list_type(DataType::Utf8View)),
        split,
    ),
];

fn extract(call: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let is_whole = |n: f64| n >= 0.0 && n.fract() == 0.0;
    let group = call.number(2, "be a whole number from 0", is_whole)?.unwrap_or(0.0) as usize;
    let flags = call.constant(3, "be made of c, i and s", |flags| {
        flags.try_as_str()?.filter(|flags| flags.chars().all(|flag| "cis".contains(flag)))
    })?;
    let has = |flag: char| flags.is_some_and(|flags| flags.contains(flag));
    let compile = |pattern: &str| {
        let built = RegexBuilder::new(pattern)
            .case_insensitive(has('i'))
            .dot_matches_new_line(has('s'))
            .build();
        built.map_err(|error| {
            let (cause, got) = (error.to_string(), format!("'{pattern}'"));
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            call.bad_row(1, "be a regular expression", format!("{got} ({cause})"), "")
        })
    };
    let (text, patterns) = (texts(&arguments[0])?, texts(&arguments[1])?);
    let constant = call.value(1).and_then(|pattern| pattern.try_as_str()?);
    let mut last: Option<Regex> = constant.map(compile).transpose()?;
    let mut found = StringViewBuilder::with_capacity(text.len());
    for (text, pattern) in text.iter().zip(&patterns) {
        let Some((text, pattern)) = text.zip(pattern) else {
            found.append_null();
            continue;
        };
        let regex = match &mut last {
            Some(regex) if regex.as_str() == pattern => regex,
            other => other.insert(compile(pattern)?),
        };
        let part = match group {
            0 => regex.find(text),
            _ => regex.captures(text).and_then(|groups| groups.get(group)),
        };
        found.append_value(part.map_or("", |part| part.as_str()));
    }
    Ok(Arc::new(found.finish()))
}

fn split(_: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (text, separators) = (texts(&arguments[0])?, texts(&arguments[1])?);
    let mut parts = StringViewBuilder::new();
    let count = |row: (Option<&str>, Option<&str>)| {
        let before = parts.len();
        match row {
            (None, _) => {}
            (Some(text @ ""), _) | (Some(text), None) => parts.append_value(text),
            (Some(text), Some("")) => parts.extend(text.split_inclusive(|_| true).map(Some)),
            (Some(text), Some(separator)) => parts.extend(text.split(separator).map(Some)),
        }
        parts.len() - before
    };
    let lengths = text.iter().zip(&separators).map(count).collect_vec();
    lists_with(lengths, Arc::new(parts.finish()), text.nulls().cloned())
}
