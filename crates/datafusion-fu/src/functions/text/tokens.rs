//! Cuts text into tokens or sentences.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayBuilder, ArrayRef, StringViewBuilder};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use unicode_segmentation::UnicodeSegmentation;

#[cfg(feature = "opennlp")]
use super::models;
use crate::common::kernels::{list_type, lists_with, texts};
use crate::planner::registry::Registry;
use crate::udf::{Call, Constant, Doc, FunctionSpec, Row, Scalar};

static SIMPLE: Scalar = Scalar::new(
    FunctionSpec {
        name: "tokenize_simple",
        usage: "tokenize_simple(text)",
        parameters: &[Row("s")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "tokenize_simple(s)",
            description: "Cuts text into runs of letters, of digits, or of one repeated symbol. \
                White space is dropped and case is kept. An accent stays with its letter.",
            example: "SELECT tokenize_simple('Wait... 2nd try?!') AS tokens",
            result: "tokens\n[Wait, ..., 2, nd, try, ?, !]",
        }),
    },
    returns,
    |_, text| simple_tokens(&text[0]),
);

pub(super) static WORDS: Scalar = Scalar::new(
    FunctionSpec {
        name: "tokenize",
        usage: "tokenize(text)",
        parameters: &[Row("s"), Constant("model")],
        counts: 1..=2,
        doc: Some(Doc {
            syntax: "tokenize(s [, model])",
            description: "Cuts text at Unicode's word boundaries, into words, numbers and \
                punctuation. White space is dropped. With `model`, the path or URL of an \
                [OpenNLP model](text.md), it cuts as that model does.",
            example: "SELECT tokenize('It isn''t 3.5 km!') AS tokens",
            result: "tokens\n[It, isn't, 3.5, km, !]",
        }),
    },
    returns,
    |call, arguments| match arguments {
        [text] => pieces(text, |text, out| out.extend(visible(text.split_word_bounds()))),
        _ => models::tokens(call, &arguments[0]),
    },
)
.pinning(models::pinned);

pub(super) static SENTENCES: Scalar = Scalar::new(
    FunctionSpec {
        name: "sentences",
        usage: "sentences(text)",
        parameters: &[Row("s"), Constant("model")],
        counts: 1..=2,
        doc: Some(Doc {
            syntax: "sentences(s [, model])",
            description: "Cuts text at Unicode's sentence boundaries, and trims each sentence. By \
                those, `Mr. Smith` is cut, and so is each line. With `model`, the path or URL of an \
                [OpenNLP model](text.md), it cuts as that model does.",
            example: "SELECT sentences('It costs 3.5 euros. Too much?') AS sentences",
            result: "sentences\n[It costs 3.5 euros., Too much?]",
        }),
    },
    returns,
    |call, arguments| match arguments {
        [text] => pieces(text, |text, out| out.extend(visible(text.split_sentence_bounds()))),
        _ => models::sentences(call, &arguments[0]),
    },
)
.pinning(models::pinned);

#[cfg(not(feature = "opennlp"))]
mod models {
    use super::{ArrayRef, Call, Result};
    pub use tokens as sentences;

    pub fn tokens(call: &Call, _: &ArrayRef) -> Result<ArrayRef> {
        let way_out = "build datafusion-fu with its feature opennlp";
        Err(call.misuse(1, "be left out of this build's calls", "one", way_out))
    }

    pub fn pinned(_: &Call) -> Result<Option<(usize, String)>> {
        Ok(None)
    }
}

pub(super) fn add_to(registry: &mut Registry) {
    [&SIMPLE, &WORDS, &SENTENCES].into_iter().for_each(|function| registry.add(function));
}

fn returns(call: &Call) -> Result<DataType> {
    call.expect_text(0)?;
    Ok(list_type(DataType::Utf8View))
}

fn visible<'a>(pieces: impl Iterator<Item = &'a str>) -> impl Iterator<Item = Option<&'a str>> {
    pieces.map(str::trim).filter(|piece| !piece.is_empty()).map(Some)
}

pub(super) fn pieces(
    text: &ArrayRef,
    cut: impl Fn(&str, &mut StringViewBuilder),
) -> Result<ArrayRef> {
    let (text, mut pieces) = (texts(text)?, StringViewBuilder::new());
    let count = |text: Option<&str>| {
        let before = pieces.len();
        text.into_iter().for_each(|text| cut(text, &mut pieces));
        pieces.len() - before
    };
    let lengths = text.iter().map(count).collect_vec();
    lists_with(lengths, Arc::new(pieces.finish()), text.nulls().cloned())
}

#[derive(PartialEq)]
enum Run<'a> {
    Letters,
    Digits,
    Symbol(&'a str),
}

pub(super) fn simple_tokens(text: &ArrayRef) -> Result<ArrayRef> {
    pieces(text, |text, out| {
        let characters = text.graphemes(true).map(|character| match character {
            _ if character.starts_with(char::is_alphabetic) => (Run::Letters, character.len()),
            _ if character.starts_with(char::is_numeric) => (Run::Digits, character.len()),
            _ => (Run::Symbol(character), character.len()),
        });
        let runs =
            characters.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
        let mut rest = text;
        out.extend(visible(runs.map(|(_, length)| {
            let run;
            (run, rest) = rest.split_at(length);
            run
        })));
    })
}
