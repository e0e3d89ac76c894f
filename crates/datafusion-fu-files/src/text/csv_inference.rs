//! Checks every row of a CSV file and finds the types of its columns.

use std::io::{self, Read};

use super::csv_column::Column;
use super::csv_layout::{Layout, is_blank};
use super::csv_reader::Reader;
use super::shape::{InferredType, Members, Shape};
use super::{ByteRanges, Inference, Input, MAX_COLUMNS, NOT_UTF8, Syntax};
use crate::encode::{DELIMITERS, distinct_names};
use crate::names::Extension;

/// Read after the file's last byte. The parser accepts a quote that is never closed, but then
/// this does not come out as a row of its own.
const END_MARK: &str = "\0end\0";

pub fn infer(input: &Input, head: &[u8]) -> io::Result<Inference> {
    let prefers_tabs = Extension::of(&input.listed.path).delimiter == Some(b'\t');
    let mut layout = Layout::detect(head, prefers_tabs);
    // Unlike a line feed, this cannot be taken for the second half of the file's last break.
    let line_break = "\r";
    let bytes = input.read_from(0)?.chain(line_break.as_bytes()).chain(END_MARK.as_bytes());
    let mut rows = Rows { input, reader: Reader::new(bytes, layout.delimiter) };
    for _ in 0..layout.titles {
        rows.advance()?;
    }
    let mut names = if rows.advance()? { header(&rows, layout)? } else { Vec::new() };
    let mut ranges = ByteRanges::from(rows.reader.line_end());
    let mut columns = vec![Column::default(); names.len()];
    let (mut empty_rows, mut ends_in_total) = (0u64, false);
    let (mut has_bare_field, mut has_needless_quotes) = (false, rows.has_needless_quotes());
    while !names.is_empty() && rows.advance()? {
        let row = &rows.reader.row;
        if names.len() > 1 && is_blank(row.as_byte_record()) {
            continue;
        }
        if !has_bare_field {
            has_bare_field = rows.reader.quoted().take(names.len()).any(|is_quoted| !is_quoted);
            has_needless_quotes |= rows.has_needless_quotes();
        }
        if row.len() < names.len()
            || row.iter().skip(names.len()).any(|field| !field.trim().is_empty())
        {
            return Err(rows.error(uneven(row.len(), names.len(), layout)));
        }
        columns.iter_mut().zip(row).for_each(|(column, field)| column.see(field.trim_ascii()));
        empty_rows += u64::from(names.len() > 1 && row.as_slice().is_empty());
        ends_in_total =
            ["total", "grand total"].iter().any(|word| row[0].eq_ignore_ascii_case(word));
        ranges.row_ends_at(rows.reader.line_end());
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
    layout.quotes_all = has_needless_quotes && !has_bare_field;
    // A delimiter at the end of every line makes no column.
    while names.len() > 1
        && names.last().is_some_and(String::is_empty)
        && columns[names.len() - 1].seen == InferredType::NOTHING
    {
        names.pop();
    }
    let numbered =
        |(name, n): (String, usize)| if name.is_empty() { format!("column_{n}") } else { name };
    let names = distinct_names(names.into_iter().zip(1..).map(numbered).collect());
    let mut members = Members::default();
    for (position, (name, column)) in names.iter().zip(&columns).enumerate() {
        column.explain(name, layout, input);
        let position = members.find_or_add(name, position);
        *members.member(position).1 = Shape::Scalar(column.seen);
    }
    Ok(Inference { syntax: Syntax::Csv(layout), columns: members, ranges })
}

fn header<R: Read>(rows: &Rows<R>, layout: Layout) -> io::Result<Vec<String>> {
    let names: Vec<_> = rows.reader.row.iter().map(|name| name.trim().to_owned()).collect();
    if names.len() > MAX_COLUMNS {
        return Err(rows.error(format!("there are more than {MAX_COLUMNS} columns")));
    }
    if layout.titles > 0 {
        rows.input
            .warn(rows.error("this is taken as the header, and the lines above it as a title"));
    }
    if let Some(name) = names.iter().find(|name| InferredType::of(name).is_typed()) {
        rows.input.warn(format!(
            "the first row is taken as the header, though '{name}' looks like data; if there is \
             no header, add one, or use CREATE EXTERNAL TABLE with OPTIONS ('has_header' 'false')"
        ));
    }
    Ok(names)
}

fn uneven(found: usize, expected: usize, layout: Layout) -> String {
    let delimiter = char::from(layout.delimiter);
    let cause = match found < expected {
        true => "the file may be truncated, or end in a note; complete or remove the line",
        false => "quote any value that holds the delimiter, and remove any title above the header",
    };
    format!(
        "the header has {expected} fields but this row has {found}, split at {delimiter:?}; {cause}"
    )
}

struct Rows<'a, R> {
    input: &'a Input,
    reader: Reader<R>,
}

impl<R: Read> Rows<'_, R> {
    /// Returns false at the end of the file.
    fn advance(&mut self) -> io::Result<bool> {
        let start = self.reader.line_end();
        let has_row = self.reader.advance().map_err(|error| match error.kind() {
            csv::ErrorKind::Utf8 { .. } => self.input.error_at(start, NOT_UTF8),
            _ => io::Error::other(error),
        })?;
        let text = self.reader.row.as_slice();
        if text.len() > END_MARK.len() && text.ends_with(END_MARK) {
            let problem =
                "a quote is never closed; the file is truncated, or a \" in a value needs doubling";
            return Err(self.error(problem));
        }
        Ok(has_row && text != END_MARK)
    }

    /// Without these, a file may only happen to have nothing but fields that need their quotes.
    fn has_needless_quotes(&self) -> bool {
        let is_plain = |byte: u8| !DELIMITERS.contains(&byte) && !b"\"\r\n".contains(&byte);
        let mut fields = self.reader.row.iter().zip(self.reader.quoted());
        fields.any(|(text, is_quoted)| is_quoted && !text.is_empty() && text.bytes().all(is_plain))
    }

    fn error(&self, problem: impl std::fmt::Display) -> io::Error {
        self.input.error_at(self.reader.row.position().map_or(0, csv::Position::byte), problem)
    }
}
