//! Checks every row of a CSV file and finds the types of its columns.

use std::io::{self, Read};

use super::csv_header::{Row, judge};
use super::csv_layout::{Doubt, Layout, is_blank};
use super::csv_quotes::{NEVER_CLOSED, Quotes, SWALLOWS_ROWS};
use super::csv_reader::{Reader, unpadded};
use super::input::{Input, NOT_UTF8};
use super::{BUFFER_BYTES, ByteRanges, Inference, MAX_COLUMNS, Syntax};
use crate::encode::distinct_names;
use crate::listing::kind;
use crate::names::Extension;
use crate::values::{Class, Members, Seen, Shape};

/// Read after the file's last byte. The parser accepts a quote that is never closed, but then
/// this does not come out as a row of its own.
const END_MARK: &str = "\0end\0";

/// The table starts at `start` in the text.
pub fn infer(input: &Input, start: u64) -> io::Result<Inference> {
    let options = &input.options;
    let head = kind::head(input.read_from(start)?, BUFFER_BYTES as u64)?;
    let usual = Extension::of(&input.listed.path).delimiter;
    let mut layout = Layout::detect(&String::from_utf8_lossy(&head), usual, options).map_err(
        |Doubt(at, problem)| input.error_at(start + at, problem(input.line_at(start + at))),
    )?;
    // Unlike a line feed, this cannot be taken for the second half of the file's last break.
    let line_break = "\r";
    let bytes = input.read_from(start)?.chain(line_break.as_bytes()).chain(END_MARK.as_bytes());
    let mut rows = Rows {
        input,
        start,
        reader: Reader::new(bytes, layout.dialect),
        quotes: Quotes::default(),
    };
    for _ in 0..layout.titles {
        rows.advance()?;
    }
    let mut has_row = rows.advance()?;
    let first_row = rows.reader.row_start();
    let mut names = if has_row { rows.names(layout)? } else { Vec::new() };
    let mut ranges =
        ByteRanges::from(start + if layout.has_header { rows.reader.line_end() } else { 0 });
    if has_row && layout.has_header {
        has_row = rows.advance()?;
    }
    let mut columns = vec![Seen::default(); names.len()];
    let (mut empty_rows, mut ends_in_total, mut repeat) = (0u64, false, None);
    while has_row {
        if names.len() == 1 || !is_blank(&rows.reader.row) {
            rows.check(names.len(), layout)?;
            let row = &rows.reader.row;
            for (seen, field) in columns.iter_mut().zip(row) {
                let field = if layout.is_padded { unpadded(field) } else { field.trim_ascii() };
                seen.see_field(field, &options.rules);
            }
            empty_rows += u64::from(names.len() > 1 && row.as_slice().is_empty());
            ends_in_total =
                ["total", "grand total"].iter().any(|word| row[0].eq_ignore_ascii_case(word));
            let is_name = |(field, name): (&str, &String)| {
                field.trim_ascii().trim_start_matches('\u{feff}') == name
            };
            if repeat.is_none() && row.iter().zip(&names).all(is_name) {
                repeat = Some(rows.reader.row_start());
            }
            ranges.row_ends_at(start + rows.reader.line_end());
        }
        has_row = rows.advance()?;
    }
    if let Some(at) = rows.quotes.stray_pair().filter(|_| options.quote.is_none()) {
        return Err(input.error_at(start + at, SWALLOWS_ROWS));
    }
    if options.header.is_none() && !names.is_empty() {
        check_header(input, &names, &columns, start + first_row, repeat.map(|at| start + at))?;
    }
    if layout.titles > 0 {
        let problem = "this is taken as the header, and the lines above it as a title";
        input.warn(input.error_at(start + first_row, problem));
    }
    if empty_rows > 0 {
        input.warn(format!("rows of nothing but delimiters ({empty_rows}) are read as rows of NULLs; WHERE can leave them out"));
    }
    if ends_in_total {
        input.warn("the last row looks like a total, and is read as data; WHERE can leave it out");
    }
    // One of the line breaks is that of the mark.
    if names.len() == 1 && rows.reader.blank_lines() > 1 {
        input.warn("the file ends in a blank line, which in a file of one column is a row with NULL; WHERE can leave it out");
    }
    layout.quotes_all = rows.quotes.are_on_every_field();
    // A delimiter at the end of every line makes no column.
    while names.len() > options.width.unwrap_or(1)
        && layout.has_header
        && names.last().is_some_and(String::is_empty)
        && columns[names.len() - 1].is_empty()
    {
        names.pop();
    }
    Seen::share_marks(&mut columns, layout.dialect.delimiter == b';');
    Ok(Inference { syntax: Syntax::Csv(layout), columns: members(names, columns), ranges })
}

fn members(names: Vec<String>, columns: Vec<Seen>) -> Members {
    let numbered =
        |(name, n): (String, usize)| if name.is_empty() { format!("column_{n}") } else { name };
    let names = distinct_names(names.into_iter().zip(1..).map(numbered).collect());
    let mut members = Members::default();
    for (position, (name, seen)) in names.iter().zip(columns).enumerate() {
        let position = members.find_or_add(name, position);
        *members.member(position).1 = Shape::Scalar(seen);
    }
    members
}

/// `repeat` is where the header's names come again as a row.
fn check_header(
    input: &Input,
    names: &[String],
    columns: &[Seen],
    at: u64,
    repeat: Option<u64>,
) -> io::Result<()> {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    if let Row::Data(field) = judge(&names, columns, &input.options.rules) {
        let problem = format!(
            "the first row looks like data, because of '{field}'; use read_csv('...', header => false) \
             if the file has no header, or header => true if this is one"
        );
        return Err(input.error_at(at, problem));
    }
    let is_odd =
        |seen: &Seen| !matches!(seen.class(), Class::Word | Class::Nothing) || seen.has_numbers();
    match repeat.filter(|_| columns.iter().any(is_odd)) {
        Some(at) => Err(input.error_at(
            at,
            "the header comes again, as in files that were joined; read the files themselves with a \
             glob, or set header => true to keep this line as a row",
        )),
        None => Ok(()),
    }
}

struct Rows<'a, R> {
    input: &'a Input,
    /// Where the reader's first byte is in the text.
    start: u64,
    reader: Reader<R>,
    quotes: Quotes,
}

impl<R: Read> Rows<'_, R> {
    /// Returns false at the end of the file.
    fn advance(&mut self) -> io::Result<bool> {
        let before = self.start + self.reader.line_end();
        let has_row = self.reader.advance().map_err(|error| match error.kind() {
            csv::ErrorKind::Utf8 { .. } => self.input.error_at(before, NOT_UTF8),
            _ => io::Error::other(error),
        })?;
        let text = self.reader.row.as_slice();
        if text.len() > END_MARK.len() && text.ends_with(END_MARK) {
            return Err(self.error(self.quotes_problem().unwrap_or(NEVER_CLOSED)));
        }
        Ok(has_row && text != END_MARK)
    }

    /// An escaped quote is the likelier cause of one that is never closed.
    fn quotes_problem(&self) -> Option<&'static str> {
        let has_escape = memchr::memmem::find(self.reader.text(), b"\\\"").is_some();
        Quotes::default().see(&self.reader, 0, false).err().filter(|_| has_escape)
    }

    /// One for each field of the first row, and empty if that is no header.
    fn names(&mut self, layout: Layout) -> io::Result<Vec<String>> {
        let row = &self.reader.row;
        if row.len() > MAX_COLUMNS {
            return Err(self.error(format!("there are more than {MAX_COLUMNS} columns")));
        }
        if !layout.has_header {
            let declared =
                self.input.options.width.filter(|_| self.input.options.allows_short_rows);
            return Ok(vec![String::new(); declared.unwrap_or(row.len())]);
        }
        self.quotes.see(&self.reader, row.len(), true).map_err(|problem| self.error(problem))?;
        Ok(row
            .iter()
            .map(|name| if layout.is_padded { unpadded(name) } else { name }.trim().to_owned())
            .collect())
    }

    fn check(&mut self, width: usize, layout: Layout) -> io::Result<()> {
        self.quotes.see(&self.reader, width, false).map_err(|problem| self.error(problem))?;
        let row = &self.reader.row;
        let cause = match row.len() {
            found if found < width && !self.input.options.allows_short_rows => {
                "the file may be truncated, or end in a note; complete or remove the line"
            }
            found
                if found > width
                    && row.iter().skip(width).any(|field| !field.trim().is_empty()) =>
            {
                "quote any value that holds the delimiter, or set delimiter, or skip for a title above the header"
            }
            _ => return Ok(()),
        };
        let (first, delimiter) = (
            if layout.has_header { "header" } else { "first row" },
            char::from(layout.dialect.delimiter),
        );
        Err(self.error(format!(
            "the {first} has {width} fields but this row has {}, split at {delimiter:?}; {cause}",
            row.len()
        )))
    }

    fn error(&self, problem: impl std::fmt::Display) -> io::Error {
        self.input.error_at(self.start + self.reader.row_start(), problem)
    }
}
