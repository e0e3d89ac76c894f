//! Parquet's hybrid of repeated and bit-packed runs, which holds dictionary codes and levels.

use bytes::Bytes;
use datafusion::arrow::array::BooleanBufferBuilder;
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::parquet::errors::Result;

use super::{Rows, damaged};

/// From one wanted value in this many, unpacking all of them beats picking.
const DENSE: usize = 5;
const RUNS_AHEAD: usize = 6;
const SHORT_RUN: usize = 16;
/// The bytes that unpacking eight values may touch.
const GROUP_REACH: usize = 40;

#[derive(Debug, Clone, Copy, Default)]
struct Run {
    /// The positions of its values.
    start: usize,
    end: usize,
    /// Where its values lie, and where the next run does.
    at: usize,
    next: usize,
    repeated: Option<u32>,
}

/// Reads at any position, and fastest at ascending ones.
#[derive(Debug)]
pub(super) struct Hybrid {
    bytes: Bytes,
    width: usize,
    run: Run,
}

impl Hybrid {
    pub fn new(bytes: Bytes, width: u8) -> Result<Self> {
        match width {
            ..=32 => Ok(Self { bytes, width: width.into(), run: Run::default() }),
            _ => Err(damaged("a page's codes are wider than 32 bits")),
        }
    }

    fn run_after(&self, last: Run) -> Option<Run> {
        // A zero is padding, which no run follows.
        let (header, length) =
            super::varint(self.bytes.get(last.next..)?).filter(|own| own.0 > 0)?;
        let (start, at, count) = (last.end, last.next + length, header as usize >> 1);
        if header & 1 == 0 {
            let next = at + self.width.div_ceil(8);
            let repeated = Some(word_at(&self.bytes, at) as u32 & mask(8 * (next - at)));
            let run = Run { start, end: start + count, at, next, repeated };
            return (next <= self.bytes.len()).then_some(run);
        }
        // Some writers leave out the padding of the last run.
        let size = (count * self.width).min(self.bytes.len() - at);
        // Each header is found from the last. Runs are mostly of one size, so this read of a later
        // header brings it into the cache in time.
        std::hint::black_box(self.bytes.get(last.next + RUNS_AHEAD * (length + size)).copied());
        let count = (size * 8).checked_div(self.width).unwrap_or(count * 8);
        Some(Run { start, end: start + count, at, next: at + size, repeated: None })
    }

    /// The run that holds `position`.
    fn seek(&mut self, position: usize) -> Result<Run> {
        if position < self.run.start {
            self.run = Run::default();
        }
        while position >= self.run.end {
            self.run = self.run_after(self.run).ok_or_else(|| damaged("a page ends early"))?;
        }
        Ok(self.run)
    }

    /// Appends the values at `rows`.
    pub fn read(&mut self, rows: Rows, out: &mut Vec<u32>) -> Result<()> {
        let span = rows.span();
        let Rows::Listed(offsets, shift) = rows else {
            return self.read_range(span.start, span.end, out);
        };
        if offsets.len() * DENSE >= span.len() {
            let (first, mut all) = (span.start & !7, Vec::with_capacity(span.len() + 8));
            self.read_range(first, span.end, &mut all)?;
            let shift = shift.wrapping_sub(first as u32);
            out.extend(offsets.iter().map(|offset| all[offset.wrapping_add(shift) as usize]));
            return Ok(());
        }
        let mask = mask(self.width);
        out.reserve(offsets.len());
        for position in offsets.iter().map(|offset| offset.wrapping_add(shift) as usize) {
            if !(self.run.start..self.run.end).contains(&position) {
                self.seek(position)?;
            }
            let bit = self.run.at * 8 + (position - self.run.start) * self.width;
            let packed = || (word_at(&self.bytes, bit / 8) >> (bit % 8)) as u32 & mask;
            out.push(self.run.repeated.unwrap_or_else(packed));
        }
        Ok(())
    }

    fn read_range(&mut self, mut position: usize, end: usize, out: &mut Vec<u32>) -> Result<()> {
        out.reserve(end - position);
        while position < end {
            let run = self.seek(position)?;
            let (first, last) = (position - run.start, end.min(run.end) - run.start);
            position += last - first;
            if let Some(value) = run.repeated {
                // A short run writes past its end, and so needs no branch on its length.
                let filled = out.len() + last - first;
                if out.capacity() - out.len() >= SHORT_RUN {
                    out.extend_from_slice(&[value; SHORT_RUN]);
                }
                out.resize(filled, value);
                continue;
            }
            let (bytes, width) = (&self.bytes[run.at..], self.width);
            let one = |index: usize| {
                (word_at(bytes, index * width / 8) >> (index * width % 8)) as u32 & mask(width)
            };
            let aligned = first.next_multiple_of(8).min(last);
            let whole = (last - aligned) & !7;
            out.extend((first..aligned).map(one));
            if whole > 0 {
                let filled = out.len();
                out.resize(filled + whole, 0);
                UNPACK[width](&bytes[aligned / 8 * width..], out[filled..].as_chunks_mut().0);
            }
            out.extend((aligned + whole..last).map(one));
        }
        Ok(())
    }

    /// The first `count` values of width 1, or `None` if all are set.
    pub fn bits(mut self, count: usize) -> Result<Option<BooleanBuffer>> {
        if count == 0 || self.seek(0).map(|run| run.end >= count && run.repeated == Some(1))? {
            return Ok(None);
        }
        let mut bits = BooleanBufferBuilder::new(count);
        while bits.len() < count {
            let run = self.seek(bits.len())?;
            let length = count.min(run.end) - run.start;
            match run.repeated {
                None => bits.append_packed_range(0..length, &self.bytes[run.at..]),
                Some(level @ ..=1) => bits.append_n(length, level == 1),
                Some(_) => return Err(damaged("a flat column has a level above 1")),
            }
        }
        Ok(Some(bits.finish()).filter(|bits| bits.count_set_bits() < count))
    }
}

const fn mask(width: usize) -> u32 {
    ((1_u64 << width) - 1) as u32
}

/// The eight bytes from `at`, with zeros past the end.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    u64::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(|| padded(rest)))
}

#[cold]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

/// With a constant width, every shift and offset is a constant too.
fn unpack<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; 8]]) {
    for (group, values) in groups.iter_mut().enumerate() {
        let (rest, last) = (&bytes[group * WIDTH..], &mut [0; GROUP_REACH]);
        let reach = rest.first_chunk::<GROUP_REACH>().unwrap_or_else(|| {
            *last = padded(rest);
            last
        });
        *values = std::array::from_fn(|index| {
            (word_at(reach, index * WIDTH / 8) >> (index * WIDTH % 8)) as u32 & mask(WIDTH)
        });
    }
}

type Unpack = fn(&[u8], &mut [[u32; 8]]);

macro_rules! for_widths {
    ($($width:literal)*) => { [$(unpack::<$width>),*] };
}
const UNPACK: [Unpack; 33] = for_widths!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
);
