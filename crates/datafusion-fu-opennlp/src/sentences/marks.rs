//! The characters that may end a sentence.

use crate::error::{Error, Result, quoted};

const MAX_MARKS: usize = 256;

pub(super) struct Marks(Vec<char>);

impl Marks {
    pub fn new(marks: &str) -> Result<Self> {
        Error::at_most(MAX_MARKS, "eosCharacters", marks.chars().count())?;
        if marks.chars().any(|mark| mark.len_utf16() > 1) {
            let problem = format!("eosCharacters must be below U+10000, not {}", quoted(marks));
            return Err(Error::new(problem, "train the model without the others"));
        }
        Ok(Self(marks.chars().collect()))
    }

    #[inline]
    pub fn has(&self, c: char) -> bool {
        self.0.contains(&c)
    }

    /// The first mark of `text` that starts at `from` or later, and where it starts.
    pub fn next(&self, text: &str, from: usize) -> Option<(usize, char)> {
        let rest = &text[from..];
        let (offset, mark) = match self.0[..] {
            [a, b, c] if a.is_ascii() && b.is_ascii() && c.is_ascii() => {
                let offset = memchr::memchr3(a as u8, b as u8, c as u8, rest.as_bytes())?;
                (offset, char::from(rest.as_bytes()[offset]))
            }
            _ => rest.char_indices().find(|&(_, c)| self.has(c))?,
        };
        Some((from + offset, mark))
    }

    pub fn size(&self) -> usize {
        self.0.capacity() * size_of::<char>()
    }
}
