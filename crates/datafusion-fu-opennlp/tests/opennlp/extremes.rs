//! Input at the edges, much of which makes OpenNLP fail or take quadratic time.

use std::time::{Duration, Instant};

use datafusion_fu_opennlp::Model;

use crate::common::{Entries, apply, assert_complete, classifier, model};

#[test]
fn long_input_takes_linear_time() {
    let never = classifier(["n", "s"], &[]);
    let cases = [
        (model("tagger-old-perceptron"), &["a "][..]),
        (model("tagger-classes"), &["ab"]),
        (model("tokenizer"), &["a-"]),
        (model("sentences"), &["a.", ". ", "  ", "Go. "]),
        (Entries::of("sentences-th").with("sent.model", never).model(), &[" ", "\n\u{a0}", "a "]),
    ];
    for (model, pieces) in cases {
        for piece in pieces {
            let start = Instant::now();
            assert_complete(&model, &format!("{}.", piece.repeat(100_000)));
            // Quadratic time would be 5 billion steps.
            assert!(start.elapsed() < Duration::from_secs(30), "{model:?} on {piece:?}");
        }
    }
}

#[test]
fn no_text_gives_nothing() {
    let Model::Tagger(tagger) = model("tagger") else { panic!() };
    assert_eq!(tagger.tag(&[]), []);
    for name in ["tokenizer", "sentences", "sentences-th"] {
        for text in ["", " \u{a0}\n "] {
            assert!(apply(&model(name), text).is_empty());
        }
    }
}

#[test]
fn a_surrogate_pair_is_not_split() {
    let always = Entries::of("tokenizer").with("token.model", classifier(["T", "F"], &[]));
    assert_eq!(apply(&always.model(), "a😀😀b"), ["a", "😀", "😀", "b"]);
}

#[test]
fn every_word_gets_a_tag_whatever_the_dictionary_and_weights() {
    let dictionary = r#"<dictionary><entry tags="C"><token>unknown</token></entry>
        <entry tags="A"><token>impossible</token></entry></dictionary>"#;
    let overflows = classifier(["A", "B"], &[("def", [0.0, 5000.0])]);
    let model =
        Entries::of("tagger").with("pos.model", overflows).with("tags.tagdict", dictionary).model();
    assert_eq!(apply(&model, "unknown impossible other"), ["B", "A", "B"]);
}

#[test]
fn the_size_counts_weights_and_dictionaries() {
    fn shared<T: Send + Sync>(model: T) -> T {
        model
    }
    let entries = Entries::of("tagger");
    let (size, stored) = (shared(entries.model()).size(), entries.0["pos.model"].len());
    assert!(stored < size && size < 4 * stored, "{size} for {stored}");
    let word = "a".repeat(10_000);
    let dictionary = format!("<dictionary><entry><token>{word}</token></entry></dictionary>");
    assert!(entries.with("tags.tagdict", dictionary).model().size() > size + word.len());
}

#[test]
fn the_last_unit_of_a_text_is_not_part_of_a_suffix() {
    let if_no_suffix = classifier(["n", "s"], &[("s=", [0.0, 1.0])]);
    let model = Entries::of("sentences-pt").with("sent.model", if_no_suffix).model();
    assert_eq!(apply(&model, "Go.x"), ["Go.", "x"]);
    assert_eq!(apply(&model, "Go.😀"), ["Go.😀"]);
}
