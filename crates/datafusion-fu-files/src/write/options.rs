//! Where a write goes and how, from a path and the options of `COPY`.

use std::collections::HashMap;
use std::path::Path;

use datafusion::common::config::{ConfigFileType, ConfigOptions, TableOptions};
use datafusion::common::parsers::CompressionTypeVariant as Compression;
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::file::Encoding;
use crate::location::Location;
use crate::names::{Extension, Format, is_being_put};

type Options = HashMap<String, String>;

#[derive(Debug, Clone)]
pub struct Target {
    pub location: Location,
    pub encoding: Encoding,
    /// `None` for one file.
    pub folder: Option<Folder>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Folder {
    pub mode: Mode,
    pub partition_by: Vec<String>,
    /// Whether the files store the partition columns too.
    pub keeps_columns: bool,
    pub extension: String,
    /// Whether `CREATE EXTERNAL TABLE` gave its columns, so that DataFusion's reader must find
    /// them. It reads the files whose names end in this.
    pub declared_ending: Option<String>,
    /// Set for a CSV table that DataFusion reads itself, which takes `""` for NULL.
    pub loses_empty_text: bool,
}

/// What to do with the data that a folder holds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// There must be none.
    Create,
    Append,
    Overwrite,
    OverwritePartitions,
}

impl Target {
    pub fn file(location: Location, options: Options, config: &ConfigOptions) -> Result<Self> {
        let encoding = encoding(&location, None, None, options, config)?;
        Ok(Self { location, encoding, folder: None })
    }

    /// `ends_in_slash` is true of the path as it was written.
    pub fn of_copy(
        location: Location,
        ends_in_slash: bool,
        stored_as: Option<&str>,
        partition_by: Vec<String>,
        mut options: Options,
        config: &ConfigOptions,
    ) -> Result<Self> {
        let mut flag = |name: &str| {
            let value = options.remove(name).or_else(|| options.remove(&format!("format.{name}")));
            let parse = |text: String| {
                let problem =
                    || location.error(format!("{name} must be true or false, got '{text}'"));
                text.trim().to_lowercase().parse::<bool>().map_err(|_| problem())
            };
            value.map(parse).transpose()
        };
        let is_one_file = flag("single_file_output")?;
        let keeps_columns = flag("execution.keep_partition_by_columns")?;
        let mode = match options.remove("format.mode").map(|mode| mode.to_lowercase()).as_deref() {
            None => Mode::Create,
            Some("append") => Mode::Append,
            Some("overwrite") => Mode::Overwrite,
            Some("overwrite_partitions") if !partition_by.is_empty() => Mode::OverwritePartitions,
            Some("overwrite_partitions") => {
                return Err(location.error(
                    "mode 'overwrite_partitions' needs PARTITIONED BY; add it, or replace \
                     everything with mode 'overwrite'",
                ));
            }
            Some(other) => {
                return Err(location.error(format!(
                    "mode must be 'overwrite', 'overwrite_partitions' or 'append', got '{other}'"
                )));
            }
        };
        let (is_dir, is_file) = match &location {
            Location::Local(path) => (path.is_dir(), path.exists() && !path.is_dir()),
            Location::Remote(_) => (false, false),
        };
        let must_be_folder = ends_in_slash || is_dir || !partition_by.is_empty();
        let has_extension = Path::new(&location.to_string()).extension().is_some();
        let is_folder = must_be_folder || !is_one_file.unwrap_or(is_file || has_extension);
        if is_folder && is_file {
            return Err(
                location.error("this is a file, and the write needs a folder; name another")
            );
        }
        if !is_folder && mode == Mode::Append {
            return Err(location.error(
                "one file can be replaced but not appended to; end the path in / to append files \
                 to a folder",
            ));
        }
        let default = must_be_folder.then_some(Format::Parquet);
        let encoding = encoding(&location, stored_as, default, options, config)?;
        let folder = is_folder.then(|| Folder {
            mode,
            partition_by,
            keeps_columns: keeps_columns.unwrap_or(config.execution.keep_partition_by_columns),
            extension: encoding.extension(),
            declared_ending: None,
            loses_empty_text: false,
        });
        Ok(Self { location, encoding, folder })
    }

    /// The folder in which the write takes place. A link to the target is followed, and so kept.
    pub fn folder_location(&self) -> Result<Location> {
        match &self.folder {
            Some(_) => self.location.resolved(),
            None => Ok(self.split()?.0),
        }
    }

    pub fn file_name(&self) -> Result<String> {
        Ok(self.split()?.1)
    }

    fn split(&self) -> Result<(Location, String)> {
        let file = self.location.resolved()?;
        if let Location::Local(path) = &file
            && path.exists()
            && !path.is_file()
        {
            return Err(self.location.error(
                "a folder, pipe or device cannot be replaced by a file; name a file, or print the \
                 result with --format",
            ));
        }
        match file.split() {
            Some((_, name)) if is_being_put(&name) => Err(self.location.error(
                "a name that ends in # and digits is taken for an unfinished file; choose another",
            )),
            split => split.ok_or_else(|| self.location.error("this is no file's name in UTF-8")),
        }
    }
}

fn encoding(
    location: &Location,
    stored_as: Option<&str>,
    default: Option<Format>,
    options: Options,
    config: &ConfigOptions,
) -> Result<Encoding> {
    let named = Extension::of(location.to_string().as_ref());
    let stated = stored_as.map(|word| Extension::of_word(&word.to_lowercase())).unwrap_or_default();
    let format = match (stated.format, named.format) {
        (None, _) if stored_as.is_some() => {
            let got = stored_as.unwrap_or_default();
            return Err(
                location.error(format!("STORED AS takes PARQUET, CSV, JSON or ARROW, got {got}"))
            );
        }
        (Some(stated), Some(named)) if stated != named && default.is_none() => {
            return Err(location.error(format!(
                "a file of this name is read as {named}, so it cannot hold {stated}; change the \
                 name or STORED AS"
            )));
        }
        (stated, named) => stated.or(named).or(default).ok_or_else(|| {
            location.error(
                "the name does not tell the format; end it in .parquet, .csv, .tsv, .json or \
                 .ndjson, or in / for a folder, or add STORED AS",
            )
        })?,
    };
    let mut all = TableOptions::default_from_session_config(config);
    all.csv.has_header = Some(config.catalog.has_header);
    all.csv.delimiter = stated.delimiter.or(named.delimiter).unwrap_or(b',');
    all.csv.compression = named.compression.unwrap_or(Compression::UNCOMPRESSED);
    all.json.compression = all.csv.compression;
    all.current_format = match format {
        Format::Parquet => Some(ConfigFileType::PARQUET),
        Format::Csv => Some(ConfigFileType::CSV),
        Format::Json => Some(ConfigFileType::JSON),
        Format::Arrow => None,
    };
    for (key, value) in &options {
        all.set(key, value).map_err(|error| {
            let key = key.strip_prefix("format.").unwrap_or(key);
            location.error(format!(
                "{format} cannot be written with the option {key} '{value}': {}",
                error.message()
            ))
        })?;
    }
    let encoding = match format {
        Format::Parquet => Encoding::parquet(all.parquet),
        Format::Csv => Encoding::Csv(Box::new(all.csv)),
        Format::Json => Encoding::Json(all.json),
        Format::Arrow => Encoding::Arrow,
    };
    match named.compression {
        Some(named) if named != encoding.compression().0 => Err(location.error(format!(
            "the name promises {named} around the whole file, which this {format} would not have; \
             change the name or the option compression"
        ))),
        _ => Ok(encoding),
    }
}
