//! Splits text at whitespace, and then asks the model about each place inside a word.

use std::fmt;

use crate::archive::Archive;
use crate::chars::{Category, category, is_space, is_uppercase, push_utf16};
use crate::dictionary::Dictionary;
use crate::error::Result;
use crate::features::{Family, Feature, Features};
use crate::manifest::Manifest;
use crate::pattern::Pattern;
use crate::splitter::{Splitter, Vote};

/// A trained tokenizer, as OpenNLP's `TokenizerME`.
pub struct Tokenizer {
    splitter: Splitter,
    names: Box<Names>,
    abbreviations: Dictionary,
    /// Words that match are not split.
    alphanumeric: Option<Pattern>,
}

/// The features of a place in a word.
struct Names {
    head: Family,
    tail: Family,
    /// The two characters before the place and the two after it.
    neighbours: [Neighbour; 4],
    pair_before: Family,
    pair_across: Family,
    pair_after: Family,
    html_entity: Feature,
    abbreviation: Feature,
}

struct Neighbour {
    character: Family,
    /// The features of each ASCII character, found in advance.
    ascii: [[Feature; 3]; 128],
    missing: Feature,
    letter: Feature,
    capital: Feature,
    digit: Feature,
}

impl Neighbour {
    fn new(features: &Features, name: &str) -> Self {
        let named = |ending: &str| features.named(&format!("{name}{ending}"));
        let ascii = std::array::from_fn(|code| {
            let c = char::from(code as u8);
            let class = match c {
                'A'..='Z' | 'a'..='z' => named("_alpha"),
                '0'..='9' => named("_num"),
                '.' | '?' | '!' => named("_eos"),
                '`' | '"' | '\'' => named("_quote"),
                '(' | '[' | '{' => named("_lp"),
                ')' | ']' | '}' => named("_rp"),
                _ => None,
            };
            [named(&format!("={c}")), class, named("_caps").filter(|_| c.is_ascii_uppercase())]
        });
        Self {
            character: features.family(&format!("{name}=")),
            ascii,
            missing: named("=bok"),
            letter: named("_alpha"),
            capital: named("_caps"),
            digit: named("_num"),
        }
    }

    #[inline]
    fn add(&self, unit: u16, vote: &mut Vote) {
        if let Some(features) = self.ascii.get(usize::from(unit)) {
            return features.iter().for_each(|&feature| vote.add(feature));
        }
        vote.add_value(self.character, &[unit]);
        match category(unit) {
            Category::Capital | Category::OtherLetter => {
                vote.add(self.letter);
                vote.add_if(is_uppercase(unit), self.capital);
            }
            Category::Digit => vote.add(self.digit),
            Category::Other => {}
        }
    }
}

impl Tokenizer {
    pub(crate) fn read(archive: &mut Archive, manifest: &Manifest) -> Result<Self> {
        manifest.expect_factory("opennlp.tools.tokenize.TokenizerFactory")?;
        let pattern = manifest.get("alphaNumericPattern").unwrap_or("[A-Za-z0-9]+");
        let optimized = manifest.flag("useAlphaNumericOptimization")?;
        let alphanumeric = optimized.then(|| Pattern::new(pattern)).transpose()?;
        let splitter = Splitter::read(archive, "token.model", "T", "F")?;
        let features = splitter.features();
        let names = Box::new(Names {
            head: features.family("p="),
            tail: features.family("s="),
            neighbours: ["p2", "p1", "f1", "f2"].map(|name| Neighbour::new(features, name)),
            pair_before: features.family("p21="),
            pair_across: features.family("p1f1="),
            pair_after: features.family("f12="),
            html_entity: features.named("cc"),
            abbreviation: features.named("pabb"),
        });
        let abbreviations = Dictionary::read(archive, "abbreviations.dictionary", &[])?;
        Ok(Self { splitter, names, abbreviations, alphanumeric })
    }

    /// The tokens of `text`, which hold all of it but its whitespace.
    ///
    /// Unlike OpenNLP, this never splits a character between its two UTF-16 units.
    pub fn tokenize<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let mut tokens = Vec::with_capacity(text.len() / 5);
        let (mut units, mut scratch) = (Vec::new(), Vec::new());
        for word in text.split(is_space).filter(|word| !word.is_empty()) {
            if word.len() == 1
                || self.alphanumeric.as_ref().is_some_and(|whole| whole.matches(word))
            {
                tokens.push(word);
                continue;
            }
            units.clear();
            push_utf16(&mut units, word);
            let (mut start, mut place) = (0, 0);
            for (offset, c) in word.char_indices() {
                if place > 0 && self.splits(&units, place, &mut scratch) {
                    tokens.push(&word[start..offset]);
                    start = offset;
                }
                place += c.len_utf16();
            }
            tokens.push(&word[start..]);
        }
        tokens
    }

    /// Whether a token starts at `word[place]`, which is not the word's first unit.
    fn splits(&self, word: &[u16], place: usize, scratch: &mut Vec<u16>) -> bool {
        let (names, mut vote) = (&*self.names, self.splitter.vote());
        let [second_before, before, after, second_after] = &names.neighbours;
        let (head, tail) = word.split_at(place);
        vote.add_value(names.head, head);
        vote.add_value(names.tail, tail);
        before.add(word[place - 1], &mut vote);
        if let Some(pair) = head.last_chunk::<2>() {
            second_before.add(pair[0], &mut vote);
            vote.add_value(names.pair_before, pair);
        } else {
            vote.add(second_before.missing);
        }
        vote.add_value(names.pair_across, &word[place - 1..=place]);
        after.add(word[place], &mut vote);
        if let Some(pair) = tail.first_chunk::<2>() {
            second_after.add(pair[1], &mut vote);
            vote.add_value(names.pair_after, pair);
        } else {
            vote.add(second_after.missing);
        }
        let entity = word.starts_with(&[b'&'.into()]) && word.ends_with(&[b';'.into()]);
        vote.add_if(entity, names.html_entity);
        vote.add_if(
            tail.len() == 1 && self.abbreviations.contains(word, scratch),
            names.abbreviation,
        );
        vote.splits()
    }

    pub(crate) fn size(&self) -> usize {
        let pattern = self.alphanumeric.as_ref().map_or(0, Pattern::size);
        self.splitter.size() + size_of::<Names>() + self.abbreviations.size() + pattern
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").finish_non_exhaustive()
    }
}
