//! Asks the model about the last mark of each word that has one.

mod context;
mod marks;

use std::fmt;

use self::context::Context;
use self::marks::Marks;
use crate::archive::Archive;
use crate::chars::{is_space, is_uppercase, push_utf16};
use crate::dictionary::Dictionary;
use crate::error::Result;
use crate::features::{Family, Feature};
use crate::manifest::Manifest;
use crate::splitter::Splitter;

/// A trained sentence detector, as OpenNLP's `SentenceDetectorME`.
pub struct SentenceDetector {
    splitter: Splitter,
    names: Box<Names>,
    abbreviations: Dictionary,
    marks: Marks,
    /// Whether a sentence takes the rest of its mark's word, such as a closing quote.
    ends_with_word: bool,
}

/// The features of a mark.
struct Names {
    space_before: Feature,
    space_after: Feature,
    mark: Family,
    /// The features of the short lengths of a prefix, found in advance.
    lengths: [Feature; 32],
    /// Of the prefix, the previous word, the suffix and the next word.
    pieces: [Piece; 4],
}

struct Piece {
    text: Family,
    capital: Feature,
    abbreviation: Feature,
}

impl SentenceDetector {
    pub(crate) fn read(archive: &mut Archive, manifest: &Manifest) -> Result<Self> {
        manifest.expect_factory("opennlp.tools.sentdetect.SentenceDetectorFactory")?;
        let ends_with_word = manifest.flag("useTokenEnd")?;
        // Training writes a language's own marks here. OpenNLP reads a model without its language.
        let marks = manifest.get("eosCharacters").filter(|marks| !marks.is_empty());
        let marks = Marks::new(marks.unwrap_or(".!?"))?;
        let splitter = Splitter::read(archive, "sent.model", "s", "n")?;
        let features = splitter.features();
        let names = Box::new(Names {
            space_before: features.named("sp"),
            space_after: features.named("sn"),
            mark: features.family("eos="),
            lengths: std::array::from_fn(|length| features.named(&length.to_string())),
            pieces: ["x", "v", "s", "n"].map(|name| Piece {
                text: features.family(&format!("{name}=")),
                capital: features.named(&format!("{name}cap")),
                abbreviation: features.named(&format!("{name}abbrev")),
            }),
        });
        let abbreviations = Dictionary::read(archive, "abbreviations.dictionary", &[])?;
        Ok(Self { splitter, names, abbreviations, marks, ends_with_word })
    }

    /// The sentences of `text`, which hold all of it but the whitespace around them.
    pub fn sentences<'t>(&self, text: &'t str) -> Vec<&'t str> {
        let mut sentences = Vec::new();
        let mut keep = |sentence: &'t str| {
            sentences.extend(Some(sentence.trim_matches(is_space)).filter(|kept| !kept.is_empty()));
        };
        let (mut units, mut scratch) = (Vec::with_capacity(32), Vec::new());
        let (mut start, mut from, mut after_last_end) = (0, 0, 0);
        while let Some((at, mark)) = self.marks.next(text, from) {
            from = at + mark.len_utf8();
            let after = &text[from..];
            let stop = after.char_indices().find(|&(_, c)| is_space(c) || self.marks.has(c));
            if stop.is_some_and(|(_, c)| !is_space(c))
                || !self.ends(&text[..at], mark, after, &mut units, &mut scratch)
            {
                continue;
            }
            // A mark alone is no sentence.
            let alone = at == after_last_end;
            after_last_end = from;
            if !alone {
                let rest_of_word = stop.map_or(after.len(), |(offset, _)| offset);
                let rest = if self.ends_with_word { &after[rest_of_word..] } else { after };
                from = text.len() - rest.trim_start_matches(is_space).len();
                keep(&text[start..from]);
                start = from;
            }
        }
        keep(&text[start..]);
        sentences
    }

    fn ends(
        &self,
        before: &str,
        mark: char,
        after: &str,
        units: &mut Vec<u16>,
        scratch: &mut Vec<u16>,
    ) -> bool {
        let (names, mut vote) = (&*self.names, self.splitter.vote());
        vote.add_if(before.ends_with(is_space), names.space_before);
        vote.add_if(after.starts_with(is_space), names.space_after);
        match mark {
            '\n' => vote.add_value(names.mark, &b"<LF>".map(u16::from)),
            '\r' => vote.add_value(names.mark, &b"<CR>".map(u16::from)),
            _ => vote.add_value(names.mark, &[mark as u16]),
        }
        let Context { previous, prefix, suffix, half, next } =
            Context::new(before, mark, after, &self.marks);
        let pieces = [(prefix, None), (previous, None), (suffix, half), (next, None)];
        for (index, (piece, (text, half))) in names.pieces.iter().zip(pieces).enumerate() {
            units.clear();
            push_utf16(units, text);
            units.extend(half);
            vote.add_value(piece.text, units);
            let Some(&first) = units.first() else { continue };
            if index == 0 {
                vote.add(self.length_feature(units.len()));
                // A dictionary spells an abbreviation with its mark.
                units.push(mark as u16);
            }
            vote.add_if(is_uppercase(first), piece.capital);
            vote.add_if(self.abbreviations.contains(units, scratch), piece.abbreviation);
        }
        vote.splits()
    }

    fn length_feature(&self, length: usize) -> Feature {
        let known = self.names.lengths.get(length).copied();
        known.unwrap_or_else(|| self.splitter.features().named(&length.to_string()))
    }

    pub(crate) fn size(&self) -> usize {
        self.splitter.size() + size_of::<Names>() + self.abbreviations.size() + self.marks.size()
    }
}

impl fmt::Debug for SentenceDetector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SentenceDetector").finish_non_exhaustive()
    }
}
