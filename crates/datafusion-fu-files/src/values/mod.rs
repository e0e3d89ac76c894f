//! Values that arrive as text, from CSV fields, JSON and the names of partitions: their types, and
//! how each column spells them.

mod convert;
mod date;
mod number;
mod seen;
mod shape;
mod verdict;

pub use convert::{Spelling, convert};
pub use number::Number;
pub use seen::{Class, Seen};
use serde::{Deserialize, Serialize};
pub use shape::{Members, Shape};

/// What the user has said about spellings.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rules {
    /// `.` or `,`.
    pub decimal: Option<u8>,
    pub date_format: Option<String>,
    /// The words for NULL in every column, in place of the usual ones.
    pub nulls: Option<Vec<String>>,
}

impl Rules {
    /// Whether `text` means NULL. The usual words do so only in a column that is not text.
    pub fn is_null(&self, text: &str, is_text: bool) -> bool {
        match &self.nulls {
            Some(words) => words.iter().any(|word| word == text),
            None => !is_text && is_missing(text),
        }
    }
}

pub fn is_missing(text: &str) -> bool {
    text.len() <= 4 && is_any(text, &["null", "na", "n/a", "#n/a", "none", "\\N"])
}

fn is_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word))
}
