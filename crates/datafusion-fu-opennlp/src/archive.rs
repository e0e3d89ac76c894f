//! The zip file that holds a model's parts.

use std::io::{Cursor, Read};

use zip::ZipArchive;
use zip::result::ZipError;

use crate::error::{Error, Result};

/// The largest model file that is read: 128 MiB. Its classifier may unpack to twice that.
pub const MAX_MODEL_BYTES: usize = 128 << 20;

pub(crate) struct Archive<'a>(ZipArchive<Cursor<&'a [u8]>>);

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        Error::at_most(MAX_MODEL_BYTES, "bytes", bytes.len())?;
        if !bytes.starts_with(b"PK\x03\x04") {
            let found = match bytes {
                [] => "is empty".to_owned(),
                _ => format!("starts with \"{}\"", bytes[..bytes.len().min(16)].escape_ascii()),
            };
            let problem = format!("an OpenNLP model is a zip file, but this {found}");
            return Err(Error::new(problem, "give the .bin file that OpenNLP wrote"));
        }
        ZipArchive::new(Cursor::new(bytes)).map(Self).map_err(Error::damaged)
    }

    /// The entry of that name, if there is one. It may unpack to `limit` bytes.
    pub fn entry(&mut self, name: &str, limit: usize) -> Result<Option<Vec<u8>>> {
        let entry = match self.0.by_name(name) {
            Ok(entry) => entry,
            Err(ZipError::FileNotFound) => return Ok(None),
            Err(error) => return Err(Error::damaged(format_args!("{name}: {error}"))),
        };
        let size = usize::try_from(entry.size()).unwrap_or(usize::MAX);
        Error::at_most(limit, &format!("bytes in {name}"), size)?;
        let mut bytes = Vec::new();
        // The stated size may be false. One byte more shows that, or reaches the checksum.
        match entry.take(size as u64 + 1).read_to_end(&mut bytes) {
            Ok(read) if read == size => Ok(Some(bytes)),
            Ok(_) => Err(Error::damaged(format_args!("{name} is not of its stated size"))),
            Err(error) => Err(Error::damaged(format_args!("{name}: {error}"))),
        }
    }
}
