//! A combination's record: a byte per check with its outcome, padded with passes to whole words.
//!
//! Of two records, the lesser got further, and that of a kept row is all zeros.

mod counts;
mod read;
mod record;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, lit};

pub(super) use counts::{SUMMARY_COLUMNS, count_outcomes};
pub(super) use read::Reading;
pub(super) use record::{Test, of};

use crate::planner::registry::Registry;

pub(super) const OUTCOMES_COLUMN: &str = "__fu_outcomes";
const WORD: usize = size_of::<u64>();

/// What the bytes 0 to 3 of a record stand for.
const OUTCOMES: [&str; 4] = ["passed", "failed", "unknown", "skipped"];

pub(super) fn add_to(registry: &mut Registry) {
    registry.scalars.push(record::udf());
    registry.scalars.extend(
        [Reading::Kept, Reading::DroppedBy, Reading::Checks].map(|reading| reading.udf().into()),
    );
    registry.add(&counts::COUNTS);
}

fn width(checks: usize) -> usize {
    checks.max(1).next_multiple_of(WORD)
}

/// The record of a row that passes all of these checks.
pub(super) fn all_passed(checks: usize) -> Expr {
    lit(ScalarValue::FixedSizeBinary(width(checks) as i32, Some(vec![0; width(checks)])))
}

fn misuse<T>() -> Result<T> {
    plan_err!("the functions fu_outcomes* are internal to datafusion-fu")
}

fn label_list(labels: &[String]) -> Expr {
    let labels: Vec<_> = labels.iter().map(ScalarValue::new_utf8view).collect();
    lit(ScalarValue::List(ScalarValue::new_list(&labels, &DataType::Utf8View, false)))
}

fn labels_in(list: &ScalarValue) -> Result<ArrayRef> {
    match list {
        ScalarValue::List(list) if list.value_type() == DataType::Utf8View => Ok(list.value(0)),
        _ => misuse(),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Outcomes<'a>(&'a FixedSizeBinaryArray);

impl<'a> Outcomes<'a> {
    /// `checks` is how many outcomes will be read from each.
    pub fn new(array: &'a dyn Array, checks: usize) -> Result<Self> {
        let fits = |size: usize| size.is_multiple_of(WORD) && size >= width(checks);
        match array.as_fixed_size_binary_opt() {
            Some(records) if fits(records.value_length() as usize) => Ok(Self(records)),
            _ => misuse(),
        }
    }

    fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> {
        let width = self.0.value_length() as usize;
        self.0.value_data()[..width * self.0.len()].chunks_exact(width)
    }

    pub fn is_kept(self, row: usize) -> bool {
        self.0.value(row).as_chunks::<WORD>().0.iter().all(|word| *word == [0; WORD])
    }

    /// For each record, the index of the first check that did not pass, or at least the number of
    /// checks if all did.
    fn first_stops(self) -> Vec<u32> {
        let passes = |word: &[u8; WORD]| u64::from_le_bytes(*word).trailing_zeros() / u8::BITS;
        if self.0.value_length() as usize == WORD {
            return self.0.value_data().as_chunks().0[..self.0.len()].iter().map(passes).collect();
        }
        self.iter()
            .map(|record| record.iter().take_while(|byte| **byte == 0).count() as u32)
            .collect()
    }
}
