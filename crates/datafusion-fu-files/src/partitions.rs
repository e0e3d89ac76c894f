//! Columns from folders named `day=2024-01-31`.

use std::collections::BTreeMap;
use std::path::Path;

use chrono::{NaiveTime, Timelike, Utc};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::parquet::file::metadata::KeyValue;

use crate::error::Warnings;
use crate::listing::parts;
use crate::names::{is_marked_as_text, partition_of};
use crate::schema::widen;
use crate::text::shape::{InferredType, is_missing};

/// In a Parquet footer: a JSON object with the Arrow type of each column in the file's folders.
pub const TYPES_KEY: &str = "datafusion_fu.partition_types";

pub fn spell_types(columns: &Fields) -> String {
    let types = columns.iter().map(|field| (field.name(), field.data_type().to_string()));
    serde_json::json!(types.collect::<BTreeMap<_, _>>()).to_string()
}

pub fn declared_types(footer: Option<&Vec<KeyValue>>) -> Fields {
    let types = footer.into_iter().flatten().find(|note| note.key == TYPES_KEY);
    types.and_then(|note| parse_types(note.value.as_ref()?)).unwrap_or_default()
}

fn parse_types(text: &str) -> Option<Fields> {
    let types: BTreeMap<String, String> = serde_json::from_str(text).ok()?;
    types.into_iter().map(|(name, text)| Some(Field::new(name, text.parse().ok()?, true))).collect()
}

pub struct Partitions {
    pub fields: Fields,
    /// For each file, a value per field.
    pub values: Vec<Vec<ScalarValue>>,
}

/// What a folder such as `day=2024-01-31` says.
#[derive(Debug, Clone, PartialEq)]
pub struct PartitionFolder {
    /// The column's name.
    pub column: String,
    /// `None` for NULL.
    pub value: Option<String>,
    is_text: bool,
}

impl PartitionFolder {
    /// `None` for a folder that is no partition.
    pub fn parse(name: &str) -> Option<Self> {
        let (column, value) = partition_of(name)?;
        let is_text = value.as_deref() == Some("") || is_marked_as_text(name);
        Some(Self { column, value, is_text })
    }
}

/// The values of one partition column, all of one type, with NULL for a file that lacks the folder.
/// `declared` has the types that files give the column in their footers.
pub fn partition_values<'a>(
    folders: &[Option<&PartitionFolder>],
    declared: impl IntoIterator<Item = &'a DataType>,
) -> Result<Vec<ScalarValue>> {
    let texts: Vec<_> = folders.iter().map(|folder| (*folder)?.value.as_deref()).collect();
    let mut declared = declared.into_iter();
    let widest = declared
        .next()
        .and_then(|first| declared.try_fold(first.clone(), |all, other| widen(&all, other)));
    match widest.and_then(|widest| texts.iter().map(|text| exact(*text, &widest)).collect()) {
        Some(values) => Ok(values),
        None => inferred(&texts, folders.iter().flatten().any(|folder| folder.is_text)),
    }
}

/// `text` as a value of `data_type`, unless that would round it.
pub(crate) fn exact(text: Option<&str>, data_type: &DataType) -> Option<ScalarValue> {
    let value = ScalarValue::from(text).cast_to(data_type).ok()?;
    let Some(text) = text else { return Some(value) };
    let is_exact = match data_type {
        DataType::Date32 | DataType::Timestamp(..) => {
            let instant = |text: &str| string_to_datetime(&Utc, text).ok();
            instant(text).is_none_or(|given| {
                given.time() == NaiveTime::MIN || data_type != &DataType::Date32
            }) && instant(text)
                .zip(spelled(&value).and_then(|own| instant(&own)))
                .is_none_or(|(a, b)| a.nanosecond() == b.nanosecond())
        }
        _ => {
            !data_type.is_numeric() || spelled(&value).is_some_and(|own| is_same_number(&own, text))
        }
    };
    is_exact.then_some(value)
}

/// A column that `is_stored` in every file is read from there, where it has its true type.
/// `declared` has the types that files name in their footers.
pub fn from_paths(
    paths: &[&Path],
    fixed_parts: usize,
    is_stored: impl Fn(&str) -> bool,
    declared: &[&Fields],
    warnings: &Warnings,
) -> Result<Partitions> {
    let files: Vec<_> = paths.iter().map(|path| folders(path, fixed_parts)).collect();
    let mut names: Vec<&str> = Vec::new();
    for PartitionFolder { column, .. } in files.iter().flatten() {
        if !names.contains(&column.as_str()) {
            names.push(column);
        }
    }
    let (mut fields, mut values) = (Vec::new(), vec![Vec::new(); paths.len()]);
    for name in names.into_iter().filter(|name| !is_stored(name)) {
        let folders = files.iter().map(|all| all.iter().rfind(|folder| folder.column == name));
        if let Some(outside) = folders.clone().position(|folder| folder.is_none()) {
            let path = paths[outside].display();
            warnings.warn(format!("{path} is in no {name}=... folder, so its {name} is NULL"));
        }
        let types = declared.iter().filter_map(|fields| Some(fields.find(name)?.1.data_type()));
        let column = partition_values(&folders.collect::<Vec<_>>(), types)?;
        fields.push(Field::new(name, column[0].data_type(), true));
        values.iter_mut().zip(column).for_each(|(row, value)| row.push(value));
    }
    Ok(Partitions { fields: fields.into(), values })
}

fn spelled(value: &ScalarValue) -> Option<String> {
    value.cast_to(&DataType::Utf8).ok()?.try_as_str()?.map(str::to_owned)
}

fn is_same_number(a: &str, b: &str) -> bool {
    a == b || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a))
}

fn inferred(texts: &[Option<&str>], is_text: bool) -> Result<Vec<ScalarValue>> {
    let mut seen = if is_text { InferredType::TEXT } else { InferredType::NOTHING };
    texts.iter().flatten().for_each(|text| seen.add(InferredType::of(text)));
    let data_type = seen.data_type();
    let is_value = |text: &&str| data_type == DataType::Utf8View || !is_missing(text);
    texts.iter().map(|text| ScalarValue::from(text.filter(is_value)).cast_to(&data_type)).collect()
}

/// Whether `text` in a folder's name could come back spelled otherwise, or as NULL.
pub fn needs_marking(text: &str) -> bool {
    let seen = InferredType::of(text);
    seen == InferredType::MISSING
        || !matches!(seen.data_type(), DataType::Utf8View | DataType::Int64 | DataType::Date32)
}

pub(crate) fn folders(file: &Path, fixed_parts: usize) -> Vec<PartitionFolder> {
    let below = parts(file.parent().unwrap_or(file)).skip(fixed_parts);
    below.filter_map(|name| PartitionFolder::parse(name.to_str()?)).collect()
}
