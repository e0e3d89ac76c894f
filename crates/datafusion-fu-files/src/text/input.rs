//! The text of a file, whatever its compression and encoding.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Weak;

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};

use crate::error::Warnings;
use crate::listing::{Listed, kind};
use crate::options::TextOptions;

pub const NOT_UTF8: &str = "the text is not UTF-8; save it as UTF-8, or name its encoding, as in \
    read_csv('...', encoding => 'windows-1252')";

/// What lies between a file's bytes and UTF-8.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(into = "(String, String)", try_from = "(String, String)")]
pub struct Storage {
    compression: FileCompressionType,
    encoding: &'static Encoding,
}

impl Storage {
    pub fn of(file: &Listed, given: Option<&'static Encoding>) -> io::Result<Self> {
        let compression = kind::compression(file)?;
        let head = kind::head(compression.convert_read(file.read_from(0)?)?, 3).map_err(damaged)?;
        let marked = Encoding::for_bom(&head).map(|(encoding, _)| encoding);
        Ok(Self { compression, encoding: marked.or(given).unwrap_or(UTF_8) })
    }

    /// Whether reading can start anywhere.
    pub fn is_plain(self) -> bool {
        !self.compression.is_compressed() && self.encoding == UTF_8
    }

    /// A range of the text.
    pub fn read(self, file: &Listed, range: Range<u64>) -> io::Result<Box<dyn Read + Send>> {
        let length = range.end - range.start;
        if self.is_plain() {
            return Ok(Box::new(file.read_from(range.start)?.take(length)));
        }
        let mut text = self.compression.convert_read(file.read_from(0)?)?;
        if self.encoding != UTF_8 {
            text =
                Box::new(DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).build(text));
        }
        io::copy(&mut text.by_ref().take(range.start), &mut io::sink())?;
        Ok(Box::new(text.take(length)))
    }
}

impl From<Storage> for (String, String) {
    fn from(storage: Storage) -> Self {
        (storage.compression.get_variant().to_string(), storage.encoding.name().to_owned())
    }
}

impl TryFrom<(String, String)> for Storage {
    type Error = &'static str;

    fn try_from((compression, encoding): (String, String)) -> Result<Self, Self::Error> {
        Ok(Self {
            compression: compression.parse().map_err(|_| "unknown compression")?,
            encoding: Encoding::for_label(encoding.as_bytes()).ok_or("unknown encoding")?,
        })
    }
}

/// A file whose types are being inferred.
pub struct Input {
    pub listed: Listed,
    pub storage: Storage,
    pub options: TextOptions,
    /// Gone once the statement is cancelled.
    pub wanted: Weak<()>,
    pub warnings: Warnings,
}

impl Input {
    pub fn read_from(&self, start: u64) -> io::Result<impl Read + use<>> {
        let bytes = self.storage.read(&self.listed, start..u64::MAX)?;
        Ok(Cancellable { bytes, wanted: self.wanted.clone() })
    }

    /// The line of the first byte from `offset` on that is not a line break.
    pub fn line_at(&self, offset: u64) -> usize {
        let before = self.bytes().zip(0..);
        let before = before.take_while(|(byte, at)| *at < offset || matches!(byte, b'\r' | b'\n'));
        let mut last = 0;
        1 + before.filter(|(byte, _)| starts_break(*byte, &mut last)).count()
    }

    /// Where the text goes on after its first `count` lines.
    pub fn after_lines(&self, count: usize) -> u64 {
        let (mut last, mut lines) = (0, 0);
        let is_within = |byte: &u8| {
            let is_within = lines < count || (last, *byte) == (b'\r', b'\n');
            lines += usize::from(starts_break(*byte, &mut last));
            is_within
        };
        self.bytes().take_while(is_within).count() as u64
    }

    /// A failure to read is left to the reader of the rows.
    fn bytes(&self) -> impl Iterator<Item = u8> {
        let bytes = self.read_from(0).map(|bytes| BufReader::new(bytes).bytes());
        bytes.into_iter().flatten().map_while(io::Result::ok)
    }

    pub fn error_at(&self, offset: u64, problem: impl std::fmt::Display) -> io::Error {
        io::Error::other(format!("line {}: {problem}", self.line_at(offset)))
    }

    pub fn warn(&self, message: impl std::fmt::Display) {
        self.warnings.warn(format!("{}: {message}", self.listed.path.display()));
    }
}

fn starts_break(byte: u8, last: &mut u8) -> bool {
    let last = std::mem::replace(last, byte);
    byte == b'\r' || (byte == b'\n' && last != b'\r')
}

struct Cancellable<R> {
    bytes: R,
    wanted: Weak<()>,
}

impl<R: Read> Read for Cancellable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.wanted.strong_count() == 0 {
            return Err(io::Error::other("cancelled"));
        }
        self.bytes.read(buffer).map_err(damaged)
    }
}

fn damaged(error: io::Error) -> io::Error {
    let is_of_store = error.get_ref().is_some_and(|cause| cause.is::<object_store::Error>());
    match is_of_store || error.kind() == io::ErrorKind::StaleNetworkFileHandle {
        true => error,
        false => io::Error::other(format!("the file is truncated or damaged ({error})")),
    }
}
