//! What inference learns of one CSV column, and what it warns of.

use super::Input;
use super::csv_layout::Layout;
use super::shape::InferredType;

/// A column with this many words, in at least half of its rows, is plainly text.
const WORDS_OF_PLAIN_TEXT: u64 = 1000;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

#[derive(Clone, Default)]
pub struct Column {
    pub seen: InferredType,
    /// Values of some type, or that people would take for numbers or dates.
    figures: u64,
    codes: u64,
    words: u64,
    /// Whether some number's point cannot be a mark for thousands, as that of `1.234` can.
    has_sure_fraction: bool,
    /// The first value that made the column text.
    culprit: Option<String>,
}

impl Column {
    pub fn see(&mut self, value: &str) {
        if self.words >= WORDS_OF_PLAIN_TEXT && self.words >= self.figures {
            return;
        }
        let (before, seen) = (self.seen, InferredType::of(value));
        self.seen.add(seen);
        match seen {
            InferredType::NOTHING | InferredType::MISSING => return,
            InferredType::CODE => self.codes += 1,
            InferredType::TEXT if !is_local_number(value) && !is_local_date(value) => {
                self.words += 1
            }
            _ => self.figures += 1,
        }
        if seen == InferredType::FLOAT && !self.has_sure_fraction {
            let parts = value.trim_start_matches('-').split_once('.');
            self.has_sure_fraction = parts
                .is_none_or(|(whole, rest)| whole == "0" || whole.len() > 3 || rest.len() != 3);
        }
        if self.seen != before && self.culprit.is_none() && !self.seen.is_typed() {
            self.culprit = Some(value.chars().take(60).collect());
        }
    }

    /// Text sorts and compares differently from numbers and dates, so say when a column that looks
    /// like those is not. A column with more than a stray code, such as `007`, is meant as text.
    pub fn explain(&self, name: &str, layout: Layout, input: &Input) {
        match &self.culprit {
            Some(culprit) if self.figures > self.words && self.figures > self.codes * 100 => {
                input.warn(format!(
                    "column \"{name}\" is read as text because of '{culprit}'; convert it with \
                     TRY_CAST, replace, to_date or to_timestamp"
                ));
            }
            None if layout.delimiter == b';'
                && self.seen.has(InferredType::FLOAT)
                && !self.has_sure_fraction =>
            {
                input.warn(format!(
                    "the points in column \"{name}\" are read as decimal points; if they mark \
                     thousands, save the file without them"
                ));
            }
            _ => {}
        }
    }
}

/// Such as `1,5`, `$1,200.00`, `12%` or `(3.50)`, but not `10.0.0.1` or `555-0100`.
fn is_local_number(value: &str) -> bool {
    let bare = value.trim_matches(|c: char| c.is_whitespace() || "$€£¥%()+-\u{2212}'".contains(c));
    bare.starts_with(|c: char| c.is_ascii_digit())
        && bare.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || ",.'".contains(c))
        && (bare.contains(',') || bare.matches('.').count() < 2)
}

/// Such as `31/01/2024`, `1/31/24`, `31 Jan 2024` or `Jan 31, 2024`, with or without a time.
fn is_local_date(value: &str) -> bool {
    const MONTH: usize = usize::MAX;
    let mut parts = value.split(['/', '.', '-', ' ', ',']).filter(|part| !part.is_empty());
    let mut digits = || match parts.next() {
        Some(part) if part.bytes().all(|byte| byte.is_ascii_digit()) => part.len(),
        Some(part) if MONTHS.iter().any(|month| part.eq_ignore_ascii_case(month)) => MONTH,
        _ => 0,
    };
    match [digits(), digits(), digits()] {
        [1 | 2 | MONTH, 1 | 2, 4] | [4, 1 | 2, 1 | 2] | [1 | 2, MONTH, 2 | 4] => true,
        [1 | 2, 1 | 2, 2] => value.contains('/'),
        _ => false,
    }
}
