//! Names for stored state: a hash of everything that the state depends on.

use std::fmt::{self, Display};

use xxhash_rust::xxh3::Xxh3Default;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key(u128);

impl Key {
    pub fn of(part: impl Display) -> Self {
        Self(0).and(part)
    }

    pub fn and(self, part: impl Display) -> Self {
        self.and_bytes(part.to_string().as_bytes())
    }

    pub fn and_bytes(self, part: &[u8]) -> Self {
        let mut hasher = Xxh3Default::new();
        hasher.update(&self.bytes());
        hasher.update(part);
        Self(hasher.digest128())
    }

    pub fn bytes(self) -> [u8; 16] {
        self.0.to_le_bytes()
    }

    /// The inverse of `to_string`.
    pub fn parse(text: &str) -> Option<Self> {
        u128::from_str_radix(text, 16).ok().map(Self).filter(|key| key.to_string() == text)
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}
