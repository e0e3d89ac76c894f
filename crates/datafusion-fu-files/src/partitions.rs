//! Columns from folders named `day=2024-01-31`.

use std::collections::BTreeMap;

use chrono::{NaiveTime, Timelike, Utc};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::parquet::file::metadata::KeyValue;

use crate::error::{Warnings, file_error};
use crate::listing::{Listed, parts};
use crate::names::{is_marked_as_text, partition_of};
use crate::options::find_in_any_case;
use crate::schema::widen;
use crate::values::{Rules, Seen, is_missing};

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
) -> Vec<ScalarValue> {
    let texts: Vec<_> = folders.iter().map(|folder| (*folder)?.value.as_deref()).collect();
    let mut declared = declared.into_iter();
    let widest = declared
        .next()
        .and_then(|first| declared.try_fold(first.clone(), |all, other| widen(&all, other)));
    match widest.and_then(|widest| texts.iter().map(|text| exact(*text, &widest)).collect()) {
        Some(values) => values,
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
    listed: &[Listed],
    is_stored: impl Fn(&str) -> bool,
    declared: &[&Fields],
    warnings: &Warnings,
) -> Partitions {
    let files: Vec<_> = listed.iter().map(folders).collect();
    let mut names: Vec<&str> = Vec::new();
    for PartitionFolder { column, .. } in files.iter().flatten() {
        if !names.contains(&column.as_str()) {
            names.push(column);
        }
    }
    let (mut fields, mut values) = (Vec::new(), vec![Vec::new(); listed.len()]);
    for name in names.into_iter().filter(|name| !is_stored(name)) {
        let folders = files.iter().map(|all| all.iter().rfind(|folder| folder.column == name));
        if let Some(outside) = folders.clone().position(|folder| folder.is_none()) {
            let path = listed[outside].path.display();
            warnings.warn(format!("{path} is in no {name}=... folder, so its {name} is NULL"));
        }
        let types = declared.iter().filter_map(|fields| Some(fields.find(name)?.1.data_type()));
        let column = partition_values(&folders.collect::<Vec<_>>(), types);
        fields.push(Field::new(name, column[0].data_type(), true));
        values.iter_mut().zip(column).for_each(|(row, value)| row.push(value));
    }
    Partitions { fields: fields.into(), values }
}

fn spelled(value: &ScalarValue) -> Option<String> {
    value.cast_to(&DataType::Utf8).ok()?.try_as_str()?.map(str::to_owned)
}

fn is_same_number(a: &str, b: &str) -> bool {
    a == b || a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a))
}

/// A number keeps its text unless it prints back the same, but for a final `.0`.
fn inferred(texts: &[Option<&str>], is_text: bool) -> Vec<ScalarValue> {
    let rules = Rules { nulls: Some(Vec::new()), ..Rules::default() };
    let mut seen = Seen::default();
    texts.iter().flatten().for_each(|text| seen.see_field(text, &rules));
    let typed = |data_type: DataType| -> Option<Vec<_>> {
        let value = |text: &Option<&str>| {
            let value = ScalarValue::from(*text).cast_to(&data_type).ok()?;
            let own = spelled(&value);
            let forms =
                [own.as_deref(), own.as_deref().map(|own| own.strip_suffix(".0").unwrap_or(own))];
            (!data_type.is_numeric() || forms.contains(text)).then_some(value)
        };
        texts.iter().map(value).collect()
    };
    let as_text =
        || texts.iter().map(|text| ScalarValue::Utf8View(text.map(str::to_owned))).collect();
    seen.standard_type().filter(|_| !is_text).and_then(typed).unwrap_or_else(as_text)
}

/// Whether `text` in a folder's name could come back spelled otherwise, or as NULL.
pub fn needs_marking(text: &str) -> bool {
    let data_type = Seen::of(text, &Rules::default()).standard_type();
    is_missing(text) || !matches!(data_type, None | Some(DataType::Int64 | DataType::Date32))
}

/// The value of a column whose type the user has chosen, in the folders of `file`.
pub fn value_as(field: &Field, file: &Listed) -> Result<ScalarValue> {
    let mut own = folders(file);
    own.reverse();
    let position = find_in_any_case(own.iter().map(|folder| folder.column.as_str()), field.name());
    let text = position.and_then(|position| own[position].value.as_deref());
    let text = text.filter(|text| !text.is_empty() || field.data_type().is_string());
    ScalarValue::from(text).cast_to(field.data_type()).map_err(|_| {
        let problem = format!(
            "its folder {}={} holds no {}; give the column another type",
            field.name(),
            text.unwrap_or_default(),
            field.data_type()
        );
        file_error(&file.path, problem)
    })
}

pub(crate) fn folders(file: &Listed) -> Vec<PartitionFolder> {
    let below = parts(file.path.parent().unwrap_or(&file.path)).skip(file.fixed_parts);
    below.filter_map(|name| PartitionFolder::parse(name.to_str()?)).collect()
}
