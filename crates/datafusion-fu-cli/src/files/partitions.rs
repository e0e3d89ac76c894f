//! Columns from folders named `day=2024-01-31`.

use std::path::Path;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion_fu::files::{NULL_NAMES, unescaped};

use super::list::parts;
use super::shape::{Seen, is_missing};
use crate::console;

pub struct Partitions {
    pub fields: Fields,
    /// For each file, a value per field.
    pub values: Vec<Vec<ScalarValue>>,
}

/// A column that `is_stored` in every file is read from there, where it has its true type.
pub fn from_paths(
    paths: &[&Path],
    fixed_parts: usize,
    is_stored: impl Fn(&str) -> bool,
) -> Result<Partitions> {
    let files: Vec<_> = paths.iter().map(|path| pairs(path, fixed_parts)).collect();
    let mut names: Vec<&str> = Vec::new();
    for (name, _) in files.iter().flatten() {
        if !names.contains(&name.as_str()) {
            names.push(name);
        }
    }
    let (mut fields, mut values) = (Vec::new(), vec![Vec::new(); paths.len()]);
    for name in names.into_iter().filter(|name| !is_stored(name)) {
        let texts = files.iter().map(|pairs| pairs.iter().rfind(|(key, _)| key == name));
        let texts: Vec<_> = texts.map(|pair| pair.map(|(_, text)| text.as_str())).collect();
        if let Some(outside) = texts.iter().position(Option::is_none) {
            let path = paths[outside].display();
            console::warn(format!("{path} is in no {name}=... folder, so its {name} is NULL"));
        }
        let texts = texts.into_iter().map(|text| text.filter(|text| !NULL_NAMES.contains(text)));
        let mut seen = Seen::NOTHING;
        texts.clone().flatten().for_each(|text| seen.add(Seen::of(text)));
        let data_type = seen.data_type();
        let is_value =
            |text: &&str| data_type == DataType::Utf8View || !(text.is_empty() || is_missing(text));
        for (row, text) in values.iter_mut().zip(texts) {
            row.push(ScalarValue::from(text.filter(is_value)).cast_to(&data_type)?);
        }
        fields.push(Field::new(name, data_type, true));
    }
    Ok(Partitions { fields: fields.into(), values })
}

fn pairs(file: &Path, fixed_parts: usize) -> Vec<(String, String)> {
    let folders = parts(file.parent().unwrap_or(file)).skip(fixed_parts);
    let pairs = folders.filter_map(|folder| folder.to_str()?.split_once('='));
    pairs
        .filter(|(name, _)| !name.is_empty())
        .map(|(name, value)| (unescaped(name), unescaped(value)))
        .collect()
}
