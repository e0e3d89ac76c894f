//! A data page: as it is stored, and opened.

use std::ops::Range;

use bytes::Bytes;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::parquet::basic::Encoding;
use datafusion::parquet::column::page::Page;
use datafusion::parquet::errors::Result;

use super::codec::{Codec, Compressed};
use super::plain::Plain;
use super::rle::Hybrid;
use super::{Rows, damaged};

/// An open page has a bit for each row. Longer ones are left to Parquet's own reader.
const MAX_ROWS: u32 = 1 << 26;

pub(super) struct StoredPage {
    pub rows: Range<usize>,
    pub has_codes: bool,
    /// In version 2 these lie apart and uncompressed; in version 1 they start `body`.
    levels: Option<Bytes>,
    pub body: Compressed,
    /// As many values as its header allows.
    most_values: usize,
}

impl StoredPage {
    /// `None` for a page of a kind that we do not decode. `page` is still compressed.
    pub fn new(
        page: Page,
        start: usize,
        (codec, size): (Codec, usize),
        is_nullable: bool,
    ) -> Option<Self> {
        let has_codes = match page.encoding() {
            Encoding::PLAIN => false,
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => true,
            _ => return None,
        };
        let count = Some(page.num_values()).filter(|count| *count <= MAX_ROWS)?;
        let nulls = if let Page::DataPageV2 { num_nulls, .. } = page { num_nulls } else { 0 };
        let most_values = count.checked_sub(nulls)? as usize;
        let (levels, body, codec) = match page {
            Page::DataPage { buf, def_level_encoding, .. }
                if !is_nullable || def_level_encoding == Encoding::RLE =>
            {
                (None, buf, codec)
            }
            Page::DataPageV2 {
                mut buf,
                def_levels_byte_len,
                rep_levels_byte_len: 0,
                is_compressed,
                ..
            } if def_levels_byte_len as usize <= buf.len() => {
                let levels = buf.split_to(def_levels_byte_len as usize);
                (Some(levels), buf, if is_compressed { codec } else { Codec::None })
            }
            _ => return None,
        };
        let size = size.checked_sub(levels.as_ref().map_or(0, Bytes::len))?;
        let body = Compressed::new(codec, body, size);
        Some(Self { rows: start..start + count as usize, has_codes, levels, body, most_values })
    }

    pub fn open<P: Plain>(&self, is_nullable: bool, is_text: bool) -> Result<OpenPage<P>> {
        let mut body = self.body.decompress()?;
        let levels = match &self.levels {
            _ if !is_nullable => None,
            Some(levels) => Some(levels.clone()),
            None => {
                let length = body.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
                let length = length.filter(|length| *length <= body.len() - 4);
                let length = length.ok_or_else(|| damaged("a page ends within its levels"))?;
                Some(body.split_to(4 + length).slice(4..))
            }
        };
        let valid = levels.map(|levels| Hybrid::new(levels, 1)?.bits(self.rows.len()));
        let validity = valid.transpose()?.flatten().map(Validity::new);
        let count = validity.as_ref().map_or(self.rows.len(), |own| own.rank(self.rows.len()));
        if count > self.most_values {
            return Err(damaged("a page has fewer NULLs than its header states"));
        }
        let body = match body.first().copied() {
            _ if !self.has_codes => Body::Plain(P::new(body, count, is_text)?),
            Some(width) => Body::Codes(Hybrid::new(body.slice(1..), width)?),
            None => Body::Codes(Hybrid::new(body, 0)?),
        };
        Ok(OpenPage { validity, body })
    }
}

pub(super) struct OpenPage<P> {
    /// `None` if no row is NULL.
    pub validity: Option<Validity>,
    /// The values that are not NULL.
    pub body: Body<P>,
}

pub(super) enum Body<P> {
    Plain(P),
    Codes(Hybrid),
}

pub(super) struct Validity {
    bits: BooleanBuffer,
    /// Each word of `bits`, and how many are set before it.
    words: Vec<(u64, u32)>,
}

impl Validity {
    fn new(bits: BooleanBuffer) -> Self {
        let mut before = 0;
        let counted = |word: u64| {
            before += word.count_ones();
            (word, before - word.count_ones())
        };
        Self { words: bits.bit_chunks().iter_padded().chain([0]).map(counted).collect(), bits }
    }

    /// How many values come before `row`.
    fn rank(&self, row: usize) -> usize {
        let (word, before) = self.words[row / 64];
        (before + (word & !(u64::MAX << (row % 64))).count_ones()) as usize
    }

    /// Which of `rows` are valid, and the positions of their values.
    pub fn locate<'a>(&self, rows: Rows, positions: &'a mut Vec<u32>) -> (BooleanBuffer, Rows<'a>) {
        match rows {
            Rows::Range(start, end) => {
                (self.bits.slice(start, end - start), Rows::Range(self.rank(start), self.rank(end)))
            }
            Rows::Listed(offsets, shift) => {
                let row = |index: usize| offsets[index].wrapping_add(shift) as usize;
                let valid = BooleanBuffer::collect_bool(offsets.len(), |i| self.bits.value(row(i)));
                positions.clear();
                positions.extend(valid.set_indices().map(|index| self.rank(row(index)) as u32));
                (valid, Rows::Listed(positions, 0))
            }
        }
    }
}

/// Moves the values from `start` on to the set places of `valid`, with `filler` between them.
pub(super) fn spread<T: Copy>(items: &mut Vec<T>, start: usize, valid: &BooleanBuffer, filler: T) {
    let values = items.split_off(start);
    items.resize(start + valid.len(), filler);
    let places = &mut items[start..];
    valid.set_indices().zip(values).for_each(|(place, value)| places[place] = value);
}
