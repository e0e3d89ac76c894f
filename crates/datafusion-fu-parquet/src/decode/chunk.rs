//! One column of one row group.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::{ArrayRef, NullBufferBuilder};
use datafusion::arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::arrow::datatypes::DataType;
use datafusion::parquet::basic::{Compression, Encoding, Type};
use datafusion::parquet::column::page::Page;
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::ColumnChunkMetaData;
use datafusion::parquet::file::reader::{ChunkReader, Length};
use datafusion::parquet::file::serialized_reader::SerializedPageReader;

use super::codec::{Codec, Compressed, decompress_together, stated_size};
use super::page::{Body, OpenPage, StoredPage, spread};
use super::plain::{Fixed, Plain, Strings, Values};
use super::types::{IntoArray, is_stored_as};
use super::{LANES, Rows, Selection, damaged};

const MAX_COPIED_BYTES: usize = 32 << 20;
/// No further page of a column is decompressed before its turn once this much has been.
const BYTES_AHEAD: usize = 512 << 10;

/// A column's values as entries, and the entry of each row. Entries may repeat or be unused.
#[derive(Debug)]
pub struct Encoded {
    pub entries: ArrayRef,
    pub codes: Vec<u32>,
}

pub(crate) trait Chunk: Send {
    /// The pages that it opens stay open until [`Self::close_before`].
    fn read(&mut self, rows: &Selection) -> Result<ArrayRef>;

    /// For more rows than a batch has. `None` if that would copy too much of a dictionary's text.
    fn read_window(&mut self, rows: &Selection) -> Result<Option<ArrayRef>>;

    /// The entries are the dictionary, then the values of pages that have none.
    fn encoded(&mut self, rows: &Selection) -> Result<Encoded>;

    /// The entries that [`Self::encoded`] would give, if every page of `rows` has codes.
    fn only_entries(&mut self, rows: &Selection) -> Result<Option<ArrayRef>>;

    /// The dictionary if there is one, and then NULL if it is asked for.
    fn dictionary_entries(&mut self, with_null: bool) -> Result<Option<ArrayRef>>;

    /// At most how many entries, beside NULL, [`Self::encoded`] would give.
    fn entry_count(&self, rows: &Selection) -> usize;

    /// The dictionary and the pages that `rows` need, and that have yet to be decompressed.
    fn pending<'a>(&'a self, rows: &'a Selection) -> Box<dyn Iterator<Item = &'a Compressed> + 'a>;

    /// Frees the pages that end before the last of `rows`.
    fn close_before(&mut self, rows: &Selection);
}

/// The parts of a file that were read, each with its offset.
#[derive(Debug, Clone, Default)]
pub(crate) struct Fetched(pub Vec<(u64, Bytes)>);

impl Fetched {
    fn rest_from(&self, start: u64, length: usize) -> Result<Bytes> {
        let rest = |(offset, bytes): &(u64, Bytes)| {
            let at = usize::try_from(start.checked_sub(*offset)?).ok()?;
            (at.checked_add(length)? <= bytes.len()).then(|| bytes.slice(at..))
        };
        self.0.iter().find_map(rest).ok_or_else(|| damaged("a page lies outside its column"))
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        self.0.iter().map(|(offset, bytes)| offset + bytes.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(self.rest_from(start, 1)?.reader())
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.rest_from(start, length)?.slice(..length))
    }
}

/// `None` for a column that is left to Parquet's own reader.
pub(crate) fn open(
    metadata: &ColumnChunkMetaData,
    data_type: &DataType,
    rows: usize,
    bytes: Fetched,
) -> Result<Option<Box<dyn Chunk>>> {
    let (column, physical) = (metadata.column_descr(), metadata.column_type());
    let is_flat = column.max_rep_level() == 0 && column.max_def_level() <= 1;
    let codec = Codec::of(metadata.compression());
    let Some(codec) = codec.filter(|_| is_flat && is_stored_as(data_type, physical)) else {
        return Ok(None);
    };
    let mut stored = Stored {
        data_type: data_type.clone(),
        is_nullable: column.max_def_level() == 1,
        dictionary: None,
        pages: Vec::new(),
    };
    // Told that nothing is compressed, the crate reads headers, checks sums and leaves the rest.
    let raw = metadata.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    let (mut end, whole) = (0, bytes.0[0].1.clone());
    let mut header = whole.as_ref();
    for page in SerializedPageReader::new(Arc::new(bytes), &raw, rows, None)? {
        let (page, Some(size)) = (page?, stated_size(header)) else { return Ok(None) };
        // Each page's bytes are a part of the chunk's, and the next header follows them.
        let after = page.buffer().as_ptr_range().end.addr().wrapping_sub(whole.as_ptr().addr());
        header = whole.get(after..).unwrap_or_default();
        match page {
            Page::DictionaryPage {
                buf,
                num_values,
                encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY,
                ..
            } if stored.dictionary.is_none() => {
                stored.dictionary = Some((Compressed::new(codec, buf, size), num_values as usize));
            }
            page => {
                let Some(page) = StoredPage::new(page, end, (codec, size), stored.is_nullable)
                else {
                    return Ok(None);
                };
                end = page.rows.end;
                stored.pages.push(page);
            }
        }
    }
    if stored.dictionary.is_none() && stored.pages.iter().any(|page| page.has_codes) {
        return Err(damaged("a column has codes and no dictionary"));
    }
    if end != rows {
        return Err(damaged(&format!("a column has {end} values in a row group of {rows} rows")));
    }
    Ok(Some(match physical {
        Type::INT32 | Type::FLOAT => Box::new(Column::<Fixed<4>>::new(stored)),
        Type::INT64 | Type::DOUBLE => Box::new(Column::<Fixed<8>>::new(stored)),
        _ => Box::new(Column::<Strings>::new(stored)),
    }))
}

struct Stored {
    data_type: DataType,
    is_nullable: bool,
    /// With its number of entries.
    dictionary: Option<(Compressed, usize)>,
    pages: Vec<StoredPage>,
}

impl Stored {
    /// The numbers of the pages from the first of `rows` to the last.
    fn pages_of(&self, rows: &Selection) -> std::ops::Range<usize> {
        let span = rows.span();
        let first = self.pages.partition_point(|page| page.rows.end <= span.start);
        first..self.pages.partition_point(|page| page.rows.start < span.end).max(first)
    }

    fn has_codes(&self, rows: &Selection) -> bool {
        self.pages[self.pages_of(rows)].iter().any(|page| page.has_codes)
    }
}

struct Column<P: Plain> {
    stored: Stored,
    /// Once a page needs it.
    dictionary: Option<P>,
    open: Vec<Option<OpenPage<P>>>,
    /// No page before this one is open.
    first_open: usize,
    /// The page after the one that was last opened.
    next: usize,
}

impl<P: Plain> Column<P> {
    fn new(stored: Stored) -> Self {
        let open = stored.pages.iter().map(|_| None).collect();
        Self { stored, dictionary: None, open, first_open: 0, next: 0 }
    }

    /// The dictionary, if any of `rows` uses it.
    fn dictionary(&mut self, rows: &Selection) -> Result<Option<&mut P>> {
        if self.stored.has_codes(rows) { self.open_dictionary() } else { Ok(None) }
    }

    fn open_dictionary(&mut self) -> Result<Option<&mut P>> {
        let Some((bytes, count)) = &self.stored.dictionary else { return Ok(None) };
        if self.dictionary.is_none() {
            let is_text = self.stored.data_type.is_string();
            self.dictionary = Some(P::new(bytes.decompress()?, *count, is_text)?);
        }
        Ok(self.dictionary.as_mut())
    }

    /// Pages decompress faster side by side, so it readies the next ones too if they may be wanted.
    fn open_page(&mut self, number: usize, rows: &Selection) -> Result<()> {
        let Stored { pages, is_nullable, data_type, .. } = &self.stored;
        if pages[number].body.is_pending() {
            let is_wanted = |(later, open): &(&StoredPage, &Option<_>)| {
                let is_past = rows.span().end <= later.rows.start;
                let is_wanted =
                    if is_past { number == self.next } else { rows.within(&later.rows).len() > 0 };
                is_wanted && open.is_none()
            };
            let later = pages.iter().zip(&self.open).skip(number + 1).take(LANES - 1);
            let mut together = vec![&pages[number].body];
            for (page, _) in later.filter(is_wanted) {
                if together[1..].iter().map(|page| page.size).sum::<usize>() < BYTES_AHEAD {
                    together.push(&page.body);
                }
            }
            decompress_together(&together)?;
        }
        let page = pages[number].open(*is_nullable, data_type.is_string())?;
        (self.open[number], self.next) = (Some(page), number + 1);
        self.first_open = self.first_open.min(number);
        Ok(())
    }

    /// Shows `visit` the dictionary, each page that has some of `rows`, the positions of their
    /// values there, and which of them have a value unless all do.
    fn for_each_page(
        &mut self,
        rows: &Selection,
        mut visit: impl FnMut(Option<&P>, &mut Body<P>, Rows, Option<BooleanBuffer>) -> Result<()>,
    ) -> Result<()> {
        let (selection, mut positions) = (rows, Vec::new());
        for number in self.stored.pages_of(rows) {
            let rows = rows.within(&self.stored.pages[number].rows);
            if rows.len() == 0 {
                continue;
            }
            if self.open[number].is_none() {
                self.open_page(number, selection)?;
            }
            let Some(page) = &mut self.open[number] else { continue };
            let located = page.validity.as_ref().map(|own| own.locate(rows, &mut positions));
            let (valid, rows) = located.map_or((None, rows), |(valid, rows)| (Some(valid), rows));
            visit(self.dictionary.as_ref(), &mut page.body, rows, valid)?;
        }
        Ok(())
    }

    fn values(&mut self, rows: &Selection) -> Result<(Values<P::Native>, Option<NullBuffer>)> {
        let buffers = self.dictionary(rows)?.map(P::as_dictionary).unwrap_or_default();
        let mut out = Values { items: Vec::with_capacity(rows.len()), buffers };
        let (mut nulls, mut codes) = (NullBufferBuilder::new(rows.len()), Vec::new());
        self.for_each_page(rows, |dictionary, body, rows, valid| {
            let start = out.items.len();
            match body {
                Body::Plain(values) => values.read(rows, &mut out),
                Body::Codes(packed) => {
                    codes.clear();
                    packed.read(rows, &mut codes)?;
                    check_codes(&codes, dictionary.map_or(0, P::len))?;
                    dictionary.inspect(|own| own.look_up(&codes, &mut out.items));
                }
            }
            match valid {
                None => nulls.append_n_non_nulls(rows.len()),
                Some(valid) => {
                    spread(&mut out.items, start, &valid, Default::default());
                    nulls.append_buffer(&valid.into());
                }
            }
            Ok(())
        })?;
        Ok((out, nulls.finish()))
    }
}

fn with_null_at<T>(
    entries: Values<T>,
    null: Option<usize>,
    data_type: &DataType,
) -> Result<ArrayRef>
where
    Values<T>: IntoArray,
{
    let count = entries.items.len();
    let nulls = null.map(|null| BooleanBuffer::collect_bool(count, |entry| entry != null));
    entries.into_array(data_type, nulls.map(NullBuffer::new))
}

fn check_codes(codes: &[u32], entries: usize) -> Result<()> {
    // Signed arithmetic and OR vectorize on every processor, where an unsigned maximum does not.
    let last = entries.min(i32::MAX as usize) as i32 - 1;
    let outside = |code: &u32| last.wrapping_sub(code.cast_signed()) | code.cast_signed();
    match codes.iter().fold(0, |signs, code| signs | outside(code)) {
        0.. => Ok(()),
        _ => Err(damaged("a code lies outside its dictionary")),
    }
}

impl<P: Plain> Chunk for Column<P>
where
    Values<P::Native>: IntoArray,
{
    fn read(&mut self, rows: &Selection) -> Result<ArrayRef> {
        let (values, nulls) = self.values(rows)?;
        values.into_array(&self.stored.data_type, nulls)
    }

    fn read_window(&mut self, rows: &Selection) -> Result<Option<ArrayRef>> {
        let ((values, nulls), data_type) = (self.values(rows)?, &self.stored.data_type);
        let fits = values.copied_bytes(data_type) <= MAX_COPIED_BYTES;
        fits.then(|| values.into_array(data_type, nulls)).transpose()
    }

    fn encoded(&mut self, rows: &Selection) -> Result<Encoded> {
        let mut entries = Values {
            items: Vec::with_capacity(self.entry_count(rows).min(rows.len()) + 1),
            buffers: Vec::new(),
        };
        if let Some(dictionary) = self.dictionary(rows)? {
            dictionary.read(Rows::Range(0, dictionary.len()), &mut entries);
        }
        let (mut codes, mut null) = (Vec::with_capacity(rows.len()), None);
        self.for_each_page(rows, |dictionary, body, rows, valid| {
            let (start, known) = (codes.len(), entries.items.len());
            match body {
                Body::Plain(values) => {
                    values.read(rows, &mut entries);
                    codes.extend(known as u32..entries.items.len() as u32);
                }
                Body::Codes(packed) => {
                    packed.read(rows, &mut codes)?;
                    check_codes(&codes[start..], dictionary.map_or(0, P::len))?;
                }
            }
            if let Some(valid) = valid {
                let null = *null.get_or_insert_with(|| {
                    entries.items.push(Default::default());
                    entries.items.len() - 1
                });
                spread(&mut codes, start, &valid, null as u32);
            }
            Ok(())
        })?;
        Ok(Encoded { entries: with_null_at(entries, null, &self.stored.data_type)?, codes })
    }

    fn only_entries(&mut self, rows: &Selection) -> Result<Option<ArrayRef>> {
        if !self.stored.pages[self.stored.pages_of(rows)].iter().all(|page| page.has_codes) {
            return Ok(None);
        }
        let mut has_nulls = false;
        self.for_each_page(rows, |_, _, _, valid| {
            has_nulls |= valid.is_some();
            Ok(())
        })?;
        self.dictionary_entries(has_nulls)
    }

    fn dictionary_entries(&mut self, with_null: bool) -> Result<Option<ArrayRef>> {
        let Some(dictionary) = self.open_dictionary()? else { return Ok(None) };
        let mut entries = Values::default();
        dictionary.read(Rows::Range(0, dictionary.len()), &mut entries);
        let null = with_null.then_some(entries.items.len());
        entries.items.extend(null.map(|_| P::Native::default()));
        with_null_at(entries, null, &self.stored.data_type).map(Some)
    }

    fn entry_count(&self, rows: &Selection) -> usize {
        let dictionary = self.stored.dictionary.as_ref().filter(|_| self.stored.has_codes(rows));
        let plain =
            self.stored.pages[self.stored.pages_of(rows)].iter().filter(|page| !page.has_codes);
        dictionary.map_or(0, |(_, count)| *count)
            + plain.map(|page| rows.within(&page.rows).len()).sum::<usize>()
    }

    fn pending<'a>(&'a self, rows: &'a Selection) -> Box<dyn Iterator<Item = &'a Compressed> + 'a> {
        let Stored { dictionary, pages, .. } = &self.stored;
        let dictionary =
            dictionary.iter().filter(|_| self.dictionary.is_none() && self.stored.has_codes(rows));
        let is_wanted = move |number: &usize| {
            self.open[*number].is_none() && rows.within(&pages[*number].rows).len() > 0
        };
        let pages = self.stored.pages_of(rows).filter(is_wanted).map(|number| &pages[number].body);
        Box::new(dictionary.map(|(own, _)| own).chain(pages).filter(|own| own.is_pending()))
    }

    fn close_before(&mut self, rows: &Selection) {
        let last = self.stored.pages_of(rows).end.saturating_sub(1).max(self.first_open);
        self.open[self.first_open..last].fill_with(|| None);
        self.stored.pages[self.first_open..last].iter().for_each(|page| page.body.forget());
        self.first_open = last;
    }
}
