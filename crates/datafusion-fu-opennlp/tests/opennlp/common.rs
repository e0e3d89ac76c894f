//! Reads fixtures, and makes models of their parts.

use std::collections::BTreeMap;
use std::io::{Cursor, Read, Write};
use std::path::PathBuf;

use datafusion_fu_opennlp::Model;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

pub fn folder() -> PathBuf {
    let own = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    std::env::var("FIXTURES").unwrap_or(own.into()).into()
}

pub fn names() -> Vec<String> {
    let files = folder().read_dir().unwrap().map(|file| file.unwrap().file_name());
    let mut names: Vec<_> =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".bin")?.to_owned())).collect();
    names.sort();
    names
}

pub fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(folder().join(format!("{name}.bin"))).unwrap()
}

pub fn model(name: &str) -> Model {
    Model::read(&bytes(name)).unwrap()
}

/// The tokens or sentences of `text`, or the tags of its words.
pub fn apply<'a>(model: &'a Model, text: &'a str) -> Vec<&'a str> {
    match model {
        Model::Tokenizer(tokenizer) => tokenizer.tokenize(text),
        Model::SentenceDetector(detector) => detector.sentences(text),
        Model::Tagger(tagger) => {
            let tagged = tagger.tag(&text.split(' ').collect::<Vec<_>>());
            assert!(tagged.iter().all(|word| (0.0..=1.0).contains(&word.probability)));
            tagged.iter().map(|word| word.tag).collect()
        }
    }
}

/// Checks that each word has a tag, or that only whitespace is lost.
pub fn assert_complete(model: &Model, text: &str) {
    let pieces = apply(model, text);
    if let Model::Tagger(_) = model {
        return assert_eq!(pieces.len(), text.split(' ').count());
    }
    let solid = |c: &char| !c.is_whitespace();
    assert!(pieces.concat().chars().filter(solid).eq(text.chars().filter(solid)));
    assert!(!pieces.contains(&""));
}

#[derive(Clone)]
pub struct Entries(pub BTreeMap<String, Vec<u8>>);

impl Entries {
    pub fn of(name: &str) -> Self {
        let mut archive = ZipArchive::new(Cursor::new(bytes(name))).unwrap();
        let count = archive.len();
        let entry = |index| {
            let (mut entry, mut bytes) = (archive.by_index(index).unwrap(), Vec::new());
            entry.read_to_end(&mut bytes).unwrap();
            (entry.name().to_owned(), bytes)
        };
        Self((0..count).map(entry).collect())
    }

    pub fn with(mut self, entry: &str, bytes: impl Into<Vec<u8>>) -> Self {
        self.0.insert(entry.into(), bytes.into());
        self
    }

    /// Adds a line to the manifest, where the last of a key's lines counts.
    pub fn set(mut self, line: &str) -> Self {
        self.0.get_mut("manifest.properties").unwrap().extend(format!("\n{line}\n").bytes());
        self
    }

    pub fn zip(&self) -> Vec<u8> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        for (name, bytes) in &self.0 {
            writer.start_file(name, options).unwrap();
            writer.write_all(bytes).unwrap();
        }
        writer.finish().unwrap().into_inner()
    }

    pub fn model(&self) -> Model {
        Model::read(&self.zip()).unwrap()
    }
}

/// A GIS classifier with two outcomes, and a weight for each in each feature.
pub fn classifier(outcomes: [&str; 2], features: &[(&str, [f64; 2])]) -> Vec<u8> {
    let string = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let list = |texts: &[&str]| {
        let count = (texts.len() as u32).to_be_bytes();
        count.into_iter().chain(texts.iter().flat_map(|text| string(text))).collect::<Vec<_>>()
    };
    let names: Vec<_> = features.iter().map(|feature| feature.0).collect();
    let weights =
        features.iter().flat_map(|feature| feature.1).flat_map(f64::to_be_bytes).collect();
    let runs = list(&[&format!("{} 0 1", features.len())]);
    [string("GIS"), vec![0; 12], list(&outcomes), runs, list(&names), weights].concat()
}
