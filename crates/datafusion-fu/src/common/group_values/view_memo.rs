//! Remembers the group of each string view, so that repeated text is hashed and compared once.
//!
//! Parquet decodes a dictionary page into views of one buffer: equal text there has equal views.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::take;
use datafusion::common::Result;
use datafusion::physical_plan::aggregates::group_values::GroupValues;

use super::interner::Interner;

/// Past this many views the memo has left the cache, and starts again.
const MAX_VIEWS: usize = 1 << 17;
/// After a batch in which no view repeats, this many go by without the memo.
const PAUSE: usize = 31;
/// No text is 4 GiB long.
const NULL_VIEW: u128 = u128::MAX;

#[derive(Default)]
pub(super) struct ViewMemo {
    /// What the views point into. Holding the buffers keeps their addresses from being reused.
    buffers: Vec<Buffer>,
    views: Interner<u128>,
    group_of_view: Vec<usize>,
    paused: usize,
}

impl ViewMemo {
    pub fn assign(
        &mut self,
        keys: &ArrayRef,
        all_keys: &mut dyn GroupValues,
        groups: &mut Vec<usize>,
    ) -> Result<()> {
        if self.paused > 0 {
            self.paused -= 1;
            return all_keys.intern(std::slice::from_ref(keys), groups);
        }
        let text = keys.as_string_view();
        let buffers = text.data_buffers();
        let is_same = self.buffers.len() == buffers.len()
            && self.buffers.iter().zip(buffers).all(|(old, new)| old.ptr_eq(new));
        if !is_same || self.group_of_view.len() > MAX_VIEWS {
            self.buffers = buffers.to_vec();
            self.views.clear();
            self.group_of_view.clear();
        }

        match text.nulls().filter(|nulls| nulls.null_count() > 0) {
            None => self.views.intern(text.views(), groups),
            Some(nulls) => {
                let mut views = text.views().to_vec();
                (!nulls.inner()).set_indices().for_each(|row| views[row] = NULL_VIEW);
                self.views.intern(&views, groups);
            }
        }
        let known = self.group_of_view.len();
        if self.views.keys.len() > known {
            let mut rows = groups.iter().zip(0..);
            let first_row = |new| rows.find(|(view, _)| **view == new).map(|(_, row)| row);
            let first_rows: Vec<u32> =
                (known..self.views.keys.len()).filter_map(first_row).collect();
            self.paused = if first_rows.len() == groups.len() { PAUSE } else { 0 };
            let mut new_groups = Vec::new();
            all_keys
                .intern(&[take(keys, &UInt32Array::from(first_rows), None)?], &mut new_groups)?;
            self.group_of_view.append(&mut new_groups);
        }
        groups.iter_mut().for_each(|view| *view = self.group_of_view[*view]);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.views.size() + self.group_of_view.capacity() * size_of::<usize>()
    }
}
