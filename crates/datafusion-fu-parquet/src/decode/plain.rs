//! Values that are stored one after another, as in a dictionary or a page with none.

use bytes::Bytes;
use datafusion::arrow::array::make_view;
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::datatypes::ArrowNativeType;
use datafusion::parquet::errors::Result;

use super::{Rows, damaged};

/// Decoded values, and for views the buffers that they point into.
#[derive(Debug, Default)]
pub(super) struct Values<T> {
    pub items: Vec<T>,
    pub buffers: Vec<Buffer>,
}

/// A page's values, checked to be all there.
pub(super) trait Plain: Sized + Send + 'static {
    type Native: ArrowNativeType;

    fn new(bytes: Bytes, count: usize, is_text: bool) -> Result<Self>;

    /// Appends the values at `rows`.
    fn read(&self, rows: Rows, out: &mut Values<Self::Native>);

    fn len(&self) -> usize;

    /// Readies it for [`Self::look_up`], and gives the buffers that must start its output.
    fn as_dictionary(&mut self) -> Vec<Buffer>;

    /// Appends the value of each of `codes`, which are below its length.
    fn look_up(&self, codes: &[u32], out: &mut Vec<Self::Native>);
}

fn too_few() -> datafusion::parquet::errors::ParquetError {
    damaged("a page has fewer values than it states")
}

/// Numbers of `N` bytes.
pub(super) struct Fixed<const N: usize>(Bytes);

macro_rules! fixed {
    ($width:literal, $native:ty) => {
        impl Plain for Fixed<$width> {
            type Native = $native;

            fn new(bytes: Bytes, count: usize, _: bool) -> Result<Self> {
                (bytes.len() / $width >= count)
                    .then(|| Self(bytes.slice(..count * $width)))
                    .ok_or_else(too_few)
            }

            fn read(&self, rows: Rows, out: &mut Values<$native>) {
                let (values, _) = self.0.as_chunks::<$width>();
                match rows {
                    Rows::Range(start, end) => out
                        .items
                        .extend(values[start..end].iter().map(|v| <$native>::from_le_bytes(*v))),
                    _ => rows.extend(&mut out.items, |at| <$native>::from_le_bytes(values[at])),
                }
            }

            fn len(&self) -> usize {
                self.0.len() / $width
            }

            fn as_dictionary(&mut self) -> Vec<Buffer> {
                Vec::new()
            }

            fn look_up(&self, codes: &[u32], out: &mut Vec<$native>) {
                let (values, _) = self.0.as_chunks::<$width>();
                out.extend(
                    codes.iter().map(|code| <$native>::from_le_bytes(values[*code as usize])),
                );
            }
        }
    };
}
fixed!(4, i32);
fixed!(8, i64);

/// Byte strings, each after its length.
pub(super) struct Strings {
    buffer: Buffer,
    /// Where each length lies, and where the last value ends.
    starts: Vec<u32>,
    /// Of all values, once it serves as a dictionary.
    views: Vec<u128>,
}

const LENGTH: usize = size_of::<u32>();

impl Strings {
    fn value(&self, index: usize) -> (usize, &[u8]) {
        let start = self.starts[index] as usize + LENGTH;
        (start, &self.buffer[start..self.starts[index + 1] as usize])
    }
}

impl Plain for Strings {
    type Native = u128;

    fn new(bytes: Bytes, count: usize, is_text: bool) -> Result<Self> {
        if bytes.len() / LENGTH < count || u32::try_from(bytes.len()).is_err() {
            return Err(too_few());
        }
        let (mut starts, mut end, mut length_bits) = (vec![0; count + 1], 0, 0);
        for start in &mut starts[1..] {
            let length = bytes.get(end..).and_then(<[u8]>::first_chunk).ok_or_else(too_few)?;
            let length = u32::from_le_bytes(*length);
            length_bits |= length;
            end += LENGTH + length as usize;
            *start = end as u32;
        }
        let all = bytes.get(..end).ok_or_else(too_few)?;
        // Lengths that are ASCII bytes end every character, so one check then covers all values.
        let are_valid =
            !is_text || (length_bits & 0x8080_8080 == 0 && simdutf8::basic::from_utf8(all).is_ok());
        // A part of the column chunk would keep all of it alive, uncounted.
        let buffer = match bytes.try_into_mut() {
            Ok(own) => Buffer::from_vec(Vec::from(own)),
            Err(part) => Buffer::from(&part[..end]),
        };
        let page = Self { buffer, starts, views: Vec::new() };
        let is_valid = |index| simdutf8::basic::from_utf8(page.value(index).1).is_ok();
        match are_valid || (0..count).all(is_valid) {
            true => Ok(page),
            false => Err(damaged("encountered non UTF-8 data in a column of text")),
        }
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn as_dictionary(&mut self) -> Vec<Buffer> {
        if self.views.len() < self.len() {
            let mut all = Values::default();
            self.read(Rows::Range(0, self.len()), &mut all);
            self.views = all.items;
        }
        vec![self.buffer.clone()]
    }

    fn look_up(&self, codes: &[u32], out: &mut Vec<u128>) {
        out.extend(codes.iter().map(|code| self.views[*code as usize]));
    }

    fn read(&self, rows: Rows, out: &mut Values<u128>) {
        let buffer = out.buffers.len() as u32;
        out.buffers.push(self.buffer.clone());
        rows.extend(&mut out.items, |index| {
            let (start, value) = self.value(index);
            match value.first_chunk::<13>() {
                Some([a, b, c, d, ..]) => {
                    let prefix = u128::from(u32::from_le_bytes([*a, *b, *c, *d]));
                    let place = u128::from(buffer) | (start as u128) << 32;
                    value.len() as u128 | prefix << 32 | place << 64
                }
                None => make_view(value, 0, 0),
            }
        });
    }
}
