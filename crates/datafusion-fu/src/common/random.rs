//! Random numbers and weighted draws. A seed gives the same ones on every machine and in every
//! release, so they come from a hash and `libm`, not from `rand` or the platform's logarithm.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::Result;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::key_encoding::encoder;

/// A seed from each value. Equal values give one seed, whatever their type.
pub(crate) fn seeds(values: &ArrayRef) -> Result<Vec<u64>> {
    let (encode, mut bytes) = (encoder(values)?, Vec::new());
    let seed = |row| {
        bytes.clear();
        encode(row, &mut bytes);
        xxh3_64(&bytes)
    };
    Ok((0..values.len()).map(seed).collect())
}

/// A new seed from `seed` and `word`.
#[inline]
pub(crate) fn mixed(seed: u64, word: u64) -> u64 {
    xxh3_64_with_seed(bytemuck::bytes_of(&[seed.to_le(), word.to_le()]), 0)
}

#[derive(Debug)]
pub(crate) struct SeededRng {
    seed: u64,
    rolled: u64,
}

impl SeededRng {
    pub fn seeded(seed: u64) -> Self {
        Self { seed, rolled: 0 }
    }

    pub fn fresh() -> Self {
        Self::seeded(rand::random())
    }

    /// Strictly between 0 and 1.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        self.rolled += 1;
        ((mixed(self.seed, self.rolled) >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
    }

    #[inline]
    pub fn exponential(&mut self) -> f64 {
        -libm::log(self.uniform())
    }
}

/// An item in a draw, in which each of its copies arrives after an exponential wait.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Candidate {
    pub item: u32,
    pub copies: u64,
    /// When the next copy arrives, at weight 1.
    pub arrival: f64,
    /// A logarithm, so that no weight underflows.
    pub ln_weight: f64,
}

impl Candidate {
    pub fn new(item: usize, copies: u64, ln_weight: f64, rng: &mut SeededRng) -> Self {
        Self { item: item as u32, copies, arrival: rng.exponential() / copies as f64, ln_weight }
    }

    /// The earlier arrival is drawn first.
    pub fn ln_time(&self) -> f64 {
        libm::log(self.arrival) - self.ln_weight
    }

    fn place(&self) -> i64 {
        let bits = self.ln_time().to_bits().cast_signed();
        if bits < 0 { bits ^ i64::MAX } else { bits }
    }
}

/// Appends the items of the first `draws` arrivals, in order. Says how many there were.
pub(crate) fn draw(
    candidates: &mut [Candidate],
    draws: usize,
    with_replacement: bool,
    rng: &mut SeededRng,
    items: &mut Vec<u32>,
) -> usize {
    let mut queue: BinaryHeap<_> =
        candidates.iter().map(Candidate::place).zip(0..).map(Reverse).collect();
    for drawn in 0..draws {
        let Some(mut first) = queue.peek_mut() else { return drawn };
        let candidate: &mut Candidate = &mut candidates[first.0.1];
        items.push(candidate.item);
        candidate.copies -= u64::from(!with_replacement);
        if candidate.copies == 0 {
            PeekMut::pop(first);
        } else {
            candidate.arrival += rng.exponential() / candidate.copies as f64;
            first.0.0 = candidate.place();
        }
    }
    draws
}
