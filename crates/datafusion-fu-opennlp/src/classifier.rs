//! The linear classifier inside every model: each feature adds weights to some outcomes' scores.

use libm::{exp, log};

use crate::archive::{Archive, MAX_MODEL_BYTES};
use crate::data_input::DataInput;
use crate::error::{Error, Result, quoted};
use crate::features::{Feature, Features};

const MAX_OUTCOMES: usize = 10_000;
const MAX_FEATURES: usize = 5_000_000;
const MAX_WEIGHTS: usize = 32_000_000;
/// Keeps every sum of weights finite.
const MAX_WEIGHT: f64 = 1e100;
/// What naive Bayes adds to each count.
const SMOOTHING: f64 = 0.05;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Algorithm {
    Gis,
    QuasiNewton,
    Perceptron,
    NaiveBayes,
}

/// A run of features that have weights for the same outcomes.
struct Run {
    features: usize,
    outcomes: Vec<u16>,
}

/// Where a feature's weights start, and the outcomes that they are for.
struct Row {
    weights: u32,
    outcomes: u32,
    length: u32,
}

pub(crate) struct Classifier {
    pub algorithm: Algorithm,
    pub outcomes: Vec<String>,
    pub features: Features,
    /// The scores before any feature.
    pub prior: Vec<f64>,
    rows: Vec<Row>,
    row_outcomes: Vec<u16>,
    weights: Vec<f64>,
}

impl Classifier {
    pub fn read(archive: &mut Archive, entry: &str) -> Result<Self> {
        let bytes = archive.entry(entry, 2 * MAX_MODEL_BYTES)?;
        let bytes = bytes.ok_or_else(|| Error::damaged(format_args!("it has no {entry}")))?;
        let mut input = DataInput(&bytes);
        let algorithm = read_algorithm(&mut input)?;
        let count = input.count(MAX_OUTCOMES, "outcomes")?;
        let outcomes = (0..count).map(|_| input.string()).collect::<Result<Vec<_>>>()?;
        if outcomes.is_empty() {
            return Err(Error::damaged("its classifier has no outcomes"));
        }
        let runs = (0..input.count(MAX_FEATURES, "features")?)
            .map(|_| read_run(&mut input, count))
            .collect::<Result<Vec<_>>>()?;
        let features = read_features(&mut input, &runs)?;
        let (rows, row_outcomes, weights) = Default::default();
        let prior =
            vec![if algorithm == Algorithm::Gis { log(1.0 / count as f64) } else { 0.0 }; count];
        let mut classifier =
            Self { algorithm, outcomes, features, prior, rows, row_outcomes, weights };
        classifier.read_weights(&mut input, &runs)?;
        if algorithm == Algorithm::NaiveBayes {
            classifier.counts_to_weights()?;
        }
        classifier.rows.shrink_to_fit();
        classifier.weights.shrink_to_fit();
        Ok(classifier)
    }

    fn read_weights(&mut self, input: &mut DataInput, runs: &[Run]) -> Result<()> {
        for run in runs {
            let (outcomes, length) = (self.row_outcomes.len() as u32, run.outcomes.len() as u32);
            self.row_outcomes.extend(&run.outcomes);
            for _ in 0..run.features {
                self.rows.push(Row { weights: self.weights.len() as u32, outcomes, length });
                for _ in 0..length {
                    match input.double()? {
                        weight if weight.abs() <= MAX_WEIGHT => self.weights.push(weight),
                        bad => {
                            return Err(Error::damaged(format_args!("it has a weight of {bad:e}")));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Naive Bayes stores counts. The logarithms of their smoothed shares add up as weights do.
    fn counts_to_weights(&mut self) -> Result<()> {
        let mut totals = vec![0.0; self.outcomes.len()];
        let mut needed = 0;
        for row in &self.rows {
            let (outcomes, counts) = self.row(row);
            outcomes.iter().zip(counts).for_each(|(&to, count)| totals[usize::from(to)] += count);
            needed += outcomes.last().map_or(0, |&last| usize::from(last) + 1);
        }
        Error::at_most(MAX_WEIGHTS, "weights", needed)?;
        let total: f64 = totals.iter().sum();
        if total <= 0.0 || self.weights.iter().any(|&count| count < 0.0) {
            return Err(Error::damaged("its counts are not positive"));
        }
        let unseen = SMOOTHING * self.rows.len() as f64;
        let (mut rows, mut weights) = (Vec::new(), Vec::with_capacity(needed));
        for row in &self.rows {
            let (start, (outcomes, counts)) = (weights.len(), self.row(row));
            // OpenNLP smooths no outcome after the last that a feature was seen with.
            for (&outcome, &count) in outcomes.iter().zip(counts) {
                weights.resize(start + usize::from(outcome), 0.0);
                weights.push(count);
            }
            for (count, total) in weights[start..].iter_mut().zip(&totals) {
                *count = log((*count + SMOOTHING) / (total + unseen));
            }
            rows.push(Row {
                weights: start as u32,
                outcomes: 0,
                length: (weights.len() - start) as u32,
            });
        }
        self.prior = totals.iter().map(|of_outcome| log(of_outcome / total)).collect();
        self.row_outcomes = (0..totals.len() as u16).collect();
        (self.rows, self.weights) = (rows, weights);
        Ok(())
    }

    #[inline]
    fn row(&self, row: &Row) -> (&[u16], &[f64]) {
        let length = row.length as usize;
        let outcomes = &self.row_outcomes[row.outcomes as usize..][..length];
        (outcomes, &self.weights[row.weights as usize..][..length])
    }

    #[inline]
    pub fn add(&self, feature: Feature, scores: &mut [f64]) {
        let Some(feature) = feature else { return };
        let (outcomes, weights) = self.row(&self.rows[feature as usize]);
        if weights.len() == scores.len() {
            scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight);
        } else {
            outcomes
                .iter()
                .zip(weights)
                .for_each(|(&to, weight)| scores[usize::from(to)] += weight);
        }
    }

    /// Turns scores into probabilities, rounding as OpenNLP does so that the same ones tie.
    pub fn normalize(&self, scores: &mut [f64]) {
        let top = scores.iter().fold(f64::NEG_INFINITY, |top, &score| top.max(score));
        match self.algorithm {
            Algorithm::QuasiNewton => {
                let shift = top + log(scores.iter().map(|score| exp(score - top)).sum());
                return scores.iter_mut().for_each(|score| *score = exp(*score - shift));
            }
            Algorithm::Perceptron => {
                let scale = scores.iter().fold(1.0, |scale: f64, score| scale.max(score.abs()));
                scores.iter_mut().for_each(|score| *score = exp(*score / scale));
            }
            // Beyond this range the sum could overflow or vanish.
            Algorithm::Gis if top.abs() < 700.0 => scores.iter_mut().for_each(|s| *s = exp(*s)),
            _ => scores.iter_mut().for_each(|score| *score = exp(*score - top)),
        }
        let sum: f64 = scores.iter().sum();
        scores.iter_mut().for_each(|score| *score /= sum);
    }

    pub fn size(&self) -> usize {
        let names: usize =
            self.outcomes.iter().map(|name| size_of_val(name) + name.capacity()).sum();
        let weights = size_of_val(&*self.weights) + size_of_val(&*self.prior);
        let rows = size_of_val(&*self.rows) + 2 * self.row_outcomes.capacity();
        self.features.size() + names + weights + rows
    }
}

fn read_algorithm(input: &mut DataInput) -> Result<Algorithm> {
    let algorithm = match input.string()?.as_str() {
        "GIS" => Algorithm::Gis,
        "QN" => Algorithm::QuasiNewton,
        "Perceptron" => Algorithm::Perceptron,
        "NaiveBayes" => Algorithm::NaiveBayes,
        other => {
            let known = "GIS, QN, Perceptron or NaiveBayes";
            let problem = format!("a model's classifier must be {known}, not {}", quoted(other));
            return Err(Error::new(problem, "train it with one of those"));
        }
    };
    if algorithm == Algorithm::Gis {
        // The correction constant and its weight, which OpenNLP ignores too.
        input.int()?;
        input.double()?;
    }
    Ok(algorithm)
}

/// A run is one string: the number of its features, and then its outcomes in ascending order.
fn read_run(input: &mut DataInput, outcomes: usize) -> Result<Run> {
    let text = input.string()?;
    let parse = || {
        let mut numbers = text.split_ascii_whitespace();
        let features = numbers.next()?.parse::<u32>().ok()? as usize;
        let of_run: Vec<u16> = numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let known = of_run.iter().all(|&outcome| usize::from(outcome) < outcomes);
        (known && of_run.is_sorted_by(|a, b| a < b)).then_some(Run { features, outcomes: of_run })
    };
    parse().ok_or_else(|| Error::damaged(format_args!("{} is no list of outcomes", quoted(&text))))
}

fn read_features(input: &mut DataInput, runs: &[Run]) -> Result<Features> {
    let count = input.count(MAX_FEATURES, "features")?;
    let weighted: u64 = runs.iter().map(|run| run.features as u64).sum();
    if weighted != count as u64 {
        return Err(Error::damaged(format_args!(
            "it has {count} features, and weights for {weighted}"
        )));
    }
    let (mut features, mut spelling) = (Features::default(), Vec::new());
    for feature in 0..count as u32 {
        input.units(&mut spelling)?;
        features.insert(&spelling, feature)?;
    }
    Ok(features)
}
