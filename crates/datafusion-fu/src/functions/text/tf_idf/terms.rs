//! How often each token is in each of some documents, and the weights that follow.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{HashMap, Result};

use crate::common::group_values::Numbering;
use crate::common::kernels::{ByGroup, picked, record_of};

/// For each pair: its slot in a table that may be growing, its place in its document, and its row.
const PAIR_BYTES: usize = 112;

pub(super) struct Counter {
    documents: Numbering,
    words: Numbering,
    /// By the numbers of a document and a word.
    counts: HashMap<(u32, u32), i64>,
}

impl Counter {
    pub fn new(key: &DataType) -> Result<Self> {
        let (documents, words) =
            (Numbering::new(vec![key.clone()])?, Numbering::new(vec![DataType::Utf8View])?);
        Ok(Self { documents, words, counts: HashMap::default() })
    }

    /// `counts` has an item for each of `tokens`: the row of its key, and how often it is there.
    pub fn add(
        &mut self,
        keys: &ArrayRef,
        tokens: &ArrayRef,
        counts: impl Iterator<Item = (usize, i64)>,
    ) -> Result<()> {
        let documents = self.documents.assign(std::slice::from_ref(keys))?;
        let words = self.words.assign(std::slice::from_ref(tokens))?;
        for (word, (row, count)) in words.into_iter().zip(counts) {
            *self.counts.entry((documents[row] as u32, word as u32)).or_default() += count;
        }
        Ok(())
    }

    /// About what counting and weighing these documents takes.
    pub fn bytes(&self) -> usize {
        2 * (self.documents.size() + self.words.size()) + PAIR_BYTES * self.counts.len()
    }

    pub fn finish(self) -> Result<Terms> {
        let (keys, tokens) =
            (self.documents.into_values()?.remove(0), self.words.into_values()?.remove(0));
        Ok(Terms { keys, tokens, counts: self.counts })
    }
}

pub(super) struct Terms {
    /// Of each document.
    pub keys: ArrayRef,
    /// Of each word. A NULL gets no weight.
    pub tokens: ArrayRef,
    counts: HashMap<(u32, u32), i64>,
}

impl Terms {
    /// For each word, how many of these documents have it, and one of those.
    pub fn spread(&self) -> (Vec<i64>, Vec<u32>) {
        let (mut spread, mut examples) = (vec![0; self.tokens.len()], vec![0; self.tokens.len()]);
        for (document, word) in self.counts.keys() {
            spread[*word as usize] += 1;
            examples[*word as usize] = *document;
        }
        (spread, examples)
    }

    /// Each document's `n` heaviest tokens, given each word's `spread` among all `documents`.
    pub fn weights(&self, spread: &[i64], documents: usize, n: usize) -> Result<ArrayRef> {
        let tokens = self.tokens.as_string_view();
        let rarities: Vec<_> =
            spread.iter().map(|spread| f64::ln(documents as f64 / *spread as f64)).collect();
        let pairs = self.counts.iter().filter(|((_, word), _)| tokens.is_valid(*word as usize));
        let pairs = pairs.map(|((own, word), count)| (*own as usize, (*word, *count as f64)));
        let (mut owners, mut chosen, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        ByGroup::new(self.keys.len(), pairs).for_each_group(|document, words| {
            let most = words.iter().map(|(_, count)| *count).fold(1.0, f64::max);
            for (word, value) in words.iter_mut() {
                *value = (0.5 + 0.5 * *value / most) * rarities[*word as usize];
            }
            let token = |word: u32| tokens.value(word as usize);
            words.sort_unstable_by(|a, b| {
                b.1.total_cmp(&a.1).then_with(|| token(a.0).cmp(token(b.0)))
            });
            chosen.extend(words.iter().take(n).map(|(word, _)| *word));
            weights.extend(words.iter().take(n).map(|(_, weight)| *weight));
            owners.resize(chosen.len(), document as u32);
        });
        let (keys, tokens) = (picked(&self.keys, owners)?, picked(&self.tokens, chosen)?);
        let weights = Arc::new(Float64Array::from(weights));
        record_of([("key", keys), ("token", tokens), ("weight", weights)], None)
    }
}
