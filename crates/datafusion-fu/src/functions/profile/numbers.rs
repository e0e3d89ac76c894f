//! The summary of numbers, dates, times and durations.

use datafusion::arrow::array::{ArrayRef, LargeBinaryBuilder};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;

use super::counts::Counts;
use super::histogram;
use super::sum::{FLOAT_UNIT, Sum};
use super::summary::{Findings, Parts, Summary, text_of};
use crate::common::kernels::unpacked;
use crate::common::probability::Probability;
use crate::common::quantiles::column::Column;
use crate::common::quantiles::key::{Floats, Key};
use crate::common::quantiles::sketch::{Ordered, Part, Sketch};

#[derive(Debug)]
pub(super) struct Numbers<S: Column> {
    data_type: DataType,
    counts: Counts<S::Key>,
    sketch: Sketch<S>,
    sum: Sum,
}

impl<S: Column> Numbers<S> {
    pub fn boxed((data_type, cap): (DataType, usize)) -> Box<dyn Summary> {
        let (counts, sketch) = (Counts::new(cap), Sketch::default());
        Box::new(Self { data_type, counts, sketch, sum: Sum::ZERO })
    }

    fn add_keys(&mut self, keys: &[S::Key]) {
        for key in keys {
            self.counts.add(*key, 1);
        }
        self.sketch.extend(keys);
        if self.data_type.is_floating() {
            self.sum.add_floats(keys.iter().map(|key| key.low_bits().cast_signed()));
        } else if self.data_type.is_numeric() {
            self.sum.add_integers(keys);
        }
    }

    fn with_ordered<T>(&mut self, read: impl FnOnce(&Self, &mut Ordered<S>) -> T) -> T {
        let mut ordered = Ordered::new(std::mem::take(&mut self.sketch));
        let result = read(self, &mut ordered);
        self.sketch = ordered.into_sketch();
        result
    }

    /// Adds what follows from the order of `count` values, of which there is at least one.
    fn describe(&self, count: u64, at_rank: &dyn Fn(u64) -> S::Key, found: &mut Findings) {
        let (min, max) = (at_rank(1), at_rank(count));
        (found.min, found.max) = (Some(self.text(min)), Some(self.text(max)));
        found.quartiles =
            [1, 2, 3].map(|n| Some(self.text(at_rank(Probability::ratio(n, 4).rank(count)))));
        found.mean = self.mean(count, [min, max]);
        found.histogram = match self.data_type.is_floating() {
            true => histogram::of_floats(count, |rank| float(at_rank(rank))),
            false => histogram::of_integers(count, at_rank),
        };
    }

    fn mean(&self, count: u64, ends: [S::Key; 2]) -> Option<f64> {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        match &self.data_type {
            floats if floats.is_floating() => {
                let beyond = ends.map(float).into_iter().filter(|end| !end.is_finite());
                // The sign of a NaN that arithmetic makes depends on the processor.
                let beyond = beyond.reduce(|a, b| if a == b { a } else { f64::NAN });
                Some(beyond.unwrap_or_else(|| self.sum.mean(count, FLOAT_UNIT)))
            }
            Decimal32(_, scale)
            | Decimal64(_, scale)
            | Decimal128(_, scale)
            | Decimal256(_, scale) => {
                // Moving the point in the text spares the error of a division by a power of ten.
                format!("{}e{}", self.sum.mean(count, 0), -i32::from(*scale)).parse().ok()
            }
            other => other.is_integer().then(|| self.sum.mean(count, 0)),
        }
    }

    /// A time beyond the calendar shows as its number.
    fn text(&self, key: S::Key) -> String {
        let text = S::array(vec![key], None, &self.data_type).and_then(|value| text_of(&value));
        text.unwrap_or_else(|_| format!("{key:?}"))
    }
}

fn float(key: impl Key) -> f64 {
    Floats::value(key.low_bits().cast_signed())
}

impl<S: Column> Summary for Numbers<S> {
    fn add(&mut self, values: &ArrayRef, nulls: Option<&NullBuffer>) -> Result<()> {
        let keys = S::keys(&unpacked(values)?);
        match nulls {
            None => self.add_keys(&keys),
            Some(nulls) => {
                let mut present = Vec::with_capacity(keys.len() - nulls.null_count());
                present.extend(nulls.valid_indices().map(|row| keys[row]));
                self.add_keys(&present);
            }
        }
        Ok(())
    }

    fn write(&mut self, parts: &mut LargeBinaryBuilder) {
        self.counts.write(parts);
        self.sum.write(parts);
        let mut bytes = Vec::new();
        self.with_ordered(|_, ordered| ordered.contents().write(&mut bytes));
        parts.append_value(bytes);
    }

    fn merge(&mut self, parts: Parts) -> Option<()> {
        self.counts.merge(parts)?;
        self.sum.merge(parts)?;
        match Part::<S>::read(parts.next()?, &mut Vec::new())? {
            Part::Raw(keys) => self.sketch.extend(keys),
            Part::Counted(histogram) => self.sketch.merge(histogram),
        }
        Some(())
    }

    fn findings(&mut self, count: u64) -> Result<Findings> {
        let mut found = self.counts.findings(count);
        found.most_common = self
            .counts
            .most_common(|key| key)
            .map(|common| common.into_iter().map(|(key, count)| (self.text(key), count)).collect());
        if !found.is_exact {
            self.with_ordered(|this, ordered| {
                let estimate = |rank| ordered.quantile(Probability::ratio(rank, count));
                let at_rank = |rank| estimate(rank).map(|near| near.key).unwrap_or_default();
                this.describe(count, &at_rank, &mut found);
            });
        } else if count > 0 {
            let mut ranks = self.counts.entries().sorted_unstable().collect_vec();
            (1..ranks.len()).for_each(|index| ranks[index].1 += ranks[index - 1].1);
            let at_rank = |rank| ranks[ranks.partition_point(|(_, last)| *last < rank)].0;
            self.describe(count, &at_rank, &mut found);
        }
        Ok(found)
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.counts.heap_size() + self.sketch.heap_size()
    }
}
