//! Aggregates whose state is a list of rows for each group.
//!
//! An [`AggregateSpec`] turns arguments into rows, has a [`RowBuffer`] reduce them, and answers
//! from what is left. Partial states are such rows too, so merging needs no code of its own.

mod accumulator;
mod all_rows;
mod bars;
pub mod collect;
mod counts;
mod ranking;
pub mod rules;
mod screen;
mod sliding;
mod top_rows;

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{concat, filter};
use datafusion::common::Result;
use itertools::Itertools;
use parking_lot::Mutex;

pub(crate) use accumulator::{ManyGroups, OneGroup, state_type};
pub(crate) use all_rows::AllRows;
pub(crate) use bars::Bars;
pub(crate) use counts::ValueCounts;
pub(crate) use ranking::{Candidate, gather};
pub(crate) use screen::{BarRequest, Screen, UNORDERED};
pub(crate) use sliding::{OwnedArgs, Sliding};
pub(crate) use top_rows::TopRows;

use crate::common::kernels::{list_of, lists_with, owners, ranges, unpacked};

/// Holds the rows of each group that can still matter.
pub(crate) trait RowBuffer: Send {
    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()>;

    /// Removes the first `groups` groups. Gives how many rows each has, and those rows.
    fn take_first(&mut self, groups: usize) -> Result<(Vec<usize>, Vec<ArrayRef>)>;

    fn size(&self) -> usize;

    /// Only for a buffer whose aggregate has a [`Screen`].
    fn read_bars(&mut self, _request: BarRequest) {}
}

/// Rows to keep, made from a batch of arguments.
#[derive(Debug)]
pub(crate) struct Rows {
    pub columns: Vec<ArrayRef>,
    /// Ascending: the row of the arguments that each came from, unless each gave exactly one.
    pub sources: Option<UInt32Array>,
}

impl Rows {
    pub fn all(columns: Vec<ArrayRef>) -> Self {
        Self { columns, sources: None }
    }

    pub fn without(columns: Vec<ArrayRef>, nulls: Option<NullBuffer>) -> Result<Self> {
        let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) else {
            return Ok(Self::all(columns));
        };
        let sources = Some(nulls.valid_indices().map(|row| row as u32).collect());
        let passes = BooleanArray::new(nulls.into_inner(), None);
        let columns = columns.iter().map(|column| filter(column, &passes)).try_collect()?;
        Ok(Self { columns, sources })
    }
}

/// The kept rows, group after group.
#[derive(Debug, Clone)]
pub(crate) struct Kept {
    pub offsets: OffsetBuffer<i32>,
    pub columns: Vec<ArrayRef>,
}

impl Kept {
    pub fn groups(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        ranges(&self.offsets)
    }

    /// Each row's group.
    pub fn owners(&self) -> ArrayRef {
        Arc::new(owners(&self.offsets))
    }

    /// Each group's part of `items`, which has one for each row.
    pub fn lists(&self, items: ArrayRef) -> Result<ArrayRef> {
        list_of(self.offsets.clone(), items, None)
    }

    /// A list for each group, of what `items` makes of its columns. For few, large groups.
    pub fn list_each(&self, items: impl Fn(&[ArrayRef]) -> Result<ArrayRef>) -> Result<ArrayRef> {
        let of_group = |rows: Range<usize>| {
            items(&self.columns.iter().map(|c| c.slice(rows.start, rows.len())).collect_vec())
        };
        // The empty one gives the type where there is no group.
        let lists: Vec<_> =
            self.groups().chain(std::iter::once(0..0)).map(of_group).try_collect()?;
        let all = concat(&lists.iter().map(AsRef::as_ref).collect_vec())?;
        lists_with(lists.iter().map(Array::len).take(lists.len() - 1), all, None)
    }
}

type Prepare = Box<dyn Fn(&[ArrayRef]) -> Result<Rows> + Send + Sync>;
type Answer = Box<dyn Fn(&Kept) -> Result<ArrayRef> + Send + Sync>;

pub(crate) struct AggregateSpec {
    prepare: Prepare,
    /// Never contended: an accumulator must be `Sync`, and DataFusion's grouping is not.
    buffer: Mutex<Box<dyn RowBuffer>>,
    answer: Answer,
}

impl AggregateSpec {
    pub fn new(
        prepare: impl Fn(&[ArrayRef]) -> Result<Rows> + Send + Sync + 'static,
        buffer: impl RowBuffer + 'static,
        answer: impl Fn(&Kept) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self {
            prepare: Box::new(prepare),
            buffer: Mutex::new(Box::new(buffer)),
            answer: Box::new(answer),
        }
    }

    /// Spares `prepare` from dictionaries and runs.
    pub fn on_unpacked_arguments(self) -> Self {
        let prepare = self.prepare;
        let prepare = move |arguments: &[ArrayRef]| {
            prepare(&arguments.iter().map(unpacked).collect::<Result<Vec<_>>>()?)
        };
        Self { prepare: Box::new(prepare), ..self }
    }
}
