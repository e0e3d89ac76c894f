//! Keeps each distinct row once, and counts it.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Int64Type, UInt32Type};
use datafusion::common::Result;

use super::all_rows::AllRows;
use super::{Kept, RowBuffer};
use crate::common::group_values::Numbering;

/// The last column of its rows is their count.
pub(crate) struct ValueCounts {
    types: Vec<DataType>,
    stage: Stage,
}

enum Stage {
    Counting(Tally),
    /// The rows that `take_first` left. A large state is taken in several pieces, so they are
    /// numbered again only if more rows come.
    Taking(AllRows),
}

struct Tally {
    /// Of the group, then the values.
    numbering: Numbering,
    counts: Vec<i64>,
}

impl Tally {
    fn new(types: &[DataType]) -> Result<Self> {
        let numbering = Numbering::new([&[DataType::UInt32], &types[..types.len() - 1]].concat())?;
        Ok(Self { numbering, counts: Vec::new() })
    }

    fn add(&mut self, columns: &[ArrayRef], groups: UInt32Array) -> Result<()> {
        let (values, counts) = columns.split_at(columns.len() - 1);
        let numbers = self.numbering.assign(&[&[Arc::new(groups) as ArrayRef], values].concat())?;
        self.counts.resize(self.numbering.len(), 0);
        for (number, count) in numbers.iter().zip(counts[0].as_primitive::<Int64Type>().values()) {
            self.counts[*number] += count;
        }
        Ok(())
    }
}

impl ValueCounts {
    /// `types` is what [`ValueCounts::columns`] gave.
    pub fn new(types: Vec<DataType>) -> Result<Self> {
        Ok(Self { stage: Stage::Counting(Tally::new(&types)?), types })
    }

    /// The kept columns for values of these types.
    pub fn columns(values: impl IntoIterator<Item = DataType>) -> Vec<DataType> {
        values.into_iter().chain([DataType::Int64]).collect()
    }

    /// `values`, each row counted once.
    pub fn once(mut values: Vec<ArrayRef>) -> Vec<ArrayRef> {
        values.push(Arc::new(Int64Array::from_value(1, values[0].len())));
        values
    }

    pub fn counts(kept: &Kept) -> &[i64] {
        kept.columns[kept.columns.len() - 1].as_primitive::<Int64Type>().values()
    }
}

impl RowBuffer for ValueCounts {
    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], _: usize) -> Result<()> {
        let groups = UInt32Array::from_iter_values(groups.iter().map(|group| *group as u32));
        match &mut self.stage {
            Stage::Counting(tally) => tally.add(columns, groups),
            Stage::Taking(rest) => {
                let (mut tally, (left_groups, left)) = (Tally::new(&self.types)?, rest.take_all()?);
                tally.add(&left, left_groups.into())?;
                tally.add(columns, groups)?;
                self.stage = Stage::Counting(tally);
                Ok(())
            }
        }
    }

    fn take_first(&mut self, count: usize) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        let Tally { numbering, counts } = match &mut self.stage {
            Stage::Counting(tally) => std::mem::replace(tally, Tally::new(&self.types)?),
            Stage::Taking(rest) => return rest.take_first(count),
        };
        let mut rest = AllRows::new(self.types.clone(), 0);
        let mut columns = numbering.into_values()?;
        let groups = columns.remove(0);
        columns.push(Arc::new(Int64Array::from(counts)));
        let first = rest.split_first(columns, groups.as_primitive::<UInt32Type>().values(), count);
        self.stage = Stage::Taking(rest);
        first
    }

    fn size(&self) -> usize {
        match &self.stage {
            Stage::Counting(own) => own.numbering.size() + own.counts.capacity() * size_of::<i64>(),
            Stage::Taking(rest) => rest.size(),
        }
    }
}
