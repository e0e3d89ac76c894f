//! A CSV reader that also tells what the `csv` crate drops: quotes and blank lines.

use std::io::{self, Read};

use csv::StringRecord;

use super::csv_layout::reader;

pub struct Reader<R> {
    inner: csv::Reader<Recorded<R>>,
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
    pub fn new(input: R, delimiter: u8) -> Self {
        let recorded = Recorded { input, bytes: Vec::new(), first: 0, needed: 0 };
        Self { inner: reader(recorded, delimiter), row: StringRecord::new(), start: 0 }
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

    /// The line breaks before `row`, and its text.
    fn source(&self) -> (&[u8], &[u8]) {
        let Recorded { bytes, first, .. } = self.inner.get_ref();
        let end = self.inner.position().byte();
        let text = &bytes[(self.start - first) as usize..(end - first) as usize];
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        text.split_at(text.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count())
    }

    /// How many blank lines came before `row`, or before the end of the input.
    pub fn blank_lines(&self) -> usize {
        let (breaks, _) = self.source();
        let pairs = breaks.windows(2).filter(|pair| pair == b"\r\n").count();
        (breaks.len() - pairs).saturating_sub(1)
    }

    /// For each field of `row`, whether it stood in quotes.
    pub fn quoted(&self) -> impl Iterator<Item = bool> {
        let (_, mut text) = self.source();
        self.row.iter().map(move |field| {
            let is_quoted = text.starts_with(b"\"");
            let quotes =
                if is_quoted { 2 + field.bytes().filter(|b| *b == b'"').count() } else { 0 };
            text = text.get(field.len() + quotes + 1..).unwrap_or_default();
            is_quoted
        })
    }
}
