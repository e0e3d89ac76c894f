//! Keeps one sketch for each group.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, LargeBinaryArray, UInt32Array, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::common::kernels::picked;
use crate::udf::Call;
use crate::udf::accumulators::{Kept, RowBuffer};

pub(super) trait Sketch: Sized + Send + Sync + 'static {
    /// Takes in one row of the kept columns. The first holds a sketch's bytes, or NULL.
    fn absorb(
        sketch: &mut Option<Self>,
        call: &Call,
        columns: &[ArrayRef],
        row: usize,
    ) -> Result<()>;
    fn into_bytes(self) -> Vec<u8>;
    fn heap_size(&self) -> usize;
}

pub(super) struct Sketches<S> {
    call: Call,
    types: Vec<DataType>,
    groups: Vec<Option<S>>,
    heap_size: usize,
}

impl<S> Sketches<S> {
    pub fn new(call: Call, types: Vec<DataType>) -> Self {
        Self { call, types, groups: Vec::new(), heap_size: 0 }
    }
}

impl<S: Sketch> RowBuffer for Sketches<S> {
    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.groups.resize_with(group_count, || None);
        for (row, group) in groups.iter().enumerate() {
            let sketch = &mut self.groups[*group];
            let before = sketch.as_ref().map_or(0, S::heap_size);
            S::absorb(sketch, &self.call, columns, row)?;
            self.heap_size = self.heap_size + sketch.as_ref().map_or(0, S::heap_size) - before;
        }
        Ok(())
    }

    fn take_first(&mut self, groups: usize) -> Result<(Vec<usize>, Vec<ArrayRef>)> {
        self.groups.resize_with(groups.max(self.groups.len()), || None);
        let later = self.groups.split_off(groups);
        let taken = std::mem::replace(&mut self.groups, later);
        self.heap_size -= taken.iter().flatten().map(S::heap_size).sum::<usize>();
        let lengths = taken.iter().map(|sketch| usize::from(sketch.is_some())).collect();
        let sketches: LargeBinaryArray =
            taken.into_iter().flatten().map(S::into_bytes).map(Some).collect();
        let count = sketches.len();
        let others = self.types[1..].iter().map(|data_type| new_null_array(data_type, count));
        Ok((lengths, [Arc::new(sketches) as ArrayRef].into_iter().chain(others).collect()))
    }

    fn size(&self) -> usize {
        self.groups.capacity() * size_of::<Option<S>>() + self.heap_size
    }
}

/// Each group's sketch, or NULL.
pub(super) fn one_each(kept: &Kept) -> Result<ArrayRef> {
    let rows = kept.groups().map(|mut rows| rows.next().map(|row| row as u32));
    picked(&kept.columns[0], rows.collect::<UInt32Array>())
}
