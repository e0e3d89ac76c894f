//! A run of rows in a text file, with all that it takes to read them.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::input::Storage;
use super::{Syntax, csv_rows, json_rows};
use crate::conform::Batches;
use crate::listing::Listed;
use crate::values::{Rules, Spelling};

/// How a table's values are written.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Spellings {
    pub rules: Rules,
    /// By the names that lead to a value. One that is not here needs no conversion of ours.
    pub by_path: Vec<(Vec<String>, Spelling)>,
}

impl Spellings {
    pub fn of(&self, path: &[&str]) -> Option<Spelling> {
        let found = self
            .by_path
            .binary_search_by(|(own, _)| own.iter().map(String::as_str).cmp(path.iter().copied()));
        found.ok().map(|position| self.by_path[position].1)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "Parts", from = "Parts")]
pub struct TextPiece {
    pub(super) storage: Storage,
    pub(super) syntax: Syntax,
    /// The table's name for each field of a CSV row.
    pub(super) names: Arc<Vec<String>>,
    pub(super) spellings: Arc<Spellings>,
    pub(super) bytes: Range<u64>,
    pub(super) is_first: bool,
}

impl TextPiece {
    pub fn read(
        &self,
        file: &Listed,
        columns: SchemaRef,
        batch_size: usize,
    ) -> io::Result<Batches> {
        let (text, spellings) =
            (self.storage.read(file, self.bytes.clone())?, Arc::clone(&self.spellings));
        Ok(match self.syntax {
            Syntax::Csv(layout) => {
                // Every other piece starts with the line break before its first row.
                let start = if self.is_first && !layout.has_header { "\n" } else { "" };
                let text = Box::new(start.as_bytes().chain(text));
                csv_rows::read(text, layout, &self.names, spellings, columns, batch_size)
            }
            Syntax::Json { has_array } => {
                json_rows::read(text, has_array, spellings, columns, batch_size)?
            }
        })
    }

    /// Those of the values in `column` that are not read as Arrow reads them.
    pub fn spellings_within(&self, column: &str) -> Vec<&(Vec<String>, Spelling)> {
        let all = self.spellings.by_path.iter();
        all.filter(|(path, spelling)| path[0] == column && *spelling != Spelling::Standard)
            .collect()
    }

    /// One piece for both, if `next` of the same file starts where this one ends.
    pub fn joined(&self, next: &Self) -> Option<Self> {
        let bytes = self.bytes.start..next.bytes.end;
        (self.bytes.end == next.bytes.start).then(|| Self { bytes, ..self.clone() })
    }
}

/// The fields of a [`TextPiece`], in their order.
type Parts = (Storage, Syntax, Vec<String>, Spellings, Range<u64>, bool);

impl From<TextPiece> for Parts {
    fn from(TextPiece { storage, syntax, names, spellings, bytes, is_first }: TextPiece) -> Self {
        (storage, syntax, Vec::clone(&names), Spellings::clone(&spellings), bytes, is_first)
    }
}

impl From<Parts> for TextPiece {
    fn from((storage, syntax, names, spellings, bytes, is_first): Parts) -> Self {
        Self { storage, syntax, names: names.into(), spellings: spellings.into(), bytes, is_first }
    }
}
