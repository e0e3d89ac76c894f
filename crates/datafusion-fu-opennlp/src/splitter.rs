//! A classifier that says whether to split text at a place.

use crate::archive::Archive;
use crate::classifier::Classifier;
use crate::error::{Error, Result, quoted};
use crate::features::{Family, Feature, Features};

pub(crate) struct Splitter {
    classifier: Classifier,
    /// Which of the two outcomes means a split.
    split: usize,
}

impl Splitter {
    pub fn read(archive: &mut Archive, entry: &str, split: &str, keep: &str) -> Result<Self> {
        let classifier = Classifier::read(archive, entry)?;
        match &classifier.outcomes[..] {
            [a, b] if a == split && b == keep => Ok(Self { classifier, split: 0 }),
            [a, b] if a == keep && b == split => Ok(Self { classifier, split: 1 }),
            found => {
                let found = quoted(&found.join(" "));
                let problem =
                    format!("{entry} must have the outcomes {split} and {keep}, not {found}");
                Err(Error::new(problem, "train it on text that has examples of both"))
            }
        }
    }

    pub fn features(&self) -> &Features {
        &self.classifier.features
    }

    #[inline]
    pub fn vote(&self) -> Vote<'_> {
        Vote { splitter: self, scores: [self.classifier.prior[0], self.classifier.prior[1]] }
    }

    pub fn size(&self) -> usize {
        self.classifier.size()
    }
}

/// The scores of one place.
pub(crate) struct Vote<'a> {
    splitter: &'a Splitter,
    scores: [f64; 2],
}

impl Vote<'_> {
    #[inline]
    pub fn add(&mut self, feature: Feature) {
        self.splitter.classifier.add(feature, &mut self.scores);
    }

    #[inline]
    pub fn add_if(&mut self, holds: bool, feature: Feature) {
        self.add(feature.filter(|_| holds));
    }

    #[inline]
    pub fn add_value(&mut self, family: Family, value: &[u16]) {
        self.add(self.splitter.features().find(family, value));
    }

    /// The first outcome wins a tie.
    #[inline]
    pub fn splits(mut self) -> bool {
        // Only scores this close can round to equal probabilities.
        let [first, second] = self.scores;
        if (first - second).abs() < 1e-9 * (1.0 + first.abs()) {
            self.splitter.classifier.normalize(&mut self.scores);
        }
        usize::from(self.scores[1] > self.scores[0]) == self.splitter.split
    }
}
