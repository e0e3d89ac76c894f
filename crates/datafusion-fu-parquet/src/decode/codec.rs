//! Decompresses one page at a time, so that pages with no wanted row stay as they are.

use std::cell::{Cell, RefCell};

use bytes::Bytes;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::errors::Result;
use zstd::zstd_safe::{DCtx, get_error_name};

use super::snappy::{self, Stream};
use super::{damaged, varint};

/// Snappy's best is 64 bytes from 3.
const MAX_SNAPPY_RATIO: usize = 22;

thread_local! {
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Codec {
    None,
    Snappy,
    Zstd,
}

impl Codec {
    pub fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::UNCOMPRESSED => Some(Self::None),
            Compression::SNAPPY => Some(Self::Snappy),
            Compression::ZSTD(_) => Some(Self::Zstd),
            _ => None,
        }
    }
}

pub(crate) struct Compressed {
    codec: Codec,
    bytes: Bytes,
    /// Once decompressed, as the page's header states it.
    pub size: usize,
    /// What [`decompress_together`] made of it.
    ready: Cell<Option<Vec<u8>>>,
}

impl Compressed {
    pub(super) fn new(codec: Codec, bytes: Bytes, size: usize) -> Self {
        Self { codec, bytes, size, ready: Cell::new(None) }
    }

    /// The result may be a part of the column chunk.
    pub(super) fn decompress(&self) -> Result<Bytes> {
        let bytes = match self.codec {
            Codec::None => return Ok(self.bytes.clone()),
            // A page of only NULLs may have no bytes at all.
            _ if self.size == 0 => Bytes::new(),
            Codec::Snappy => match self.elements().ok_or_else(wrong_size)? {
                elements if is_one_literal(elements) => self.bytes.slice_ref(&elements[3..]),
                _ => decompress_together(&[self])
                    .map(|()| self.ready.take())?
                    .unwrap_or_default()
                    .into(),
            },
            Codec::Zstd => {
                let mut bytes = Vec::with_capacity(self.size);
                let outcome = ZSTD.with_borrow_mut(|zstd| zstd.decompress(&mut bytes, &self.bytes));
                outcome.map_err(|code| damaged(get_error_name(code)))?;
                bytes.into()
            }
        };
        (bytes.len() == self.size).then_some(bytes).ok_or_else(wrong_size)
    }

    /// Frees what was decompressed ahead.
    pub(super) fn forget(&self) {
        self.ready.take();
    }

    /// What follows the length of a Snappy page, if that is the stated one.
    fn elements(&self) -> Option<&[u8]> {
        let (size, at) = varint(&self.bytes).filter(|_| self.codec == Codec::Snappy)?;
        let is_right =
            size as usize == self.size && self.size <= self.bytes.len() * MAX_SNAPPY_RATIO;
        is_right.then(|| &self.bytes[at..])
    }

    /// Whether [`decompress_together`] has work to do on it.
    pub fn is_pending(&self) -> bool {
        let ready = self.ready.take();
        let is_ready = ready.is_some();
        self.ready.set(ready);
        !is_ready && self.elements().is_some_and(|elements| !is_one_literal(elements))
    }
}

/// Snappy pages decompress faster side by side than one by one. Long ones should come first.
pub(crate) fn decompress_together(pages: &[&Compressed]) -> Result<()> {
    let pending = pages.iter().filter(|page| page.is_pending());
    let mut pending: Vec<_> =
        pending.filter_map(|page| Some((page, page.elements()?, vec![0; page.size]))).collect();
    snappy::decompress(pending.iter_mut().map(|(_, elements, bytes)| Stream::new(elements, bytes)))
        .ok_or_else(|| damaged("a page is not valid Snappy"))?;
    pending.into_iter().for_each(|(page, _, bytes)| page.ready.set(Some(bytes)));
    Ok(())
}

/// Bit-packed codes seldom compress, and are then one literal with a length of two bytes.
fn is_one_literal(elements: &[u8]) -> bool {
    matches!(elements, [0xf4, low, high, rest @ ..]
        if usize::from(u16::from_le_bytes([*low, *high])) + 1 == rest.len())
}

fn wrong_size() -> datafusion::parquet::errors::ParquetError {
    damaged("a page does not have the size that its header states")
}

/// The size once decompressed that the page header at the start of `bytes` states, which the
/// Parquet crate keeps to itself. It is a Thrift i32, after one for a data or dictionary page.
pub(super) fn stated_size(bytes: &[u8]) -> Option<usize> {
    let [0x15, 0 | 4 | 6, 0x15, rest @ ..] = bytes else { return None };
    varint(rest).filter(|(zigzag, _)| zigzag & 1 == 0).map(|(zigzag, _)| zigzag as usize / 2)
}
