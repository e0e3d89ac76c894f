//! Rows of flat columns as short strings of bytes, which are equal only if the rows are the same.
//!
//! Arrow's row format also sorts, for which it pads text and takes twice as long.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, ByteView, Int64Array,
    MAX_INLINE_VIEW_LEN, make_array,
};
use datafusion::arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;

/// A value starts with a byte: this for NULL, and otherwise 1, or its length plus 1.
const NULL: u8 = 0;
/// Or this, and then its length in four bytes.
const LONG: u8 = u8::MAX;
/// A slice has at most this many bytes, or one row.
const SLICE_BYTES: usize = 256 << 10;
/// Each trimmed column makes packing slower, and finding the end of a row too.
const MAX_TRIMMED: usize = 4;

#[derive(Debug, Clone, Copy)]
enum Width {
    Fixed(usize),
    /// An integer of 8 bytes, without the zeros that end it.
    Trimmed,
    Varying,
}

#[derive(Debug)]
pub(crate) struct RowFormat(Vec<(DataType, Width)>);

#[derive(Debug)]
pub(crate) struct PackedRows {
    pub bytes: Vec<u8>,
    /// Where each row starts, and where the last one ends.
    starts: Vec<usize>,
}

impl PackedRows {
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.starts.windows(2).map(|row| &self.bytes[row[0]..row[1]])
    }
}

/// Finds the end of some columns of a row, by reading only those whose length varies.
#[derive(Debug)]
pub(crate) struct Extent {
    /// The fixed bytes before each such column, and after the last.
    gaps: Vec<usize>,
    tail: usize,
}

impl Extent {
    /// How many bytes they take at the start of `bytes`.
    #[inline(always)]
    pub fn length(&self, bytes: &[u8]) -> usize {
        let mut end = 0;
        for gap in &self.gaps {
            end = value_at(bytes, end + gap, Width::Varying).end;
        }
        end + self.tail
    }
}

impl RowFormat {
    /// `None` if a type is nested or encoded.
    pub fn new(types: impl IntoIterator<Item = DataType>) -> Option<Self> {
        let column = |own: DataType| {
            let width = match &own {
                DataType::Boolean => Width::Fixed(1),
                DataType::FixedSizeBinary(_) => return None,
                bytes if bytes.is_string() || bytes.is_binary() => Width::Varying,
                other => Width::Fixed(other.primitive_width()?),
            };
            Some((own, width))
        };
        types.into_iter().map(column).collect::<Option<_>>().map(Self)
    }

    /// For rows that are held in bulk, since few counts or amounts need 8 bytes. It leaves the
    /// first columns, which are `keys` and are read most.
    pub fn trimming(mut self, keys: usize) -> Self {
        let longs = self.0[keys..].iter_mut().filter(|(own, _)| matches!(own, DataType::Int64));
        longs.take(MAX_TRIMMED).for_each(|(_, width)| *width = Width::Trimmed);
        self
    }

    /// Of the first `columns` of a row.
    pub fn extent(&self, columns: usize) -> Extent {
        let (mut gaps, mut tail) = (Vec::new(), 0);
        for (_, width) in &self.0[..columns] {
            match width {
                Width::Fixed(width) => tail += 1 + width,
                _ => gaps.push(std::mem::take(&mut tail)),
            }
        }
        Extent { gaps, tail }
    }

    pub fn width(&self) -> usize {
        self.0.len()
    }

    pub fn pack(&self, columns: &[ArrayRef]) -> Result<Packing<'_>> {
        let stored = |(column, (own, width)): (&ArrayRef, &(DataType, Width))| match width {
            _ if matches!(own, DataType::Utf8 | DataType::Binary) => {
                cast(column, &DataType::Binary)
            }
            Width::Varying if own.is_string() => {
                cast(&cast(column, &DataType::Utf8View)?, &DataType::BinaryView)
            }
            Width::Varying => cast(column, &DataType::BinaryView),
            _ if *own == DataType::Boolean => cast(column, &DataType::UInt8),
            _ => Ok(Arc::clone(column)),
        };
        let columns: Vec<_> = columns.iter().zip(&self.0).map(stored).collect::<Result<_, _>>()?;
        let fixed =
            |(_, width): &(_, Width)| if let Width::Fixed(width) = width { 1 + width } else { 1 };
        let mut starts = vec![self.0.iter().map(fixed).sum(); columns[0].len() + 1];
        for (column, (_, width)) in columns.iter().zip(&self.0) {
            let nulls = column.nulls();
            match (width, column.as_binary_opt::<i32>()) {
                (Width::Fixed(_), _) => {}
                (Width::Trimmed, _) => {
                    let words = column.as_primitive::<Int64Type>().values();
                    add_lengths(&mut starts, words.iter().map(|word| trimmed_length(*word)), nulls);
                }
                (_, Some(texts)) => add_lengths(&mut starts, texts.offsets().lengths(), nulls),
                (_, None) => {
                    let lengths = column.as_binary_view().lengths().map(|length| length as usize);
                    add_lengths(&mut starts, lengths, nulls);
                }
            }
        }
        starts.iter_mut().fold(0, |total, start| total + std::mem::replace(start, total));
        Ok(Packing { format: self, columns, starts, next: 0 })
    }

    /// Each of `rows` starts with a packed row.
    pub fn unpack(&self, mut rows: Vec<&[u8]>) -> Result<Vec<ArrayRef>> {
        let column = |(data_type, width): &(DataType, Width)| {
            let count = rows.len();
            let nulls = NullBuffer::from_iter(rows.iter().map(|row| row[0] != NULL));
            let values = rows.iter_mut().map(|row| {
                let (place, whole) = (value_at(row, 0, *width), *row);
                *row = &whole[place.end..];
                &whole[place]
            });
            let stored: ArrayRef = match width {
                Width::Varying => {
                    let mut texts = BinaryViewBuilder::with_capacity(count);
                    values
                        .zip(&nulls)
                        .for_each(|(text, is)| texts.append_option(is.then_some(text)));
                    Arc::new(texts.finish())
                }
                Width::Trimmed => {
                    let word = |bytes: &[u8]| {
                        bytes.iter().rfold(0, |word, byte| word << 8 | i64::from(*byte))
                    };
                    let words = values.map(word).collect();
                    Arc::new(Int64Array::new(words, Some(nulls).filter(|own| own.null_count() > 0)))
                }
                Width::Fixed(width) => {
                    let mut buffer = MutableBuffer::new(count * width);
                    values.for_each(|value| buffer.extend_from_slice(value));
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

/// Packs some rows a slice at a time, since a long text that they all share is copied for each.
pub(crate) struct Packing<'a> {
    format: &'a RowFormat,
    columns: Vec<ArrayRef>,
    /// As if all rows were one slice.
    starts: Vec<usize>,
    next: usize,
}

impl Packing<'_> {
    pub fn total_bytes(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }
}

impl Iterator for Packing<'_> {
    type Item = PackedRows;

    fn next(&mut self) -> Option<PackedRows> {
        let (first, rest) = (self.next, &self.starts[self.next..]);
        let fitting = rest.partition_point(|start| start - rest[0] <= SLICE_BYTES) - 1;
        let starts: Vec<_> =
            rest.get(..=fitting.max(1))?.iter().map(|start| start - rest[0]).collect();
        let mut places = starts[..starts.len() - 1].to_vec();
        let mut bytes = vec![0; starts[places.len()] + size_of::<u128>()];
        for (column, (_, width)) in self.columns.iter().zip(&self.format.0) {
            let write = match width {
                Width::Varying => write_varying,
                Width::Trimmed => write_trimmed,
                Width::Fixed(1) => write_fixed::<1>,
                Width::Fixed(2) => write_fixed::<2>,
                Width::Fixed(4) => write_fixed::<4>,
                Width::Fixed(8) => write_fixed::<8>,
                Width::Fixed(16) => write_fixed::<16>,
                Width::Fixed(_) => write_fixed::<32>,
            };
            write(&column.slice(first, places.len()), &mut bytes, &mut places);
        }
        bytes.truncate(starts[places.len()]);
        self.next += places.len();
        Some(PackedRows { bytes, starts })
    }
}

/// Where the bytes lie of the value that starts `at`.
#[inline(always)]
fn value_at(bytes: &[u8], at: usize, width: Width) -> std::ops::Range<usize> {
    let (start, length) = match width {
        Width::Fixed(width) => (at + 1, width),
        Width::Varying if bytes[at] == LONG => {
            let length = std::array::from_fn(|index| bytes[at + 1 + index]);
            (at + 5, u32::from_le_bytes(length) as usize)
        }
        Width::Varying | Width::Trimmed => (at + 1, usize::from(bytes[at].saturating_sub(1))),
    };
    start..start + length
}

/// A NULL is left as zeros.
fn write_fixed<const N: usize>(column: &dyn Array, bytes: &mut [u8], places: &mut [usize]) {
    let data = column.to_data();
    let (values, _) = data.buffers()[0][data.offset() * N..].as_chunks::<N>();
    for (place, value) in places.iter_mut().zip(values) {
        let target = &mut bytes[*place..][..1 + N];
        target[0] = 1;
        target[1..].copy_from_slice(value);
        *place += 1 + N;
    }
    if let Some(nulls) = data.nulls().filter(|nulls| nulls.null_count() > 0) {
        (!nulls.inner())
            .set_indices()
            .for_each(|row| bytes[places[row] - 1 - N..][..1 + N].fill(NULL));
    }
}

/// Adds to each of `sizes` what a value of the length beside it takes past its first byte.
fn add_lengths(
    sizes: &mut [usize],
    lengths: impl Iterator<Item = usize>,
    nulls: Option<&NullBuffer>,
) {
    for (row, (size, length)) in sizes.iter_mut().zip(lengths).enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            *size += length + 4 * usize::from(length + 1 >= LONG.into());
        }
    }
}

/// Zero keeps one byte, which spares a branch.
#[inline(always)]
fn trimmed_length(word: i64) -> usize {
    (word.cast_unsigned() | 1).ilog2() as usize / 8 + 1
}

/// `bytes` has zeros where nothing is written yet, and room for a word past its last row.
fn write_trimmed(column: &dyn Array, bytes: &mut [u8], places: &mut [usize]) {
    let words = column.as_primitive::<Int64Type>();
    for (row, (place, word)) in places.iter_mut().zip(words.values()).enumerate() {
        if words.is_valid(row) {
            let (target, length) = (&mut bytes[*place..][..9], trimmed_length(*word));
            // The zeros that end the word leave the next row as it is.
            let both = word | i64::from_le_bytes(std::array::from_fn(|at| target[1 + at]));
            target[0] = length as u8 + 1;
            target[1..].copy_from_slice(&both.to_le_bytes());
            *place += length;
        }
        *place += 1;
    }
}

fn write_varying(column: &dyn Array, bytes: &mut [u8], places: &mut [usize]) {
    match column.as_binary_opt::<i32>() {
        Some(texts) => write_texts(texts.iter(), bytes, places),
        None if column.null_count() > 0 => {
            write_texts(column.as_binary_view().iter(), bytes, places)
        }
        None => write_views(column.as_binary_view(), bytes, places),
    }
}

/// For each length of an inline text, the bits that it takes after a row's byte for its length.
static INLINE_BITS: [u128; MAX_INLINE_VIEW_LEN as usize + 1] = {
    let (mut table, mut length) = ([0; _], 0);
    while length < table.len() {
        table[length] = ((1 << (8 * length)) - 1) << 8;
        length += 1;
    }
    table
};

/// `bytes` has zeros where nothing is written yet, and room for a view past its last row.
fn write_views(texts: &BinaryViewArray, bytes: &mut [u8], places: &mut [usize]) {
    let buffers: Vec<_> = texts.data_buffers().iter().map(Buffer::as_slice).collect();
    for (place, view) in places.iter_mut().zip(texts.views().iter().copied()) {
        let length = view as u32 as usize;
        if let Some(bits) = INLINE_BITS.get(length) {
            let target = &mut bytes[*place..][..size_of::<u128>()];
            // The zeros that follow the text leave the next row as it is.
            let old = u128::from_le_bytes(std::array::from_fn(|at| target[at]));
            target.copy_from_slice(&(old | view >> 24 & bits | (length as u128 + 1)).to_le_bytes());
            *place += 1 + length;
        } else {
            let ByteView { buffer_index, offset, .. } = view.into();
            write_text(&buffers[buffer_index as usize][offset as usize..][..length], bytes, place);
        }
    }
}

fn write_texts<'a>(
    texts: impl Iterator<Item = Option<&'a [u8]>>,
    bytes: &mut [u8],
    places: &mut [usize],
) {
    for (place, value) in places.iter_mut().zip(texts) {
        match value {
            Some(text) => write_text(text, bytes, place),
            None => *place += 1,
        }
    }
}

#[inline(always)]
fn write_text(text: &[u8], bytes: &mut [u8], place: &mut usize) {
    let (mut at, length) = (*place + 1, u8::try_from(text.len() + 1).unwrap_or(LONG));
    bytes[*place] = length;
    if length == LONG {
        bytes[at..at + 4].copy_from_slice(&(text.len() as u32).to_le_bytes());
        at += 4;
    }
    copy(text, &mut bytes[at..][..text.len()]);
    *place = at + text.len();
}

/// Two moves that overlap cover a short text, with no call.
#[inline(always)]
fn copy(from: &[u8], to: &mut [u8]) {
    fn ends<const N: usize>(from: &[u8], to: &mut [u8]) {
        let last = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[last..last + N].copy_from_slice(&from[last..]);
    }
    match from.len() {
        16..=32 => ends::<16>(from, to),
        8..16 => ends::<8>(from, to),
        4..8 => ends::<4>(from, to),
        _ => to.copy_from_slice(from),
    }
}
