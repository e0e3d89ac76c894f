//! Compares with the answers that OpenNLP gave.

use std::fs::File;

use datafusion_fu_opennlp::Model;
use flate2::read::GzDecoder;

use crate::common::{apply, folder, model, names};

/// Gives the number of tags, tokens or sentences compared.
fn compare(name: &str) -> usize {
    let file = File::open(folder().join(format!("{name}.answers.gz"))).unwrap();
    let text = std::io::read_to_string(GzDecoder::new(file)).unwrap();
    let rows: Vec<Vec<&str>> =
        text.split_terminator('\x02').map(|row| row.split_terminator('\x01').collect()).collect();
    let (model, mut compared) = (model(name), 0);
    for [input, expected] in rows.as_chunks().0 {
        let Model::Tagger(tagger) = &model else {
            assert_eq!(apply(&model, input[0]), *expected, "{name}: {input:?}");
            compared += expected.len();
            continue;
        };
        let (tagged, (tags, probabilities)) = (tagger.tag(input), expected.split_at(input.len()));
        assert_eq!(
            tagged.iter().map(|word| word.tag).collect::<Vec<_>>(),
            tags,
            "{name}: {input:?}"
        );
        for (word, probability) in tagged.iter().zip(probabilities) {
            let ratio = word.probability / probability.parse::<f64>().unwrap();
            assert!((ratio - 1.0).abs() < 1e-6, "{name}: {input:?}: {word:?}, not {probability}");
        }
        compared += tags.len();
    }
    println!("{name}: {compared}");
    compared
}

fn compare_kind(kind: &str) -> usize {
    names().iter().filter(|name| name.starts_with(kind)).map(|name| compare(name)).sum()
}

#[test]
fn tags_and_probabilities_equal_opennlps() {
    assert!(compare_kind("tagger") >= 20_000);
}

#[test]
fn tokens_equal_opennlps() {
    assert!(compare_kind("tokenizer") >= 20_000);
}

#[test]
fn sentences_equal_opennlps() {
    assert!(compare_kind("sentences") >= 2_000);
}
