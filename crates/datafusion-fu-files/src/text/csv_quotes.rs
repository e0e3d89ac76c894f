//! Finds quotes that the `csv` crate would pass over, and so garble a value or swallow rows.

use std::io::Read;

use super::csv_reader::{Quoting, Reader};
use crate::encode::DELIMITERS;
use crate::values::{Class, Rules, Seen};

pub const NEVER_CLOSED: &str = "a quote is never closed; the file is truncated, or a \" in a value \
    needs doubling; if quotes are ordinary characters here, set quote => ''";
pub const SWALLOWS_ROWS: &str = "a quote here makes one value of lines that look like rows; set \
    quote => '' if quotes are ordinary characters, or quote => '\"' if it is one value";

/// What a file's quotes have shown so far.
#[derive(Default)]
pub struct Quotes {
    has_bare_field: bool,
    /// Without these, a file may only happen to have nothing but fields that need their quotes.
    has_needless_quotes: bool,
    has_plausible_quotes: bool,
    /// Where the first row starts whose lines look like rows of their own.
    suspect: Option<u64>,
}

impl Quotes {
    /// Fails with what is wrong with the reader's row.
    pub fn see<R: Read>(
        &mut self,
        reader: &Reader<R>,
        width: usize,
        is_header: bool,
    ) -> Result<(), &'static str> {
        if !reader.may_have_quotes() {
            self.has_bare_field |= !is_header;
            return Ok(());
        }
        let is_plain = |byte: u8| !DELIMITERS.contains(&byte) && !b"\"\r\n".contains(&byte);
        let mut has_quotes = false;
        for (position, (field, quoting)) in reader.row.iter().zip(reader.quoting()).enumerate() {
            match quoting {
                Quoting::Bare => self.has_bare_field |= !is_header && position < width,
                Quoting::Quoted if self.has_needless_quotes => has_quotes = true,
                Quoting::Quoted => {
                    has_quotes = true;
                    self.has_needless_quotes = !field.is_empty() && field.bytes().all(is_plain);
                }
                Quoting::Broken if reader.dialect.escape.is_some() => {
                    return Err(
                        "text follows a closing quote, or the escape character stands before \
                        something other than a quote or itself; check the options quote and escape",
                    );
                }
                Quoting::Broken if memchr::memmem::find(reader.text(), b"\\\"").is_some() => {
                    return Err(
                        "a quote in a value is written \\\" and not \"\"; set escape => '\\'",
                    );
                }
                Quoting::Broken => {
                    return Err(
                        "text follows a closing quote, or the quote before it is a stray one; \
                        if quotes are ordinary characters here, set quote => ''",
                    );
                }
            }
        }
        if has_quotes && !self.has_plausible_quotes {
            match has_lines_like_rows(reader) {
                true => _ = self.suspect.get_or_insert(reader.row_start()),
                false => self.has_plausible_quotes = true,
            }
        }
        Ok(())
    }

    pub fn are_on_every_field(&self) -> bool {
        self.has_needless_quotes && !self.has_bare_field
    }

    /// Two stray quotes are valid CSV. They show in a file that has no other use for quotes.
    pub fn stray_pair(&self) -> Option<u64> {
        self.suspect.filter(|_| !self.has_plausible_quotes)
    }
}

fn has_lines_like_rows<R: Read>(reader: &Reader<R>) -> bool {
    let text = String::from_utf8_lossy(reader.text());
    let lines = text.split(['\r', '\n']).filter(|line| !line.is_empty());
    let lines: Vec<Vec<_>> =
        lines.map(|line| line.split(char::from(reader.dialect.delimiter)).collect()).collect();
    let width = reader.row.len();
    if width < 2 || lines.len() < 2 || lines.iter().any(|line| line.len() != width) {
        return false;
    }
    let class = |field: &str| Seen::of(field.trim_ascii(), &Rules::default()).class();
    let classes = reader.row.iter().map(class).enumerate();
    let typed: Vec<_> =
        classes.filter(|(_, own)| !matches!(own, Class::Word | Class::Nothing)).collect();
    let agrees = |(at, own): &(usize, Class)| {
        lines.iter().all(|line| [*own, Class::Nothing].contains(&class(line[*at])))
    };
    typed.iter().all(agrees) && (!typed.is_empty() || (width - 1) * (lines.len() - 1) > 1)
}
