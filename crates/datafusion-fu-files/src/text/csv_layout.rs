//! Finds a CSV file's delimiter and header from its first rows.

use std::io::Read;

use csv::ByteRecord;

use super::BUFFER_BYTES;
use crate::encode::{DELIMITERS, is_word};

const SAMPLE_ROWS: usize = 50;

#[derive(Debug, Clone, Copy)]
pub struct Layout {
    pub delimiter: u8,
    /// Rows above the header.
    pub titles: usize,
    /// Whether the header, and so every row, has spaces after its delimiters.
    pub is_padded: bool,
    /// Whether every field stands in quotes, so that `""` is the file's only way to write NULL.
    pub quotes_all: bool,
}

pub fn reader<R: Read>(bytes: R, delimiter: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES);
    builder.from_reader(bytes)
}

/// A line of nothing but spaces, which is no row of a table with several columns.
pub fn is_blank(row: &ByteRecord) -> bool {
    row.len() == 1 && row[0].trim_ascii().is_empty()
}

impl Layout {
    pub fn detect(head: &[u8], prefers_tabs: bool) -> Self {
        let sample = |delimiter| -> Vec<ByteRecord> {
            reader(head, delimiter).into_byte_records().flatten().take(SAMPLE_ROWS).collect()
        };
        let usual = if prefers_tabs { b'\t' } else { b',' };
        let plain = sample(usual);
        // One word above rows like `a;b` heads a single column, and is not a title.
        let single = Self { delimiter: usual, titles: 0, is_padded: false, quotes_all: false };
        if plain.iter().all(|row| row.len() == 1)
            && plain.first().is_some_and(|row| is_word(&row[0]))
        {
            return single;
        }
        let fits =
            DELIMITERS.into_iter().filter_map(|delimiter| Self::fit(delimiter, &sample(delimiter)));
        let best = fits.max_by_key(|(layout, is_even, width)| {
            (*is_even, std::cmp::Reverse(layout.titles), *width, layout.delimiter == usual)
        });
        best.map_or(single, |(layout, ..)| layout)
    }

    /// The layout under one delimiter, whether every row is as wide as the header, and that width.
    fn fit(delimiter: u8, rows: &[ByteRecord]) -> Option<(Self, bool, usize)> {
        let filled = |row: &ByteRecord| row.iter().filter(|f| !f.trim_ascii().is_empty()).count();
        let last_width = rows.last()?.len();
        let is_title = |row: &ByteRecord| {
            let is_comment = row[0].starts_with(b"#") && row.len() != last_width;
            // `,a` is a header with an unnamed index, as pandas writes it.
            is_comment || filled(row) == 0 || (filled(row) == 1 && !row[0].trim_ascii().is_empty())
        };
        let titles = rows.iter().position(|row| !is_title(row));
        let titles = titles.or((rows[0].len() > 1).then_some(0))?;
        let (header, body) = rows[titles..].split_first()?;
        // The sample may end within its last row.
        let whole_rows = if body.len() > 1 { &body[..body.len() - 1] } else { body };
        let is_even = whole_rows.iter().all(|row| row.len() == header.len() || is_blank(row));
        // Otherwise these are values of one column, a few of which hold the delimiter.
        let alike = body.iter().filter(|row| row.len() == header.len()).count();
        if titles > 0 && alike * 2 <= body.len() {
            return None;
        }
        let is_padded = header.iter().skip(1).all(|name| name.starts_with(b" "));
        Some((Self { delimiter, titles, is_padded, quotes_all: false }, is_even, header.len()))
    }
}
