//! Rows of flat columns as short strings of bytes, which are equal only if the rows are the same.
//!
//! Arrow's row format also sorts, for which it pads text and takes twice as long.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BinaryViewArray, BinaryViewBuilder, ByteView,
    MAX_INLINE_VIEW_LEN, make_array,
};
use datafusion::arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::prefetch::prefetch;

/// A value starts with a byte: this for NULL, and otherwise its length plus 1. A value of a fixed
/// width goes without the zeros that end it.
const NULL: u8 = 0;
/// Or this, and then its length in four bytes.
const LONG: u8 = u8::MAX;
/// A slice ends with the row that takes it to this many bytes.
const SLICE_BYTES: usize = 128 << 10;
/// A value up to this long is copied with what follows it, which needs no branch on its length.
const SHORT: usize = 32;
/// A view's text may lie anywhere, and is asked for this many rows before its turn.
const AHEAD: usize = 48;

/// Each column's type, and its width unless that varies.
#[derive(Debug)]
pub(crate) struct RowFormat(Vec<(DataType, Option<usize>)>);

#[derive(Debug)]
pub(crate) struct PackedRows {
    /// The rows, and then room for more.
    buffer: Vec<u8>,
    /// Where each row starts, and where the last one ends.
    starts: Vec<usize>,
}

impl PackedRows {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.starts[self.starts.len() - 1]]
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.starts.windows(2).map(|row| &self.buffer[row[0]..row[1]])
    }
}

impl RowFormat {
    /// `None` if a type is nested or encoded.
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Option<Self> {
        let column = |own: DataType| {
            let width = match &own {
                DataType::Boolean => Some(1),
                DataType::FixedSizeBinary(_) => return None,
                bytes if bytes.is_string() || bytes.is_binary() => None,
                other => Some(other.primitive_width()?),
            };
            Some((own, width))
        };
        types.into_iter().map(column).collect::<Option<_>>().map(Self)
    }

    /// How many bytes the first `columns` of the row at the start of `bytes` take.
    #[inline]
    pub fn length(bytes: &[u8], columns: usize) -> usize {
        (0..columns).fold(0, |at, _| value_at(bytes, at).end)
    }

    pub fn width(&self) -> usize {
        self.0.len()
    }

    pub fn pack(&self, columns: &[ArrayRef]) -> Result<Packing> {
        let source = |(column, (own, width)): (&ArrayRef, &(DataType, Option<usize>))| {
            let stored = match width {
                None if matches!(own, DataType::Utf8 | DataType::Binary) => {
                    cast(column, &DataType::Binary)?
                }
                None if own.is_string() => {
                    cast(&cast(column, &DataType::Utf8View)?, &DataType::BinaryView)?
                }
                None => cast(column, &DataType::BinaryView)?,
                _ if *own == DataType::Boolean => cast(column, &DataType::UInt8)?,
                _ => Arc::clone(column),
            };
            let values = match *width {
                None => match stored.as_binary_opt() {
                    Some(texts) => Values::Texts(texts.clone()),
                    None => Values::Views(stored.as_binary_view().clone()),
                },
                Some(width) => {
                    let data = stored.to_data();
                    Values::Fixed(data.buffers()[0].slice(data.offset() * width), width)
                }
            };
            Ok(Source { values, nulls: stored.nulls().filter(|own| own.null_count() > 0).cloned() })
        };
        let sources = columns.iter().zip(&self.0).map(source).collect::<Result<_>>()?;
        let slice = PackedRows { buffer: Vec::new(), starts: Vec::new() };
        Ok(Packing { sources, rows: 0..columns[0].len(), slice })
    }

    /// Each of `rows` starts with a packed row.
    pub fn unpack(&self, mut rows: Vec<&[u8]>) -> Result<Vec<ArrayRef>> {
        let column = |(data_type, width): &(DataType, Option<usize>)| {
            let count = rows.len();
            let nulls = NullBuffer::from_iter(rows.iter().map(|row| row[0] != NULL));
            let values = rows.iter_mut().map(|row| {
                let (place, whole) = (value_at(row, 0), *row);
                *row = &whole[place.end..];
                &whole[place]
            });
            let stored: ArrayRef = match *width {
                None => {
                    let mut texts = BinaryViewBuilder::with_capacity(count);
                    values
                        .zip(&nulls)
                        .for_each(|(text, is)| texts.append_option(is.then_some(text)));
                    Arc::new(texts.finish())
                }
                Some(width) => {
                    let mut buffer = MutableBuffer::from_len_zeroed(count * width);
                    for (value, place) in values.zip(buffer.chunks_exact_mut(width)) {
                        place[..value.len()].copy_from_slice(value);
                    }
                    let own =
                        if *data_type == DataType::Boolean { &DataType::UInt8 } else { data_type };
                    let data = ArrayData::builder(own.clone()).len(count).add_buffer(buffer.into());
                    make_array(data.nulls(Some(nulls).filter(|own| own.null_count() > 0)).build()?)
                }
            };
            Ok(cast(&stored, data_type)?)
        };
        self.0.iter().map(column).collect()
    }
}

/// Where the bytes lie of the value that starts `at`.
#[inline(always)]
fn value_at(bytes: &[u8], at: usize) -> Range<usize> {
    let (start, length) = match bytes[at] {
        LONG => {
            let length = std::array::from_fn(|index| bytes[at + 1 + index]);
            (at + 5, u32::from_le_bytes(length) as usize)
        }
        tag => (at + 1, usize::from(tag.saturating_sub(1))),
    };
    start..start + length
}

enum Values {
    /// With their width.
    Fixed(Buffer, usize),
    Texts(BinaryArray),
    Views(BinaryViewArray),
}

struct Source {
    values: Values,
    nulls: Option<NullBuffer>,
}

/// Where one value is written.
type Target = [u8; 1 + SHORT];

/// A column as the loop over rows reads it. The commonest kinds take the fewest steps.
enum Reader<'a> {
    Words(&'a [[u8; 8]]),
    Texts(&'a [i32], &'a [u8]),
    Views(&'a [u128], &'a [Buffer]),
    Other(&'a Source),
}

impl Reader<'_> {
    /// Writes the value at `row`, and gives how many bytes it takes. `None` for a long text.
    #[inline(always)]
    fn write_short(&self, row: usize, target: &mut Target) -> Option<usize> {
        match self {
            Self::Words(words) => Some(write_fixed(&words[row], target)),
            Self::Texts(offsets, bytes) => write_text(offsets, bytes, row, target),
            Self::Views(views, buffers) => write_view(views, buffers, row, target),
            Self::Other(source) => source.write_short(row, target),
        }
    }
}

impl Source {
    fn reader(&self) -> Reader<'_> {
        match (&self.values, &self.nulls) {
            (Values::Fixed(values, 8), None) => Reader::Words(values.as_chunks().0),
            (Values::Texts(texts), None) => {
                Reader::Texts(texts.value_offsets(), texts.value_data())
            }
            (Values::Views(texts), None) => Reader::Views(texts.views(), texts.data_buffers()),
            _ => Reader::Other(self),
        }
    }

    #[inline(always)]
    fn write_short(&self, row: usize, target: &mut Target) -> Option<usize> {
        Some(match &self.values {
            _ if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {
                target[0] = NULL;
                1
            }
            Values::Fixed(values, 8) => write_fixed::<8>(&values.as_chunks().0[row], target),
            Values::Fixed(values, 4) => write_fixed::<4>(&values.as_chunks().0[row], target),
            Values::Fixed(values, 2) => write_fixed::<2>(&values.as_chunks().0[row], target),
            Values::Fixed(values, 1) => write_fixed::<1>(&values.as_chunks().0[row], target),
            Values::Fixed(values, 16) => write_fixed::<16>(&values.as_chunks().0[row], target),
            Values::Fixed(values, _) => write_fixed::<32>(&values.as_chunks().0[row], target),
            Values::Texts(texts) => {
                write_text(texts.value_offsets(), texts.value_data(), row, target)?
            }
            Values::Views(texts) => write_view(texts.views(), texts.data_buffers(), row, target)?,
        })
    }

    /// Writes a text `at` a place in `buffer`, and leaves `room` after it. Gives where it ends.
    #[inline(never)]
    fn write_long(&self, row: usize, buffer: &mut Vec<u8>, mut at: usize, room: usize) -> usize {
        let text = match &self.values {
            Values::Texts(texts) => texts.value(row),
            Values::Views(texts) => texts.value(row),
            Values::Fixed(..) => return at,
        };
        buffer.resize(buffer.len().max(at + 5 + text.len() + room), 0);
        buffer[at] = u8::try_from(text.len() + 1).unwrap_or(LONG);
        if buffer[at] == LONG {
            buffer[at + 1..at + 5].copy_from_slice(&(text.len() as u32).to_le_bytes());
            at += 4;
        }
        buffer[at + 1..][..text.len()].copy_from_slice(text);
        at + 1 + text.len()
    }
}

#[inline(always)]
fn write_fixed<const N: usize>(value: &[u8; N], target: &mut Target) -> usize {
    let length = value.chunks(8).enumerate().fold(0, |length, (index, bytes)| {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        let word = u64::from_le_bytes(word);
        // Zero keeps one byte, which spares a branch.
        if index == 0 || word > 0 {
            8 * index + (word | 1).ilog2() as usize / 8 + 1
        } else {
            length
        }
    });
    target[0] = length as u8 + 1;
    target[1..=N].copy_from_slice(value);
    1 + length
}

#[inline(always)]
fn write_text(offsets: &[i32], bytes: &[u8], row: usize, target: &mut Target) -> Option<usize> {
    write_start(bytes, offsets[row] as usize, (offsets[row + 1] - offsets[row]) as usize, target)
}

#[inline(always)]
fn write_view(
    views: &[u128],
    buffers: &[Buffer],
    row: usize,
    target: &mut Target,
) -> Option<usize> {
    let ByteView { length, buffer_index, offset, .. } = views[row].into();
    if length <= MAX_INLINE_VIEW_LEN {
        target[0] = length as u8 + 1;
        target[1..13].copy_from_slice(&views[row].to_le_bytes()[4..]);
        return Some(1 + length as usize);
    }
    if let Some(later) = views.get(row + AHEAD).map(|view| ByteView::from(*view))
        && let Some(buffer) = buffers.get(later.buffer_index as usize)
    {
        prefetch(buffer, later.offset as usize);
    }
    write_start(&buffers[buffer_index as usize], offset as usize, length as usize, target)
}

/// Writes the text of this `length` that starts `at` a place in `bytes`.
#[inline(always)]
fn write_start(bytes: &[u8], at: usize, length: usize, target: &mut Target) -> Option<usize> {
    target[1..].copy_from_slice(bytes.get(at..at + SHORT).filter(|_| length <= SHORT)?);
    target[0] = length as u8 + 1;
    Some(1 + length)
}

/// Packs some rows a slice at a time, since a long text that they all share is copied for each.
pub(crate) struct Packing {
    sources: Vec<Source>,
    /// Those that are left.
    rows: Range<usize>,
    slice: PackedRows,
}

impl Packing {
    /// About how many bytes all rows take.
    pub fn total_bytes(&self) -> usize {
        let bytes = |source: &Source| match &source.values {
            Values::Fixed(_, width) => self.rows.end * (1 + width),
            Values::Texts(texts) => texts.offsets().lengths().map(|length| 1 + length).sum(),
            Values::Views(texts) => texts.lengths().map(|length| 1 + length as usize).sum(),
        };
        self.sources.iter().map(bytes).sum()
    }

    pub fn next_slice(&mut self) -> Option<&PackedRows> {
        let (sources, PackedRows { buffer, starts }) = (self.sources.as_slice(), &mut self.slice);
        let (room, mut at) = (sources.len() * size_of::<Target>(), 0);
        let wanted = SLICE_BYTES.min(self.rows.len() * room);
        buffer.resize(buffer.len().max(wanted + room), 0);
        starts.clear();
        starts.push(0);
        let readers: Vec<_> = sources.iter().map(Source::reader).collect();
        let (mut bytes, Range { start: mut row, end }) = (buffer.as_mut_slice(), self.rows.clone());
        while at < wanted && row < end {
            for (column, reader) in readers.iter().enumerate() {
                let target =
                    bytes.get_mut(at..at + size_of::<Target>()).and_then(|own| own.try_into().ok());
                if let Some(length) = target.and_then(|target| reader.write_short(row, target)) {
                    at += length;
                } else {
                    at = sources[column].write_long(row, buffer, at, room);
                    bytes = buffer.as_mut_slice();
                }
            }
            starts.push(at);
            row += 1;
        }
        self.rows.start = row;
        (starts.len() > 1).then_some(&self.slice)
    }
}
