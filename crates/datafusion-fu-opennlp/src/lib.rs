//! Runs Apache OpenNLP's part-of-speech, tokenizer and sentence models without a JVM, with the
//! answers of OpenNLP 2.1.
//!
//! ```no_run
//! use datafusion_fu_opennlp::Model;
//!
//! if let Model::Tagger(tagger) = Model::read(&std::fs::read("en-pos-maxent.bin")?)? {
//!     for tagged in tagger.tag(&["Dogs", "bark", "."]) {
//!         println!("{} {}", tagged.tag, tagged.probability);
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod archive;
mod chars;
mod classifier;
mod data_input;
mod dictionary;
mod error;
mod features;
mod manifest;
mod model;
mod pattern;
mod sentences;
mod splitter;
mod tagger;
mod tokenizer;
mod xml;

pub use archive::MAX_MODEL_BYTES;
pub use error::Error;
pub use model::Model;
pub use sentences::SentenceDetector;
pub use tagger::{Tagged, Tagger};
pub use tokenizer::Tokenizer;
