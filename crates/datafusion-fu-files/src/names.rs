//! What the names of files and folders say: format, partition, or that they are no data.

use std::path::Path;

use datafusion::common::parsers::CompressionTypeVariant as Compression;
use percent_encoding::{
    AsciiSet, CONTROLS, percent_decode_str, percent_encode, percent_encode_byte,
};
use serde::{Deserialize, Serialize};

/// A partition's NULL as Hive, Spark, pyarrow and Polars write it, and as DuckDB does.
pub(crate) const NULL_NAMES: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];
/// Starts the name of a write's staging folder.
pub(crate) const STAGING: &str = ".dfu-";
/// After that name, marks that the write is changing the folder's data files.
pub(crate) const COMMIT: &str = ".commit";

/// What ends a value for some reader, or is a wildcard. Escaping more would hide folders from
/// DataFusion's own tables, which look for `k=a@b` under that name alone.
#[rustfmt::skip]
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ').add(b'%').add(b'/').add(b'?').add(b'#').add(b'\\').add(b'=')
    .add(b'*').add(b'[').add(b']').add(b'"').add(b'<').add(b'>').add(b'|');

/// In the order in which a write looks for them, where a folder has several.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Format {
    Parquet,
    Csv,
    Json,
    Arrow,
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Parquet => "Parquet",
            Self::Csv => "CSV",
            Self::Json => "JSON",
            Self::Arrow => "Arrow",
        })
    }
}

/// What an ending such as `.tsv.gz` stands for.
#[derive(Debug, Clone, Default)]
pub(crate) struct Extension {
    pub format: Option<Format>,
    pub delimiter: Option<u8>,
    pub compression: Option<Compression>,
}

impl Extension {
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let mut compression = None;
        for ending in name.split_once('.').unwrap_or_default().1.rsplit('.') {
            let codec = match ending {
                "gz" | "gzip" => Compression::GZIP,
                "bz2" => Compression::BZIP2,
                "xz" => Compression::XZ,
                "zst" | "zstd" => Compression::ZSTD,
                _ => return Self { compression, ..Self::of_word(ending) },
            };
            compression.get_or_insert(codec);
        }
        Self { compression, ..Self::default() }
    }

    pub fn of_word(word: &str) -> Self {
        let (format, delimiter) = match word {
            "parquet" | "parq" | "pq" | "pqt" => (Format::Parquet, None),
            "csv" => (Format::Csv, None),
            "tsv" | "tab" => (Format::Csv, Some(b'\t')),
            "psv" => (Format::Csv, Some(b'|')),
            "json" | "ndjson" | "jsonl" => (Format::Json, None),
            "arrow" | "feather" | "ipc" => (Format::Arrow, None),
            _ => return Self::default(),
        };
        Self { format: Some(format), delimiter, compression: None }
    }
}

/// The format in which a path of this name is read.
pub(crate) fn by_extension(path: &Path) -> Option<Format> {
    Extension::of(path).format
}

/// Whether a file's name tells its format.
pub fn has_format(path: &str) -> bool {
    by_extension(path.as_ref()).is_some()
}

/// Whether a file whose name tells no format that we read may hold rows all the same.
pub(crate) fn may_be_data(path: &Path) -> bool {
    const ENDINGS: [&str; 16] = [
        "txt", "dat", "data", "arrows", "orc", "avro", "xls", "xlsx", "ods", "zip", "gz", "bz2",
        "xz", "zst", "snappy", "lz4",
    ];
    path.extension().is_none_or(|own| ENDINGS.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

/// Markers, checksums, and hidden or unfinished work. `_day=1` is a partition, though.
pub fn is_stray(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with(['.', '~'])
        || (!name.contains('=')
            && (name.starts_with('_')
                || is_being_put(&name)
                || [".crc", ".md", "_$folder$", ".tmp", ".inprogress", "._copying_"]
                    .iter()
                    .any(|end| name.ends_with(end))
                || ["readme", "license", "licence"].contains(&name.trim_end_matches(".txt"))
                || ["thumbs.db", "desktop.ini"].contains(&name.as_str())))
}

/// `x.csv#1`, as DataFusion calls a local file until it is complete.
pub(crate) fn is_being_put(name: &str) -> bool {
    name.rsplit_once('#').is_some_and(|(name, serial)| {
        name.contains('.') && !serial.is_empty() && serial.bytes().all(|b| b.is_ascii_digit())
    })
}

/// The staging folder that `name` is, or marks the commit of.
pub(crate) fn staging_of(name: &str) -> Option<&str> {
    let folder = name.strip_suffix(COMMIT).unwrap_or(name);
    let id = folder.strip_prefix(STAGING)?;
    (id.len() == 24 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(folder)
}

pub(crate) fn is_commit_marker(name: &str) -> bool {
    name.ends_with(COMMIT) && staging_of(name).is_some()
}

/// A name or value in a partition's folder, with its `%` escapes undone.
pub fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8().map_or(text.to_owned(), String::from)
}

/// The column and value that a folder such as `day=2024-01-31` stands for.
pub fn partition_of(folder: &str) -> Option<(String, Option<String>)> {
    let (name, value) = folder.split_once('=').filter(|(name, _)| !name.is_empty())?;
    Some((unescaped(name), (!NULL_NAMES.contains(&value)).then(|| unescaped(value))))
}

/// A column's name in a folder's. DuckDB does not decode it, so little is escaped.
pub(crate) fn escaped_name(name: &str) -> String {
    let is_hidden = |at: usize, c: char| at == 0 && ".~_".contains(c);
    let escaped = name.char_indices().map(|(at, c)| {
        match is_hidden(at, c) || c.is_ascii_control() || "%/\\=?#".contains(c) {
            true => percent_encode_byte(c as u8).to_owned(),
            false => c.to_string(),
        }
    });
    escaped.collect()
}

/// A value in a folder's name. `marks_text` keeps it from being read as another type.
pub(crate) fn escaped_value(value: Option<&str>, marks_text: bool) -> String {
    let Some(value) = value else { return NULL_NAMES[0].to_owned() };
    let marked = usize::from(marks_text || NULL_NAMES.contains(&value)).min(value.len());
    let (first, rest) = value.as_bytes().split_at(marked);
    let first: String = first.iter().copied().map(percent_encode_byte).collect();
    format!("{first}{}", percent_encode(rest, ESCAPED))
}

/// Whether the first character of a folder's value is escaped only to say that it is text.
pub(crate) fn is_marked_as_text(folder: &str) -> bool {
    folder.split_once("=%").is_some_and(|(_, code)| {
        let byte = code.get(..2).and_then(|code| u8::from_str_radix(code, 16).ok());
        byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || b"-+.#\\".contains(&byte))
    })
}
