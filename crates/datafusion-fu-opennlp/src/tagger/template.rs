//! A tagger's feature set, as a flat list of the features to make for each token.

use std::ops::RangeInclusive;

use crate::features::{Family, Feature, Features};

/// Positions relative to a token.
pub(super) type Span = RangeInclusive<isize>;

#[derive(Clone)]
pub(super) struct Template {
    pub family: Family,
    /// The token that it describes, relative to the one being tagged.
    pub offset: isize,
    /// It applies only if the sentence has tokens at all these positions.
    pub needs: Span,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Always(Feature),
    IfFirst(Feature),
    IfLast(Feature),
    /// If the word has an ASCII character in this range.
    IfHas(RangeInclusive<u8>, Feature),
    /// The word, or a marker one place beyond either end of the sentence.
    WordOrEdge,
    Lowercase,
    LowercaseAndShape,
    /// Joined by commas.
    Words(Span),
    Shapes(Span),
    /// The first or last units of the word, or all of a shorter word if `clamp` is set.
    Affix {
        suffix: bool,
        length: usize,
        clamp: bool,
    },
    /// Each distinct run of units in the lowercase word that has one of these lengths.
    Ngrams(RangeInclusive<usize>),
    /// The last `count` tags. OpenNLP caches features by position, so if they are `cached`, every
    /// path of the beam sees the tags of the best.
    Tags {
        count: usize,
        cached: bool,
    },
}

impl Template {
    /// Whether it is about spelling, which old models ignore for the words of their dictionary.
    pub fn is_spelling(&self) -> bool {
        matches!(self.value, Value::Affix { .. } | Value::IfHas(..))
    }
}

/// The fixed feature set of models from before OpenNLP 1.8.
pub(super) fn before_1_8(features: &Features) -> Vec<Template> {
    let at = |name, offset, needs, value| Template {
        family: features.family(name),
        offset,
        needs,
        value,
    };
    let here = |name, value| at(name, 0, 0..=0, value);
    let mut templates =
        vec![here("", Value::Always(features.named("default"))), here("w=", Value::Words(0..=0))];
    for (name, suffix) in [("suf=", true), ("pre=", false)] {
        templates
            .extend((1..=4).map(|length| here(name, Value::Affix { suffix, length, clamp: true })));
    }
    for (name, range) in [("h", b'-'..=b'-'), ("c", b'A'..=b'Z'), ("d", b'0'..=b'9')] {
        templates.push(here("", Value::IfHas(range, features.named(name))));
    }
    templates.extend([
        at("p=", -1, 0..=0, Value::WordOrEdge),
        at("t=", 0, -1..=0, Value::Tags { count: 1, cached: false }),
        at("pp=", -2, -1..=0, Value::WordOrEdge),
        at("t2=", 0, -2..=0, Value::Tags { count: 2, cached: false }),
        at("n=", 1, 0..=0, Value::WordOrEdge),
        at("nn=", 2, 0..=1, Value::WordOrEdge),
    ]);
    templates
}
