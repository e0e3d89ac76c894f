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
    /// Of the group, then the values.
    numbering: Numbering,
    counts: Vec<i64>,
    /// The rows that `take_first` left, in place of those two. A large state is taken in several
    /// pieces, so they are numbered again only if more rows come.
    rest: Option<Box<AllRows>>,
}

impl ValueCounts {
    /// `types` is what [`ValueCounts::columns`] gave.
    pub fn new(types: Vec<DataType>) -> Result<Self> {
        let numbering = Numbering::new([&[DataType::UInt32], &types[..types.len() - 1]].concat())?;
        Ok(Self { types, numbering, counts: Vec::new(), rest: None })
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

impl RowBuffer for ValueCounts {
    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], _: usize) -> Result<()> {
        if let Some(mut rest) = self.rest.take() {
            let (groups, columns) = rest.take_all()?;
            self.add(&columns, groups.into())?;
        }
        self.add(columns, UInt32Array::from_iter_values(groups.iter().map(|group| *group as u32)))
    }

    fn take_first(&mut self, count: usize) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        if let Some(rest) = &mut self.rest {
            return rest.take_first(count);
        }
        let emptied = Self::new(self.types.clone())?;
        let Self { numbering, counts, .. } = std::mem::replace(self, emptied);
        let mut columns = numbering.into_values()?;
        let groups = columns.remove(0);
        columns.push(Arc::new(Int64Array::from(counts)));
        let rest = self.rest.insert(Box::new(AllRows::new(self.types.clone(), 0)));
        rest.split_first(columns, groups.as_primitive::<UInt32Type>().values(), count)
    }

    fn size(&self) -> usize {
        let rest = self.rest.as_ref().map_or(0, |rest| rest.size());
        rest + self.numbering.size() + self.counts.capacity() * size_of::<i64>()
    }
}
