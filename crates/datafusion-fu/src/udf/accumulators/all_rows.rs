//! Keeps every row.

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, make_array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::scalar::copy_array_data;
use itertools::Itertools;

use super::RowBuffer;
use crate::common::kernels::{ByGroup, gc_views, joined};

#[derive(Debug)]
pub(crate) struct AllRows {
    types: Vec<DataType>,
    /// Each column, in pieces.
    pieces: Vec<Vec<ArrayRef>>,
    groups: Vec<u32>,
    bytes: usize,
    /// What answering takes for each row, which is counted from the start.
    work_bytes: usize,
}

impl AllRows {
    pub fn new(types: Vec<DataType>, work_bytes: usize) -> Self {
        Self { pieces: vec![vec![]; types.len()], types, groups: vec![], bytes: 0, work_bytes }
    }

    /// The group of each row, and the columns.
    pub(super) fn take_all(&mut self) -> Result<(Vec<u32>, Vec<ArrayRef>)> {
        let emptied = Self::new(self.types.clone(), self.work_bytes);
        let Self { types, pieces, groups, .. } = std::mem::replace(self, emptied);
        let columns = pieces.into_iter().zip(&types).map(|(pieces, t)| joined(&pieces, t));
        Ok((groups, columns.try_collect()?))
    }

    /// Gives the rows of the first `count` groups, as [`RowBuffer::take_first`] does, and keeps the
    /// others.
    pub(super) fn split_first(
        &mut self,
        columns: Vec<ArrayRef>,
        groups: &[u32],
        count: usize,
    ) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        if count == 1 && groups.iter().all(|group| *group == 0) {
            return Ok((vec![groups.len()], columns));
        }
        let pick = |rows: Vec<u32>| {
            let rows = UInt32Array::from(rows);
            columns.iter().map(|column| take(column, &rows, None)).collect::<Result<Vec<_>, _>>()
        };
        let rows = groups.iter().map(|group| *group as usize).zip(0..);
        let later = rows.clone().filter_map(|(group, row)| Some((group.checked_sub(count)?, row)));
        let (later_groups, later_rows): (Vec<usize>, _) = later.unzip();
        if let Some(last) = later_groups.iter().max() {
            self.offer(&pick(later_rows)?, &later_groups, last + 1)?;
        }
        let first = ByGroup::new(count, rows.filter(|(group, _)| *group < count));
        Ok((
            first.bounds.windows(2).map(|bounds| bounds[1] - bounds[0]).collect(),
            pick(first.items)?,
        ))
    }
}

impl RowBuffer for AllRows {
    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], _: usize) -> Result<()> {
        for (pieces, column) in self.pieces.iter_mut().zip(columns).filter(|_| !groups.is_empty()) {
            // A slice would hold on to its whole batch.
            let copy = gc_views(&make_array(copy_array_data(&column.to_data())))?;
            self.bytes += copy.get_array_memory_size();
            pieces.push(copy);
        }
        self.groups.extend(groups.iter().map(|group| *group as u32));
        Ok(())
    }

    fn take_first(&mut self, count: usize) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        let (groups, columns) = self.take_all()?;
        self.split_first(columns, &groups, count)
    }

    fn size(&self) -> usize {
        self.bytes + self.groups.capacity() * size_of::<u32>() + self.groups.len() * self.work_bytes
    }
}
