//! A sentence's tokens, and the features that a template makes of them.

use super::shape::shape;
use super::template::{Template, Value};
use crate::chars::{push_lowercase, push_utf16};
use crate::features::{Feature, Features};

const COMMA: u16 = b',' as u16;

/// Where a token's units start and end. Its lowercase form follows them.
struct Word {
    start: usize,
    end: usize,
    lowercase_end: usize,
    shape: &'static str,
}

pub(super) struct Words {
    units: Vec<u16>,
    words: Vec<Word>,
}

impl Words {
    pub fn new(tokens: &[&str]) -> Self {
        let mut units =
            Vec::with_capacity(2 * tokens.iter().map(|token| token.len()).sum::<usize>());
        let mut own = Vec::new();
        let word = |token: &&str| {
            own.clear();
            push_utf16(&mut own, token);
            let start = units.len();
            units.extend_from_slice(&own);
            push_lowercase(&mut units, &own);
            Word {
                start,
                end: start + own.len(),
                lowercase_end: units.len(),
                shape: shape(token, &own),
            }
        };
        let words = tokens.iter().map(word).collect();
        Self { units, words }
    }

    pub fn word(&self, at: usize) -> &[u16] {
        &self.units[self.words[at].start..self.words[at].end]
    }

    fn lowercase(&self, at: usize) -> &[u16] {
        &self.units[self.words[at].end..self.words[at].lowercase_end]
    }

    pub fn applies(&self, template: &Template, position: usize) -> bool {
        let inside = |by| position.checked_add_signed(by).is_some_and(|at| at < self.words.len());
        inside(*template.needs.start()) && inside(*template.needs.end())
    }

    /// Emits the features of a template that applies at `position`, other than those of tags.
    #[inline]
    pub fn features(
        &self,
        template: &Template,
        position: usize,
        features: &Features,
        scratch: &mut Vec<u16>,
        mut emit: impl FnMut(Feature),
    ) {
        let at = position.wrapping_add_signed(template.offset);
        let find = |value: &[u16]| features.find(template.family, value);
        scratch.clear();
        let feature = match &template.value {
            Value::Always(feature) => *feature,
            Value::IfFirst(feature) => feature.filter(|_| at == 0),
            Value::IfLast(feature) => feature.filter(|_| at + 1 == self.words.len()),
            Value::IfHas(range, feature) => feature.filter(|_| {
                self.word(at)
                    .iter()
                    .any(|&unit| u8::try_from(unit).is_ok_and(|c| range.contains(&c)))
            }),
            Value::WordOrEdge if at < self.words.len() => find(self.word(at)),
            Value::WordOrEdge if template.offset < 0 => find(&b"*SB*".map(u16::from)),
            Value::WordOrEdge => find(&b"*SE*".map(u16::from)),
            Value::Lowercase => find(self.lowercase(at)),
            Value::LowercaseAndShape => {
                scratch.extend(self.lowercase(at));
                scratch.push(COMMA);
                push_utf16(scratch, self.words[at].shape);
                find(scratch)
            }
            Value::Words(span) | Value::Shapes(span) => {
                for at in span.clone().map(|by| at.wrapping_add_signed(by)) {
                    scratch.push(COMMA);
                    match template.value {
                        Value::Words(_) => scratch.extend(self.word(at)),
                        _ => push_utf16(scratch, self.words[at].shape),
                    }
                }
                find(&scratch[1..])
            }
            &Value::Affix { suffix, length, clamp } => match self.word(at) {
                word if word.len() < length => clamp.then(|| find(word)).flatten(),
                word if suffix => find(&word[word.len() - length..]),
                word => find(&word[..length]),
            },
            Value::Ngrams(lengths) => {
                let ngrams = lengths.clone().flat_map(|length| self.word(at).windows(length));
                // Lowered once cut, since half of a surrogate pair has no case.
                let lowered = |ngram| {
                    scratch.clear();
                    push_lowercase(scratch, ngram);
                    find(scratch)
                };
                let mut found: Vec<u32> = ngrams.filter_map(lowered).collect();
                found.sort_unstable();
                found.dedup();
                return found.into_iter().map(Some).for_each(emit);
            }
            Value::Tags { .. } => None,
        };
        emit(feature);
    }
}
