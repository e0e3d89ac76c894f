use crate::archive::Archive;
use crate::error::{Error, quoted};
use crate::manifest::Manifest;
use crate::sentences::SentenceDetector;
use crate::tagger::Tagger;
use crate::tokenizer::Tokenizer;

/// The contents of a model file.
#[derive(Debug)]
pub enum Model {
    /// Gives each token its part of speech.
    Tagger(Tagger),
    /// Splits text into tokens.
    Tokenizer(Tokenizer),
    /// Splits text into sentences.
    SentenceDetector(SentenceDetector),
}

impl Model {
    /// Reads a model file that OpenNLP 1.5 or later wrote.
    ///
    /// # Errors
    ///
    /// If the file is damaged or too large, is a model of another tool, or needs a factory or a
    /// feature generator that this crate lacks.
    pub fn read(bytes: &[u8]) -> Result<Model, Error> {
        let archive = &mut Archive::open(bytes)?;
        let manifest = &Manifest::read(archive)?;
        match manifest.required("Component-Name")? {
            "POSTaggerME" => Tagger::read(archive, manifest).map(Self::Tagger),
            "TokenizerME" => Tokenizer::read(archive, manifest).map(Self::Tokenizer),
            "SentenceDetectorME" => {
                SentenceDetector::read(archive, manifest).map(Self::SentenceDetector)
            }
            other => {
                let known = "POSTaggerME, TokenizerME or SentenceDetectorME";
                let problem = format!("a model must be for {known}, not {}", quoted(other));
                Err(Error::new(problem, "give a tagger, tokenizer or sentence model"))
            }
        }
    }

    /// Its kind as a message names it, such as "a tokenizer".
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Tagger(_) => "a part-of-speech tagger",
            Self::Tokenizer(_) => "a tokenizer",
            Self::SentenceDetector(_) => "a sentence detector",
        }
    }

    /// The bytes that it holds on the heap.
    pub fn size(&self) -> usize {
        match self {
            Self::Tagger(tagger) => tagger.size(),
            Self::Tokenizer(tokenizer) => tokenizer.size(),
            Self::SentenceDetector(detector) => detector.size(),
        }
    }
}
