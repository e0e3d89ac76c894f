//! An encoding as text, for another process.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use datafusion::common::config::{ConfigField, TableParquetOptions, Visit};
use datafusion::error::Result;
use datafusion::parquet::file::metadata::SortingColumn;
use serde::{Deserialize, Serialize};

use super::Encoding;

/// The options that differ from their defaults.
type Changes = BTreeMap<String, String>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Settings {
    /// With each sorted column's name, whether it descends, and whether its NULLs are first; and
    /// with the columns that hold UUIDs.
    Parquet(Changes, Vec<(String, bool, bool)>, BTreeSet<String>),
    Csv(Changes),
    Json(Changes),
    Arrow,
}

impl Settings {
    /// `None` if text cannot tell all of its options.
    pub fn of(encoding: &Encoding) -> Option<Self> {
        let settings = match encoding {
            Encoding::Parquet(options, order, uuids) => {
                let mut changes = changes_in::<TableParquetOptions>(options);
                // Keys never travel.
                changes.retain(|key, _| !key.starts_with("crypto."));
                for (key, value) in &options.key_value_metadata {
                    changes.insert(format!("metadata::{key}"), value.clone()?);
                }
                let sorts = order.iter();
                let sorts = sorts.map(|(name, by)| (name.clone(), by.descending, by.nulls_first));
                Self::Parquet(changes, sorts.collect(), uuids.clone())
            }
            Encoding::Csv(options) => Self::Csv(changes_in(options.as_ref())),
            Encoding::Json(options) => Self::Json(changes_in(options)),
            Encoding::Arrow => Self::Arrow,
        };
        (settings.encoding().ok()? == *encoding).then_some(settings)
    }

    pub fn encoding(&self) -> Result<Encoding> {
        Ok(match self {
            Self::Parquet(changes, order, uuids) => {
                let sort = |&(ref name, descending, nulls_first): &(String, bool, bool)| {
                    (name.clone(), SortingColumn { column_idx: 0, descending, nulls_first })
                };
                let order = order.iter().map(sort).collect();
                Encoding::Parquet(Box::new(with(changes)?), order, uuids.clone())
            }
            Self::Csv(changes) => Encoding::Csv(Box::new(with(changes)?)),
            Self::Json(changes) => Encoding::Json(with(changes)?),
            Self::Arrow => Encoding::Arrow,
        })
    }
}

#[derive(Default)]
struct Values(Changes);

impl Visit for Values {
    fn some<V: Display>(&mut self, key: &str, value: V, _: &'static str) {
        self.0.insert(key.trim_start_matches('.').to_owned(), value.to_string());
    }

    fn none(&mut self, _: &str, _: &'static str) {}
}

fn changes_in<T: ConfigField + Default>(options: &T) -> Changes {
    let [mut own, defaults] = [options, &T::default()].map(|options| {
        let mut values = Values::default();
        options.visit(&mut values, "", "");
        values.0
    });
    own.retain(|key, value| defaults.get(key) != Some(value));
    own
}

fn with<T: ConfigField + Default>(changes: &Changes) -> Result<T> {
    let mut options = T::default();
    changes.iter().try_for_each(|(key, value)| options.set(key, value))?;
    Ok(options)
}
