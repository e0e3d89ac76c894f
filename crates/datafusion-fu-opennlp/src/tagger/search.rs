//! The beam search over one sentence.

use libm::log;

use super::beam::{Candidates, Path};
use super::template::{Template, Value};
use super::words::Words;
use crate::chars::push_utf16;
use crate::classifier::{Algorithm, Classifier};
use crate::dictionary::Dictionary;
use crate::features::{Family, Feature};

/// What a tagger's model file holds.
pub(super) struct Search {
    pub classifier: Classifier,
    pub templates: Vec<Template>,
    /// The tags that a word may have.
    pub tags: Dictionary,
    /// Words whose spelling is ignored.
    pub common: Dictionary,
    pub width: usize,
}

/// A feature that is added for each path of the beam.
enum Pending {
    Known(Feature),
    Tags(Family, usize),
}

#[derive(Default)]
struct State {
    /// Every path that was ever in the beam, after the empty one.
    paths: Vec<Path>,
    candidates: Candidates,
    /// The sum of the features that come before any that differs between paths.
    shared: Vec<f64>,
    /// The others. They are added in OpenNLP's order, for the same rounding.
    pending: Vec<Pending>,
    probabilities: Vec<f64>,
    /// The greatest of them, as many as the beam is wide, in ascending order.
    likeliest: Vec<f64>,
    scratch: Vec<u16>,
}

impl Search {
    /// Each token's tag and its probability, from the last token to the first.
    pub fn best(&self, tokens: &[&str]) -> impl Iterator<Item = (usize, f64)> {
        let words = Words::new(tokens);
        let mut state = State { probabilities: self.classifier.prior.clone(), ..State::default() };
        state.paths.reserve(1 + tokens.len() * self.width.min(3));
        state.paths.push(Path { parent: 0, tag: 0, probability: 1.0, score: 0.0 });
        let mut beam = 0..1;
        for position in 0..tokens.len() {
            self.gather(&words, position, beam.start, &mut state);
            let allowed = self.tags.get(words.word(position), &mut state.scratch);
            let allowed = allowed.filter(|tags| !tags.is_empty());
            for path in beam.clone() {
                if path == beam.start || !state.pending.is_empty() {
                    self.evaluate(path, &mut state);
                }
                state.extend(path, allowed);
            }
            if state.candidates.is_empty() {
                // Every allowed tag has probability 0, and OpenNLP would fail.
                let tag = allowed.map_or(0, |tags| tags[0].into());
                let best = state.paths[beam.start];
                state.candidates.push(Path { parent: beam.start, tag, probability: 0.0, ..best });
            }
            state.paths.extend(std::iter::from_fn(|| state.candidates.pop()).take(self.width));
            state.candidates.clear();
            beam = beam.end..state.paths.len();
        }
        let (paths, mut at) = (state.paths, beam.start);
        (0..tokens.len()).map(move |_| {
            let path = paths[at];
            at = path.parent;
            (path.tag, path.probability)
        })
    }

    /// OpenNLP starts such a tagger's scores from the probabilities that it worked out last.
    fn carries_over(&self) -> bool {
        self.classifier.algorithm == Algorithm::QuasiNewton
    }

    /// Finds the features of a position, whose best path is `best`.
    fn gather(&self, words: &Words, position: usize, best: usize, state: &mut State) {
        let State { paths, shared, pending, scratch, .. } = state;
        shared.clone_from(&self.classifier.prior);
        pending.clear();
        if self.carries_over() {
            pending.push(Pending::Known(None));
        }
        let common = self.common.contains(words.word(position), scratch);
        for template in &self.templates {
            if !words.applies(template, position) || common && template.is_spelling() {
                continue;
            }
            let mut emit = |feature| match pending.is_empty() {
                true => self.classifier.add(feature, shared),
                false => pending.push(Pending::Known(feature)),
            };
            match template.value {
                Value::Tags { count, cached: true } => {
                    emit(self.last_tags(template.family, count, paths, best, scratch));
                }
                Value::Tags { count, .. } => pending.push(Pending::Tags(template.family, count)),
                _ => words.features(template, position, &self.classifier.features, scratch, emit),
            }
        }
    }

    fn last_tags(
        &self,
        family: Family,
        count: usize,
        paths: &[Path],
        path: usize,
        scratch: &mut Vec<u16>,
    ) -> Feature {
        let (last, tags) = (paths[path], &self.classifier.outcomes);
        scratch.clear();
        if count == 2 {
            push_utf16(scratch, &tags[paths[last.parent].tag]);
            scratch.push(b','.into());
        }
        push_utf16(scratch, &tags[last.tag]);
        self.classifier.features.find(family, scratch)
    }

    /// Works out the probability of each tag after `path`.
    fn evaluate(&self, path: usize, state: &mut State) {
        let State { paths, shared, pending, probabilities, likeliest, scratch, .. } = state;
        if !self.carries_over() {
            probabilities.copy_from_slice(shared);
        }
        for pending in pending {
            let feature = match *pending {
                Pending::Known(feature) => feature,
                Pending::Tags(family, count) => self.last_tags(family, count, paths, path, scratch),
            };
            self.classifier.add(feature, probabilities);
        }
        self.classifier.normalize(probabilities);
        likeliest.clear();
        likeliest.resize(self.width, 0.0);
        for &probability in probabilities.iter() {
            if probability > likeliest[0] {
                likeliest[0] = probability;
                let passed =
                    likeliest[1..].iter().take_while(|&&other| other < probability).count();
                (0..passed).for_each(|at| likeliest.swap(at, at + 1));
            }
        }
    }
}

impl State {
    /// Offers `parent` with each of its likeliest tags that is allowed, or failing any candidate,
    /// with each allowed tag.
    fn extend(&mut self, parent: usize, allowed: Option<&[u16]>) {
        let before = self.paths[parent].score;
        for least in [self.likeliest[0], 0.0] {
            for (tag, &probability) in self.probabilities.iter().enumerate() {
                if probability >= least
                    && probability > 0.0
                    && allowed.is_none_or(|tags| tags.binary_search(&(tag as u16)).is_ok())
                {
                    self.candidates.push(Path {
                        parent,
                        tag,
                        probability,
                        score: before + log(probability),
                    });
                }
            }
            if !self.candidates.is_empty() {
                break;
            }
        }
    }
}
