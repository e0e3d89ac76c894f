//! Numbers distinct rows 0, 1, 2, ... under the pack's equality.

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array, new_empty_array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use itertools::Itertools;

use super::GroupIndexer;
use crate::common::canonical::{canonical, canonical_type};
use crate::common::kernels::{gc_views, joined};

pub(crate) struct Numbering {
    types: Vec<DataType>,
    indexer: GroupIndexer,
    /// Of the columns whose canonical form has another type: each number's first value, in pieces.
    originals: Vec<(usize, Vec<ArrayRef>)>,
    original_bytes: usize,
}

impl Numbering {
    pub fn new(types: Vec<DataType>) -> Result<Self> {
        let fields = types.iter().map(|t| Field::new("", canonical_type(t), true)).collect_vec();
        let changed = types.iter().positions(|t| canonical_type(t) != *t);
        let originals = changed.map(|index| (index, Vec::new())).collect();
        let indexer = GroupIndexer::new(&Schema::new(fields).into())?;
        Ok(Self { types, indexer, originals, original_bytes: 0 })
    }

    /// Each row's number, and how many numbers there are.
    pub fn of(columns: &[ArrayRef]) -> Result<(Vec<usize>, usize)> {
        GroupIndexer::number(&columns.iter().map(canonical).collect::<Result<Vec<_>>>()?)
    }

    pub fn assign(&mut self, columns: &[ArrayRef]) -> Result<Vec<usize>> {
        let (known, mut numbers) = (self.len(), Vec::new());
        let keys: Vec<_> = columns.iter().map(canonical).try_collect()?;
        self.indexer.assign(&keys, &mut numbers)?;
        if !self.originals.is_empty() && self.len() > known {
            let mut rows = vec![0; self.len() - known];
            for (row, number) in numbers.iter().enumerate().rev().filter(|(_, n)| **n >= known) {
                rows[number - known] = row as u32;
            }
            let rows = UInt32Array::from(rows);
            for (index, pieces) in &mut self.originals {
                let piece = gc_views(&take(&columns[*index], &rows, None)?)?;
                self.original_bytes += piece.get_array_memory_size();
                pieces.push(piece);
            }
        }
        Ok(numbers)
    }

    pub fn len(&self) -> usize {
        self.indexer.group_count()
    }

    pub fn size(&self) -> usize {
        self.indexer.size() + self.original_bytes
    }

    /// The distinct rows, in order of their numbers.
    pub fn into_values(self) -> Result<Vec<ArrayRef>> {
        if self.len() == 0 {
            return Ok(self.types.iter().map(new_empty_array).collect());
        }
        let mut columns = self.indexer.into_keys()?;
        for (index, pieces) in self.originals {
            columns[index] = joined(&pieces, &self.types[index])?;
        }
        Ok(columns)
    }
}
