//! Finds a CSV file's delimiter and header from its first rows.

use std::cmp::Reverse;

use csv::StringRecord;
use serde::{Deserialize, Serialize};

use super::csv_header::{Row, columns_of, judge};
use super::csv_reader::{Dialect, Quoting, Reader};
use crate::encode::{DELIMITERS, is_word};
use crate::options::TextOptions;
use crate::values::{Class, Rules};

const SAMPLE_ROWS: usize = 50;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Layout {
    pub dialect: Dialect,
    /// Rows above the header.
    pub titles: usize,
    pub has_header: bool,
    /// Whether the header, and so every row, has spaces after its delimiters.
    pub is_padded: bool,
    /// Whether every field stands in quotes, so that `""` is the file's only way to write NULL.
    pub quotes_all: bool,
}

/// Why the layout is open, and at which offset of the sample.
pub struct Doubt(pub u64, pub Box<dyn Fn(usize) -> String>);

/// A line of nothing but spaces, which is no row of a table with several columns.
pub fn is_blank(row: &StringRecord) -> bool {
    row.len() == 1 && row[0].trim_ascii().is_empty()
}

/// The first rows under one delimiter.
struct Sample {
    dialect: Dialect,
    rows: Vec<StringRecord>,
    /// For each row, whether a blank line came before it.
    gaps: Vec<bool>,
    /// For each row, whether a quote is out of place.
    odd_quotes: Vec<bool>,
}

/// How well a delimiter fits. The greater, the better.
#[derive(PartialEq, PartialOrd)]
struct Fit {
    has_declared_width: bool,
    is_even: bool,
    titles: Reverse<usize>,
    has_clean_quotes: bool,
    /// A comma in prose has a space after it.
    is_unpadded: bool,
    typed_share: f64,
    width: usize,
}

impl Sample {
    fn new(head: &str, dialect: Dialect) -> Self {
        let mut sample =
            Self { dialect, rows: Vec::new(), gaps: Vec::new(), odd_quotes: Vec::new() };
        let mut reader = Reader::new(head.as_bytes(), dialect);
        while sample.rows.len() < SAMPLE_ROWS && reader.advance().unwrap_or(false) {
            let is_odd = |(field, quoting): (&str, _)| match quoting {
                Quoting::Bare => field.contains('"'),
                other => other != Quoting::Quoted,
            };
            sample.odd_quotes.push(reader.row.iter().zip(reader.quoting()).any(is_odd));
            sample.gaps.push(reader.blank_lines() > 0);
            sample.rows.push(reader.row.clone());
        }
        sample
    }

    fn fields(&self) -> Vec<Vec<&str>> {
        self.rows.iter().map(|row| row.iter().map(str::trim_ascii).collect()).collect()
    }

    /// Whether a header and rows of its width follow the first row.
    fn has_table_below(&self, rules: &Rules) -> bool {
        let fields = self.fields();
        let [_, header, rows @ ..] = &fields[..] else { return false };
        header.len() > 1
            && rows.iter().take(SAMPLE_ROWS / 2).all(|row| row.len() == header.len())
            && judge(header, &columns_of(rows, header.len(), rules), rules) == Row::Header
    }

    /// The first row that cannot be a title.
    fn first_full_row(&self) -> Option<usize> {
        let last_width = self.rows.last()?.len();
        let is_title = |row: &StringRecord| {
            let is_comment = row[0].starts_with('#') && row.len() != last_width;
            // `,a` is a header with an unnamed index, as pandas writes it.
            is_comment || filled(row) == 0 || (filled(row) == 1 && !row[0].trim_ascii().is_empty())
        };
        self.rows.iter().position(|row| !is_title(row)).or((self.rows[0].len() > 1).then_some(0))
    }

    fn fit(&self, options: &TextOptions) -> Option<Fit> {
        let titles = match options.header.is_some() || options.skip.is_some() {
            true => (self.rows.first()?.len() > 1).then_some(0)?,
            false => self.first_full_row()?,
        };
        let (header, body) = self.rows[titles..].split_first()?;
        // The sample may end within its last row.
        let whole = if body.len() > 1 { body.len() - 1 } else { body.len() };
        // Otherwise these are values of one column, a few of which hold the delimiter.
        let alike = body.iter().filter(|row| row.len() == header.len()).count();
        if titles > 0 && alike * 2 <= body.len() {
            return None;
        }
        let columns = columns_of(&self.fields()[titles + 1..], header.len(), &options.rules);
        let typed =
            columns.iter().filter(|seen| !matches!(seen.class(), Class::Word | Class::Nothing));
        Some(Fit {
            has_declared_width: options.width == Some(header.len()),
            is_even: body[..whole].iter().all(|row| row.len() == header.len() || is_blank(row)),
            titles: Reverse(titles),
            has_clean_quotes: !self.odd_quotes[titles..=titles + whole].contains(&true),
            is_unpadded: !is_padded(header),
            typed_share: typed.count() as f64 / header.len() as f64,
            width: header.len(),
        })
    }

    /// A spreadsheet pads a title with delimiters, and then it looks like a header that lacks names.
    fn header(&self, first_full: usize, rules: &Rules) -> Result<usize, Doubt> {
        let (fields, width) = (self.fields(), self.rows[first_full].len());
        let verdict =
            |at: usize| judge(&fields[at], &columns_of(&fields[at + 1..], width, rules), rules);
        let doubt = |at: usize| {
            let problem = |line| {
                format!(
                    "this could be the header, or a row above it that has empty names; set skip => {} \
                     if it is this line, and header => true if it is the first",
                    line - 1
                )
            };
            Err(Doubt(self.rows[at].position().map_or(0, csv::Position::byte), Box::new(problem)))
        };
        let is_padded_title = |row: &StringRecord| row.len() == width && filled(row) > 0;
        if let Some(title) = self.rows[..first_full].iter().rposition(is_padded_title) {
            let is_apart = title + 1 < first_full || self.gaps[first_full];
            return match verdict(first_full) {
                Row::Header => Ok(first_full),
                _ if is_apart => Ok(first_full),
                Row::Data(_) => Ok(self.rows.iter().position(is_padded_title).unwrap_or(title)),
                Row::Either => doubt(first_full),
            };
        }
        let lacks_names =
            |at: usize| fields[at].iter().skip(1).filter(|name| name.is_empty()).count();
        let fewest = (first_full..fields.len())
            .min_by_key(|at| lacks_names(*at) + width.abs_diff(fields[*at].len()));
        match fewest {
            Some(at)
                if at > first_full
                    && verdict(at) == Row::Header
                    && are_words(&fields[at], rules) =>
            {
                doubt(at)
            }
            _ => Ok(first_full),
        }
    }
}

fn are_words(fields: &[&str], rules: &Rules) -> bool {
    let columns = columns_of(&[fields.to_vec()], fields.len(), rules);
    columns.iter().all(|seen| matches!(seen.class(), Class::Word | Class::Nothing))
}

fn filled(row: &StringRecord) -> usize {
    row.iter().filter(|field| !field.trim_ascii().is_empty()).count()
}

fn is_padded(header: &StringRecord) -> bool {
    header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(' '))
}

impl Layout {
    /// `usual` is the delimiter that the file's name suggests, if any.
    pub fn detect(head: &str, usual: Option<u8>, options: &TextOptions) -> Result<Self, Doubt> {
        let sample = |delimiter: u8| {
            let quote = options.quote.unwrap_or(Some(b'"'));
            Sample::new(
                head,
                Dialect { delimiter, quote, escape: options.escape, comment: options.comment },
            )
        };
        let plain = sample(options.delimiter.or(usual).unwrap_or(b','));
        let has_header = options.header.unwrap_or(true);
        let single = Self {
            dialect: plain.dialect,
            titles: 0,
            has_header,
            is_padded: false,
            quotes_all: false,
        };
        // One word above rows like `a;b` heads a single column, and is not a title.
        if plain.rows.iter().all(|row| row.len() == 1)
            && (options.width == Some(1)
                || plain.rows.first().is_some_and(|row| is_word(row[0].as_bytes())))
        {
            let is_open =
                options.header.is_none() && options.skip.is_none() && options.width.is_none();
            let problem = |_| {
                "this could be a title or the name of the only column; set skip => 1 if it is a title, and header => true if it is a name".to_owned()
            };
            return match is_open
                && DELIMITERS.into_iter().any(|own| sample(own).has_table_below(&options.rules))
            {
                true => Err(Doubt(0, Box::new(problem))),
                false => Ok(single),
            };
        }
        let candidates = options.delimiter.map_or(DELIMITERS.to_vec(), |given| vec![given]);
        let mut fits: Vec<_> = candidates
            .into_iter()
            .map(sample)
            .filter_map(|own| Some((own.fit(options)?, own)))
            .collect();
        let is_usual = |sample: &Sample| Some(sample.dialect.delimiter) == usual;
        fits.sort_by(|(a, own), (b, other)| {
            (a, is_usual(own))
                .partial_cmp(&(b, is_usual(other)))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        let Some((fit, best)) = fits.pop() else { return Ok(single) };
        if let Some((_, other)) =
            fits.pop().filter(|(next, _)| *next == fit && fit.is_even && !is_usual(&best))
        {
            let [a, b] = [best, other].map(|sample| char::from(sample.dialect.delimiter));
            let problem = move |_| {
                format!(
                    "the fields could be split at {a:?} or at {b:?}; set delimiter to the right one"
                )
            };
            return Err(Doubt(0, Box::new(problem)));
        }
        let titles = match options.header.is_some() || options.skip.is_some() {
            true => 0,
            false => best.header(fit.titles.0, &options.rules)?,
        };
        Ok(Self {
            dialect: best.dialect,
            titles,
            is_padded: is_padded(&best.rows[titles]),
            ..single
        })
    }
}
