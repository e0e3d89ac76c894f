//! A CSV reader that also tells what the `csv` crate drops: quotes and blank lines.

use std::io::{self, Read};

use csv::StringRecord;
use serde::{Deserialize, Serialize};

use super::{BUFFER_BYTES, BYTE_ORDER_MARK};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Quoting {
    Bare,
    Quoted,
    /// Its quotes or escapes were out of place, and have been dropped.
    Broken,
}

/// A field of a file with spaces after its delimiters, where the parser sees no quotes.
pub fn unpadded(field: &str) -> &str {
    let bare = field.trim_ascii();
    let inner = bare.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|inner| field.starts_with(' ') && !inner.contains('"')).unwrap_or(bare)
}

pub struct Reader<R> {
    inner: csv::Reader<Recorded<R>>,
    pub dialect: Dialect,
    pub row: StringRecord,
    /// Where the text of `row` starts, with the line breaks before it.
    start: u64,
}

/// Holds on to the bytes from `needed` on.
struct Recorded<R> {
    input: R,
    bytes: Vec<u8>,
    /// The offset of `bytes`.
    first: u64,
    needed: u64,
}

impl<R: Read> Read for Recorded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.drain(..(self.needed - self.first) as usize);
        self.first = self.needed;
        let length = self.input.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}

impl<R: Read> Reader<R> {
    pub fn new(input: R, dialect: Dialect) -> Self {
        let recorded = Recorded { input, bytes: Vec::new(), first: 0, needed: 0 };
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES);
        builder
            .delimiter(dialect.delimiter)
            .quoting(dialect.quote.is_some())
            .comment(dialect.comment);
        builder
            .quote(dialect.quote.unwrap_or(b'"'))
            .escape(dialect.escape.filter(|own| Some(*own) != dialect.quote));
        Self { inner: builder.from_reader(recorded), dialect, row: StringRecord::new(), start: 0 }
    }

    /// Returns false at the end of the input.
    pub fn advance(&mut self) -> csv::Result<bool> {
        self.start = self.line_end();
        self.inner.get_mut().needed = self.start;
        self.inner.read_record(&mut self.row)
    }

    /// The offset of the line break after `row`. Reading can start anew from there.
    pub fn line_end(&self) -> u64 {
        self.inner.position().byte().saturating_sub(1)
    }

    /// The offset of `row`, or of a line break before it.
    pub fn row_start(&self) -> u64 {
        self.row.position().map_or(0, csv::Position::byte)
    }

    /// The text of `row`, with the first byte of its line break.
    pub fn text(&self) -> &[u8] {
        let mut text = self.source().1;
        while text.first().is_some_and(|first| Some(*first) == self.dialect.comment) {
            let end = memchr::memchr(b'\n', text).unwrap_or(text.len());
            text = split_breaks(&text[end..]).1;
        }
        text
    }

    /// False only if no field of `row` stood in quotes.
    pub fn may_have_quotes(&self) -> bool {
        self.source().1.len() > self.row.as_slice().len() + self.row.len()
    }

    /// The line breaks before `row`, and what follows them.
    fn source(&self) -> (&[u8], &[u8]) {
        let Recorded { bytes, first, .. } = self.inner.get_ref();
        let end = self.inner.position().byte();
        let text = &bytes[(self.start - first) as usize..(end - first) as usize];
        split_breaks(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text))
    }

    /// How many blank lines came before `row`, or before the end of the input.
    pub fn blank_lines(&self) -> usize {
        let (breaks, _) = self.source();
        let pairs = breaks.windows(2).filter(|pair| pair == b"\r\n").count();
        (breaks.len() - pairs).saturating_sub(1)
    }

    /// How each field of `row` was written.
    pub fn quoting(&self) -> impl Iterator<Item = Quoting> {
        let (mut text, dialect) = (self.text(), self.dialect);
        self.row.iter().map(move |field| {
            let (quoting, length) = match dialect.quote.filter(|quote| text.first() == Some(quote))
            {
                None => (Quoting::Bare, field.len()),
                Some(quote) => match dialect.quoted_length(text, quote) {
                    Some(length) => (Quoting::Quoted, length),
                    None => (Quoting::Broken, text.len()),
                },
            };
            text = text.get(length + 1..).unwrap_or_default();
            quoting
        })
    }
}

fn split_breaks(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count())
}

impl Dialect {
    /// Of the field with which `text` starts. `None` unless it ends at its closing quote.
    fn quoted_length(self, text: &[u8], quote: u8) -> Option<usize> {
        let (escape, mut end) = (self.escape.unwrap_or(quote), 1);
        loop {
            end += memchr::memchr2(quote, escape, text.get(end..)?)? + 1;
            match (text[end - 1] == quote, text.get(end)) {
                (true, Some(next)) if *next == quote => end += 1,
                (true, _) => break,
                (false, Some(next)) if [quote, escape, self.delimiter].contains(next) => end += 1,
                (false, _) => return None,
            }
        }
        end +=
            text[end..].iter().take_while(|byte| **byte == b' ' && self.delimiter != b' ').count();
        text.get(end)
            .is_none_or(|next| [self.delimiter, b'\r', b'\n'].contains(next))
            .then_some(end)
    }
}
