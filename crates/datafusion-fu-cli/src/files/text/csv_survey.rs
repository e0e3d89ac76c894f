//! Checks every row of a CSV file and finds the types of its columns.

use std::io::{self, Read};

use csv::{ByteRecord, StringRecord};
use datafusion::arrow::datatypes::DataType;

use super::csv_layout::{Layout, is_blank, reader};
use super::{Input, MAX_COLUMNS, NOT_UTF8, Stretches, Survey, Syntax};
use crate::files::shape::{Members, Seen, Shape};
use crate::output::distinct_names;

/// Read after the file's last byte. The parser accepts a quote that is never closed, but then
/// this does not come out as a row of its own.
const END_MARK: &str = "\0end\0";
/// A column with this many words, in at least half of its rows, is plainly text.
const WORDS_OF_PLAIN_TEXT: u64 = 1000;

pub fn survey(input: &Input, head: &[u8]) -> io::Result<Survey> {
    let prefers_tabs = input.path.to_string_lossy().to_lowercase().contains(".tsv");
    let layout = Layout::detect(head, prefers_tabs);
    let bytes = input.read_from(0)?.chain(&b"\n"[..]).chain(END_MARK.as_bytes());
    let mut rows =
        Rows { input, reader: reader(bytes, layout.delimiter), row: StringRecord::new() };
    for _ in 0..layout.titles {
        rows.advance()?;
    }
    let mut names = if rows.advance()? { header(&rows, layout)? } else { Vec::new() };
    let mut stretches = Stretches::from(rows.offset());
    let mut columns = vec![Column::default(); names.len()];
    let mut lines = rows.reader.position().line();
    while !names.is_empty() && rows.advance()? {
        let row = &rows.row;
        if names.len() == 1 {
            lines += 1 + row.as_slice().matches('\n').count() as u64;
        } else if is_blank(row.as_byte_record()) {
            continue;
        }
        if row.len() < names.len()
            || row.iter().skip(names.len()).any(|field| !field.trim().is_empty())
        {
            return Err(rows.error(uneven(row.len(), names.len(), layout)));
        }
        columns.iter_mut().zip(row).for_each(|(column, field)| column.see(field.trim_ascii()));
        stretches.row_ends_at(rows.offset());
    }
    // The end mark adds a line, and a header that ends in CRLF is counted one short.
    if names.len() == 1
        && rows.reader.position().line() > lines + 1 + u64::from(head.contains(&b'\r'))
    {
        input.warn("blank lines are skipped; in a file of one column, write \"\" for NULL");
    }
    // A delimiter at the end of every line makes no column.
    while names.len() > 1
        && names.last().is_some_and(String::is_empty)
        && columns[names.len() - 1].seen == Seen::NOTHING
    {
        names.pop();
    }
    let numbered =
        |(name, n): (String, usize)| if name.is_empty() { format!("column_{n}") } else { name };
    let names = distinct_names(names.into_iter().zip(1..).map(numbered).collect());
    let mut members = Members::default();
    for (position, (name, column)) in names.iter().zip(&columns).enumerate() {
        column.explain(name, input);
        let position = members.find_or_add(name, position);
        *members.member(position).1 = Shape::Scalar(column.seen);
    }
    Ok(Survey { syntax: Syntax::Csv(layout), columns: members, stretches })
}

fn header<R: Read>(rows: &Rows<R>, layout: Layout) -> io::Result<Vec<String>> {
    let names: Vec<_> = rows.row.iter().map(|name| name.trim().to_owned()).collect();
    if names.len() > MAX_COLUMNS {
        return Err(rows.error(format!("there are more than {MAX_COLUMNS} columns")));
    }
    if layout.titles > 0 {
        rows.input
            .warn(rows.error("this is taken as the header, and the lines above it as a title"));
    }
    if let Some(name) = names.iter().find(|name| is_typed(Seen::of(name))) {
        rows.input.warn(format!(
            "the first row is taken as the header, though '{name}' looks like data; if there is \
             no header, add one, or use CREATE EXTERNAL TABLE with OPTIONS ('has_header' 'false')"
        ));
    }
    Ok(names)
}

fn is_typed(seen: Seen) -> bool {
    seen.data_type() != DataType::Utf8View
}

fn uneven(found: usize, expected: usize, layout: Layout) -> String {
    let delimiter = char::from(layout.delimiter);
    let cause = match found < expected {
        true => "the file may be truncated, or end in a note; complete or remove the line",
        false => "quote any value that holds the delimiter, and remove any title above the header",
    };
    format!(
        "the row has {found} fields but the header has {expected}, split at {delimiter:?}; {cause}"
    )
}

struct Rows<'a, R> {
    input: &'a Input,
    reader: csv::Reader<R>,
    row: StringRecord,
}

impl<R: Read> Rows<'_, R> {
    /// Returns false at the end of the file.
    fn advance(&mut self) -> io::Result<bool> {
        let start = self.offset();
        let has_row =
            self.reader.read_record(&mut self.row).map_err(|error| match error.kind() {
                csv::ErrorKind::Utf8 { .. } => self.input.error_at(start, NOT_UTF8),
                _ => io::Error::other(error),
            })?;
        let text = self.row.as_slice();
        if text.len() > END_MARK.len() && text.ends_with(END_MARK) {
            let problem =
                "a quote is never closed; the file is truncated, or a \" in a value needs doubling";
            return Err(self.error(problem));
        }
        Ok(has_row && text != END_MARK)
    }

    fn offset(&self) -> u64 {
        self.reader.position().byte()
    }

    fn error(&self, problem: impl std::fmt::Display) -> io::Error {
        let row: &ByteRecord = self.row.as_byte_record();
        self.input.error_at(row.position().map_or(0, csv::Position::byte), problem)
    }
}

#[derive(Clone, Default)]
struct Column {
    seen: Seen,
    /// Values of some type, or that people would take for numbers or dates.
    figures: u64,
    words: u64,
    /// The first value that made the column text.
    culprit: Option<String>,
}

impl Column {
    fn see(&mut self, value: &str) {
        if self.words >= WORDS_OF_PLAIN_TEXT && self.words >= self.figures {
            return;
        }
        let (before, seen) = (self.seen, Seen::of(value));
        self.seen.add(seen);
        match seen {
            Seen::NOTHING | Seen::MISSING => return,
            Seen::TEXT if !looks_like_figure(value) => self.words += 1,
            _ => self.figures += 1,
        }
        if self.seen != before && self.culprit.is_none() && !is_typed(self.seen) {
            self.culprit = Some(value.chars().take(60).collect());
        }
    }

    /// Text sorts and compares differently from numbers and dates, so say when a column that looks
    /// like those is not. Codes with leading zeros are meant as text.
    fn explain(&self, name: &str, input: &Input) {
        if let Some(culprit) = &self.culprit
            && self.figures > self.words
            && !self.seen.has(Seen::CODE)
        {
            input.warn(format!(
                "column \"{name}\" is read as text because of '{culprit}'; convert it with \
                 TRY_CAST, replace, to_date or to_timestamp"
            ));
        }
    }
}

/// Such as `1,5`, `$1,200.00`, `12%`, `(3.50)` or `31/01/2024`, but not `10.0.0.1` or `555-0100`.
fn looks_like_figure(value: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let first_word = value.split(' ').next().unwrap_or(value);
    let is_date = ['/', '.', '-'].into_iter().any(|mark| {
        let mut parts = first_word
            .split(mark)
            .map(|part| if part.chars().all(is_digit) { part.len() } else { 0 });
        let lengths = [parts.next(), parts.next(), parts.next(), parts.next()];
        matches!(
            lengths,
            [Some(1 | 2), Some(1 | 2), Some(4), None] | [Some(4), Some(1 | 2), Some(1 | 2), None]
        ) || (mark == '/' && matches!(lengths, [Some(1 | 2), Some(1 | 2), Some(2), None]))
    });
    let bare = value.trim_matches(|c: char| c.is_whitespace() || "$€£¥%()+-\u{2212}'".contains(c));
    let is_number = bare.starts_with(is_digit)
        && bare.chars().all(|c| is_digit(c) || c.is_whitespace() || ",.'".contains(c))
        && (bare.contains(',') || bare.matches('.').count() < 2);
    is_date || is_number
}
