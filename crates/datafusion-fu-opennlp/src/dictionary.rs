//! Dictionaries of abbreviations, of common words, and of the tags that a word may have.

use hashbrown::HashMap;

use crate::archive::Archive;
use crate::chars::{push_lowercase, trim, utf16};
use crate::error::{Error, Result};
use crate::xml::Element;

/// Each word, with the outcomes that its entry lists as tags.
#[derive(Default)]
pub(crate) struct Dictionary {
    words: HashMap<Box<[u16]>, Box<[u16]>>,
    ignores_case: bool,
}

impl Dictionary {
    /// Empty if there is no such entry. Tags that are not among `outcomes` are left out.
    pub fn read(archive: &mut Archive, entry: &str, outcomes: &[String]) -> Result<Self> {
        let Some(root) = Element::read(archive, entry, 64 << 20)? else {
            return Ok(Self::default());
        };
        if root.name != "dictionary" {
            return Err(Error::damaged(format_args!("{entry} is not a dictionary")));
        }
        let ignores_case =
            root.attribute("case_sensitive").is_some_and(|flag| !flag.eq_ignore_ascii_case("true"));
        let numbers: HashMap<&str, u16> = outcomes.iter().map(String::as_str).zip(0..).collect();
        let mut dictionary = Self { ignores_case, ..Self::default() };
        for entry in root.children_named("entry") {
            // An entry of several tokens never equals a word.
            let [token] = &entry.children[..] else { continue };
            let tags = entry.attribute("tags").unwrap_or_default().split(' ');
            let mut tags: Vec<u16> = tags.filter_map(|tag| numbers.get(tag).copied()).collect();
            tags.sort_unstable();
            tags.dedup();
            let key = dictionary.key(&utf16(trim(&token.text)), &mut Vec::new()).into();
            dictionary.words.insert(key, tags.into());
        }
        Ok(dictionary)
    }

    fn key<'a>(&self, word: &'a [u16], scratch: &'a mut Vec<u16>) -> &'a [u16] {
        if !self.ignores_case {
            return word;
        }
        scratch.clear();
        push_lowercase(scratch, word);
        scratch
    }

    /// A word's tags, in ascending order.
    #[inline]
    pub fn get(&self, word: &[u16], scratch: &mut Vec<u16>) -> Option<&[u16]> {
        if self.words.is_empty() {
            return None;
        }
        self.words.get(self.key(word, scratch)).map(|tags| &**tags)
    }

    #[inline]
    pub fn contains(&self, word: &[u16], scratch: &mut Vec<u16>) -> bool {
        self.get(word, scratch).is_some()
    }

    pub fn size(&self) -> usize {
        let units: usize = self.words.iter().map(|(word, tags)| word.len() + tags.len()).sum();
        self.words.allocation_size() + 2 * units
    }
}
