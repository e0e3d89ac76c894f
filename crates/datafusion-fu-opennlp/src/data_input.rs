//! Reads what Java's `DataOutputStream` wrote.

use crate::error::{Error, Result};

/// Stands for a string of more than 64 KiB, and is followed by the number of its chunks.
const CHUNKED: &[u8] = b"CHUNKED-MODEL-PARAMS:";

pub(crate) struct DataInput<'a>(pub &'a [u8]);

impl<'a> DataInput<'a> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*bytes)
    }

    pub fn int(&mut self) -> Result<u32> {
        self.take().map(u32::from_be_bytes)
    }

    pub fn double(&mut self) -> Result<f64> {
        self.take().map(f64::from_be_bytes)
    }

    /// The length of a list of strings, for which enough bytes must be left.
    pub fn count(&mut self, limit: usize, what: &str) -> Result<usize> {
        let count = self.int()? as usize;
        if count > self.0.len() / 2 {
            return Err(cut_short());
        }
        Error::at_most(limit, what, count).map(|()| count)
    }

    /// Replaces `units` by the next string.
    pub fn units(&mut self, units: &mut Vec<u16>) -> Result<()> {
        units.clear();
        let bytes = self.chunk()?;
        let chunks = bytes.strip_prefix(CHUNKED).and_then(|count| str::from_utf8(count).ok());
        match chunks.and_then(|count| count.parse::<u16>().ok()) {
            Some(chunks) => (0..chunks).try_for_each(|_| decode(self.chunk()?, units)),
            None => decode(bytes, units),
        }
    }

    pub fn string(&mut self) -> Result<String> {
        let mut units = Vec::new();
        self.units(&mut units)?;
        Ok(String::from_utf16_lossy(&units))
    }

    fn chunk(&mut self) -> Result<&'a [u8]> {
        let length = u16::from_be_bytes(self.take()?);
        self.0.split_off(..usize::from(length)).ok_or_else(cut_short)
    }
}

fn cut_short() -> Error {
    Error::damaged("its classifier ends too soon")
}

/// Modified UTF-8 encodes each UTF-16 unit by itself, so a feature may hold half of a pair.
fn decode(mut bytes: &[u8], units: &mut Vec<u16>) -> Result<()> {
    let low = |byte: &u8| u16::from(byte & 0x3f);
    loop {
        let (unit, rest) = match bytes {
            [] => return Ok(()),
            [a @ ..0x80, rest @ ..] => (u16::from(*a), rest),
            [a @ 0xc0..0xe0, b @ 0x80..0xc0, rest @ ..] => (low(a) << 6 | low(b), rest),
            [a @ 0xe0..0xf0, b @ 0x80..0xc0, c @ 0x80..0xc0, rest @ ..] => {
                (u16::from(a & 0x0f) << 12 | low(b) << 6 | low(c), rest)
            }
            _ => return Err(Error::damaged("its classifier has a string that is not UTF-8")),
        };
        units.push(unit);
        bytes = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::DataInput;

    #[test]
    fn joins_chunks_of_modified_utf8() {
        let bytes = b"\0\x16CHUNKED-MODEL-PARAMS:2\0\x03a\xc0\x80\0\x06\xed\xa0\xbd\xed\xb8\x80";
        assert_eq!(DataInput(bytes).string().unwrap(), "a\0😀");
    }
}
