//! Part-of-speech tagging.

mod beam;
mod descriptor;
mod search;
mod shape;
mod template;
mod words;

use std::fmt;

use self::search::Search;
use crate::archive::Archive;
use crate::classifier::Classifier;
use crate::dictionary::Dictionary;
use crate::error::{Error, Result, quoted};
use crate::manifest::Manifest;

const MAX_BEAM: usize = 100;

/// A part-of-speech tagger, as OpenNLP's `POSTaggerME`.
pub struct Tagger(Search);

/// A token's part of speech.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tagged<'m> {
    /// The tag, as the model spells it.
    pub tag: &'m str,
    /// The probability that the model gives the tag, after the tags before it.
    pub probability: f64,
}

impl Tagger {
    pub(crate) fn read(archive: &mut Archive, manifest: &Manifest) -> Result<Self> {
        manifest.expect_factory("opennlp.tools.postag.POSTaggerFactory")?;
        let width = beam_width(manifest)?;
        let classifier = Classifier::read(archive, "pos.model")?;
        let (templates, common) = match manifest.version()? {
            (1, ..8) => (
                template::before_1_8(&classifier.features),
                Dictionary::read(archive, "ngram.dictionary", &[])?,
            ),
            _ => (descriptor::read(archive, &classifier.features)?, Dictionary::default()),
        };
        let tags = Dictionary::read(archive, "tags.tagdict", &classifier.outcomes)?;
        Ok(Self(Search { classifier, templates, tags, common, width }))
    }

    /// A tag for each token of one sentence.
    ///
    /// A word for which the tag dictionary lists no tag of the model may have any tag.
    pub fn tag<'m>(&'m self, tokens: &[&str]) -> Vec<Tagged<'m>> {
        let tags = &self.0.classifier.outcomes;
        let backwards = self.0.best(tokens);
        let mut tagged: Vec<_> =
            backwards.map(|(tag, probability)| Tagged { tag: &tags[tag], probability }).collect();
        tagged.reverse();
        tagged
    }

    pub(crate) fn size(&self) -> usize {
        let Search { classifier, templates, tags, common, .. } = &self.0;
        classifier.size() + size_of_val(&**templates) + tags.size() + common.size()
    }
}

fn beam_width(manifest: &Manifest) -> Result<usize> {
    let text = manifest.get("BeamSize").unwrap_or("3");
    text.parse().ok().filter(|width| (1..=MAX_BEAM).contains(width)).ok_or_else(|| {
        let problem = format!("a model's BeamSize must be 1 to {MAX_BEAM}, not {}", quoted(text));
        Error::new(problem, "change it in the model's manifest.properties")
    })
}

impl fmt::Debug for Tagger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tagger")
            .field("tags", &self.0.classifier.outcomes.len())
            .finish_non_exhaustive()
    }
}
