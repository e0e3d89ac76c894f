//! What the aggregates that keep rows take after their constants: order columns, then the others.

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Result, ScalarValue};

use crate::udf::accumulators::{ManyGroups, Screen};
use crate::udf::{Call, constant};

/// Ascending or descending, in capitals if NULLs come first.
const LETTERS: [(char, SortOptions); 4] = [
    ('a', SortOptions { descending: false, nulls_first: false }),
    ('d', SortOptions { descending: true, nulls_first: false }),
    ('A', SortOptions { descending: false, nulls_first: true }),
    ('D', SortOptions { descending: true, nulls_first: true }),
];

pub(super) fn spell_directions(directions: &[SortOptions]) -> String {
    let letter = |direction| LETTERS.iter().find(|(_, other)| other == direction);
    directions.iter().filter_map(letter).map(|(letter, _)| letter).collect()
}

fn read_directions(letters: &ScalarValue) -> Option<Vec<SortOptions>> {
    let direction = |letter| Some(LETTERS.iter().find(|(other, _)| *other == letter)?.1);
    letters.try_as_str()??.chars().map(direction).collect()
}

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

    pub fn directions(&self) -> Result<Vec<SortOptions>> {
        let columns = self.call.types().len().saturating_sub(self.directions_at + 1);
        let read = |letters| read_directions(letters).filter(|all| all.len() <= columns);
        let rule = "have a letter for each order column";
        Ok(self.call.constant(self.directions_at, rule, read)?.unwrap_or_default())
    }

    /// The first argument, where that says how many rows to keep.
    pub fn n(&self) -> Result<usize> {
        let n = constant::at_least_one("dedup", "n", self.call.required(0)?)?;
        Ok(usize::try_from(n).unwrap_or(usize::MAX))
    }

    /// For an accumulator of `TopRows` whose bars have this `n`.
    pub fn screen(&self, n: usize) -> Result<Option<Screen>> {
        let order = self.directions()?.first().map(|first| (self.directions_at + 1, *first));
        Ok(order.is_some().then_some(Screen { order, n, read_bars: ManyGroups::read_bars }))
    }
}
