//! What the aggregates that keep rows take after their constants: order columns, then the others.

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue};
use itertools::iproduct;

use super::accumulator::spell_directions;
use crate::udf::Call;

/// The columns of a call whose last constant, the directions, is at `directions_at`.
pub(super) struct Columns<'a> {
    pub call: &'a Call,
    pub directions_at: usize,
}

impl Columns<'_> {
    /// Nullable, since the two plans may disagree on which columns are NOT NULL.
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        let columns = self.call.fields.iter().skip(self.directions_at + 1).enumerate();
        columns.map(|(index, own)| {
            Field::clone(own).with_name(format!("c{index}")).with_nullable(true)
        })
    }

    pub fn types(&self) -> Vec<DataType> {
        self.fields().map(|field| field.data_type().clone()).collect()
    }

    /// At least one.
    pub fn directions(&self) -> Result<Vec<SortOptions>> {
        let direction = |letter| {
            let mut all =
                iproduct!([false, true], [false, true]).map(|(a, b)| SortOptions::new(a, b));
            all.find(|direction| spell_directions(&[*direction]).starts_with(letter))
        };
        let read = |letters: &ScalarValue| {
            let all: Vec<_> =
                letters.try_as_str()??.chars().map(direction).collect::<Option<_>>()?;
            (1..=self.fields().count()).contains(&all.len()).then_some(all)
        };
        self.call.required(self.directions_at)?;
        let rule = "have a letter for each order column";
        Ok(self.call.constant(self.directions_at, rule, read)?.unwrap_or_default())
    }
}
