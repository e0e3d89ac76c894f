//! An [`AggregateSpec`] as DataFusion's accumulators.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::rules::selected_rows;
use super::{AggregateSpec, BarRequest, Kept, Rows};
use crate::common::kernels::{covered, offsets_of};

fn row_fields(columns: &[DataType]) -> Fields {
    let field = |(index, t): (_, &DataType)| Field::new(format!("c{index}"), t.clone(), true);
    columns.iter().enumerate().map(field).collect()
}

pub(crate) fn state_type(columns: &[DataType]) -> DataType {
    DataType::new_list(DataType::Struct(row_fields(columns)), true)
}

pub(crate) struct ManyGroups {
    spec: AggregateSpec,
    fields: Fields,
    group_count: usize,
}

impl ManyGroups {
    pub fn new(spec: AggregateSpec, kept: &[DataType]) -> Self {
        Self { spec, fields: row_fields(kept), group_count: 0 }
    }

    /// As [`super::Screen::read_bars`].
    pub fn read_bars(accumulator: &mut dyn Any, request: BarRequest) {
        if let Some(this) = accumulator.downcast_mut::<Self>() {
            this.group_count = request.group_count;
            this.spec.buffer.get_mut().read_bars(request);
        }
    }

    fn prepare(&self, arguments: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Rows> {
        let passed = Rows::without(arguments.to_vec(), selected_rows(None, filter))?;
        let Rows { columns, sources } = (self.spec.prepare)(&passed.columns)?;
        let sources = match (passed.sources, sources) {
            (Some(passed), Some(made)) => Some(made.unary(|row| passed.value(row as usize))),
            (passed, made) => passed.or(made),
        };
        Ok(Rows { columns, sources })
    }

    fn offer(&mut self, columns: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.group_count = group_count;
        self.spec.buffer.get_mut().offer(columns, groups, group_count)
    }

    fn offer_kept(&mut self, kept: &Kept, groups: &[usize], group_count: usize) -> Result<()> {
        let groups = groups.iter().zip(kept.offsets.lengths());
        let groups: Vec<_> = groups.flat_map(|(group, n)| std::iter::repeat_n(*group, n)).collect();
        self.offer(&kept.columns, &groups, group_count)
    }

    fn take(&mut self, emit_to: EmitTo) -> Result<Kept> {
        let groups = match emit_to {
            EmitTo::All => self.group_count,
            EmitTo::First(groups) => groups,
        };
        self.group_count = self.group_count.saturating_sub(groups);
        let (lengths, columns) = self.spec.buffer.get_mut().take_first(groups)?;
        Ok(Kept { offsets: offsets_of(lengths)?, columns })
    }

    fn as_state(&self, kept: &Kept) -> Result<ArrayRef> {
        // A row may have no columns, so the count is given apart.
        let (columns, count) = (kept.columns.clone(), kept.offsets.lengths().sum());
        kept.lists(Arc::new(StructArray::try_new_with_length(
            self.fields.clone(),
            columns,
            None,
            count,
        )?))
    }
}

impl GroupsAccumulator for ManyGroups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let Rows { columns, sources } = self.prepare(values, filter)?;
        let of_rows: Option<Vec<_>> =
            sources.map(|rows| rows.values().iter().map(|row| groups[*row as usize]).collect());
        self.offer(&columns, of_rows.as_deref().unwrap_or(groups), group_count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        let lists = states[0].as_list::<i32>();
        let (offsets, rows) = covered(lists.offsets(), lists.values());
        self.offer_kept(
            &Kept { offsets, columns: rows.as_struct().columns().into() },
            groups,
            count,
        )
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let kept = self.take(emit_to)?;
        (self.spec.answer)(&kept)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let kept = self.take(emit_to)?;
        Ok(vec![self.as_state(&kept)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let Rows { columns, sources } = self.prepare(values, filter)?;
        let mut lengths = vec![usize::from(sources.is_none()); values[0].len()];
        sources.iter().flat_map(|rows| rows.values()).for_each(|row| lengths[*row as usize] += 1);
        Ok(vec![self.as_state(&Kept { offsets: offsets_of(lengths)?, columns })?])
    }

    fn size(&self) -> usize {
        self.spec.buffer.lock().size()
    }
}

/// For a query with no GROUP BY, and for windows.
pub(crate) struct OneGroup {
    groups: ManyGroups,
    /// The rows since they were last read. They go back to the buffer only if more come.
    read: Option<Kept>,
}

impl OneGroup {
    pub fn new(groups: ManyGroups) -> Self {
        Self { groups, read: None }
    }

    fn resume(&mut self) -> Result<&mut ManyGroups> {
        if let Some(kept) = self.read.take() {
            self.groups.offer_kept(&kept, &[0], 1)?;
        }
        Ok(&mut self.groups)
    }

    fn kept(&mut self) -> Result<Kept> {
        let kept = self.read.take().map_or_else(|| self.groups.take(EmitTo::First(1)), Ok)?;
        Ok(self.read.insert(kept).clone())
    }
}

impl fmt::Debug for OneGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OneGroup").field(&self.groups.fields).finish()
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.resume()?.update_batch(values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.resume()?.merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let kept = self.kept()?;
        ScalarValue::try_from_array(&(self.groups.spec.answer)(&kept)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let kept = self.kept()?;
        Ok(vec![ScalarValue::List(self.groups.as_state(&kept)?.as_list().clone().into())])
    }

    fn size(&self) -> usize {
        let read = self.read.iter().flat_map(|kept| &kept.columns);
        self.groups.size() + read.map(Array::get_array_memory_size).sum::<usize>()
    }
}
