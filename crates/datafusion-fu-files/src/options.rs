//! What a user can say about how files are read.

use chrono::format::StrftimeItems;
use datafusion::arrow::datatypes::{DataType, Fields};
use datafusion::common::config::TableParquetOptions;
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use crate::names::{Extension, Format};
use crate::values::Rules;

/// Paths, and how to read their files as one table.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub paths: Vec<String>,
    pub format: Option<Format>,
    pub text: TextOptions,
    pub all_text: bool,
    /// By the names of columns, in any letter case.
    pub types: Vec<(String, DataType)>,
    /// The name of a column for the path of each row's file.
    pub filename: Option<String>,
    /// Reads the files of a Delta table or the like, whatever its log says of them.
    pub loose_files: bool,
    /// In place of the session's.
    pub parquet: Option<TableParquetOptions>,
    pub declared: Option<Declared>,
}

/// The columns of an external table.
#[derive(Debug, Clone)]
pub struct Declared {
    pub stored: Fields,
    pub partitions: Fields,
    /// Whether the user wrote them, so that a CSV header may have other names.
    pub is_written: bool,
}

/// All that changes what is inferred from one CSV or JSON file. `None` is left to detection.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TextOptions {
    pub header: Option<bool>,
    pub delimiter: Option<u8>,
    /// `Some(None)` for a file in which quotes are ordinary characters.
    #[serde(skip)]
    pub quote: Option<Option<u8>>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    /// Lines above the header.
    pub skip: Option<usize>,
    pub allows_short_rows: bool,
    /// How many fields a row is said to have.
    pub width: Option<usize>,
    #[serde(skip)]
    pub encoding: Option<&'static Encoding>,
    pub rules: Rules,
}

/// An option's value.
#[derive(Debug)]
pub enum Setting {
    Text(String),
    /// Written without quotes, or where everything has them.
    Word(String),
    List(Vec<String>),
}

impl Setting {
    pub fn into_list(self) -> Option<Vec<String>> {
        Some(match self {
            Self::Text(text) | Self::Word(text) => vec![text],
            Self::List(texts) => texts,
        })
    }
}

const FOR_ALL: [&str; 4] = ["types", "format", "filename", "loose_files"];
const FOR_TEXT: [&str; 5] = ["all_text", "date_format", "decimal", "nulls", "encoding"];
const FOR_CSV: [&str; 5] = ["header", "delimiter", "quote", "escape", "skip"];

pub fn option_names(format: Option<Format>) -> Vec<&'static str> {
    match format {
        Some(Format::Csv) => [&FOR_CSV[..], &FOR_TEXT, &FOR_ALL].concat(),
        Some(Format::Json) => [&FOR_TEXT[..], &FOR_ALL].concat(),
        _ => FOR_ALL.to_vec(),
    }
}

fn character(text: &str) -> Option<u8> {
    match text.as_bytes() {
        br"\t" => Some(b'\t'),
        [byte] if !matches!(byte, b'\r' | b'\n' | 0) => Some(*byte),
        _ => None,
    }
}

impl Request {
    /// Sets any option but `types`. It fails with what is wrong.
    pub fn set(&mut self, name: &str, value: Setting) -> Result<(), String> {
        let known = option_names(self.format);
        if !known.contains(&name) {
            return Err(format!(
                "there is no option {name} for this format; the options are {}",
                known.join(", ")
            ));
        }
        let (is_word, text) = match value {
            _ if name == "nulls" => {
                self.text.rules.nulls = value.into_list();
                return Ok(());
            }
            Setting::List(_) => return Err(format!("{name} takes one value, got a list")),
            Setting::Text(text) => (false, text),
            Setting::Word(text) => (true, text),
        };
        let expected = |what: &str| format!("{name} must be {what}, got '{text}'");
        let flag = || text.to_lowercase().parse::<bool>().map_err(|_| expected("true or false"));
        let one =
            || character(&text).ok_or_else(|| expected("one ASCII character, or '\\t' for a tab"));
        let optional = || if text.is_empty() { Ok(None) } else { one().map(Some) };
        let options = &mut self.text;
        match name {
            "header" => options.header = Some(flag()?),
            "delimiter" => options.delimiter = Some(one()?),
            "quote" => options.quote = Some(optional()?),
            "escape" => options.escape = optional()?,
            "skip" => options.skip = Some(text.parse().map_err(|_| expected("a number of lines"))?),
            "all_text" => self.all_text = flag()?,
            "loose_files" => self.loose_files = flag()?,
            "filename" if is_word => self.filename = flag()?.then(|| name.to_owned()),
            "filename" => self.filename = Some(text),
            "decimal" => {
                options.rules.decimal = Some(
                    character(&text)
                        .filter(|mark| b".,".contains(mark))
                        .ok_or_else(|| expected("'.' or ','"))?,
                )
            }
            "date_format" if !text.contains('%') || StrftimeItems::new(&text).parse().is_err() => {
                return Err(expected("a strftime format, such as '%d/%m/%Y'"));
            }
            "date_format" => options.rules.date_format = Some(text),
            "encoding" => {
                let label = if text.eq_ignore_ascii_case("latin-1") { "latin1" } else { &text };
                let encoding = Encoding::for_label_no_replacement(label.as_bytes());
                options.encoding = Some(encoding.ok_or_else(|| {
                    expected("a name such as 'windows-1252', 'utf-16' or 'shift_jis'")
                })?);
            }
            // The shape of JSON is detected, whichever of DuckDB's words names it.
            _ if self.format == Some(Format::Json)
                && ["auto", "array", "newline_delimited"].contains(&text.as_str()) => {}
            _ => {
                let Extension { format, delimiter, .. } = Extension::of_word(&text.to_lowercase());
                self.format = Some(
                    format.ok_or_else(|| expected("'csv', 'tsv', 'json', 'parquet' or 'arrow'"))?,
                );
                options.delimiter = delimiter;
            }
        }
        match options.delimiter.is_some()
            && [options.quote.flatten(), options.escape].contains(&options.delimiter)
        {
            true => Err("the delimiter must differ from quote and escape".to_owned()),
            false => Ok(()),
        }
    }

    pub fn of_path(path: &str) -> Self {
        Self { paths: vec![path.to_owned()], ..Self::default() }
    }

    /// As messages name the table.
    pub fn name(&self) -> String {
        self.paths.join(", ")
    }
}

/// The one of `names` that is `name`, or else the only one that is in another letter case.
pub fn find_in_any_case<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    name: &str,
) -> Option<usize> {
    names.clone().position(|other| other == name).or_else(|| {
        let name = name.to_lowercase();
        let mut matches = names.enumerate().filter(|(_, other)| other.to_lowercase() == name);
        matches.next().filter(|_| matches.next().is_none()).map(|(position, _)| position)
    })
}
