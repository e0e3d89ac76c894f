//! The counter as DataFusion's accumulators. A group's state is its values, each after its
//! length, or NULL once it has reached the cap.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, LargeBinaryBuilder, UInt32Array,
};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::counter::Counter;
use crate::common::canonical::{canonical, canonical_type};
use crate::common::kernels::{normalized_keys, words_are_exact};
use crate::udf::accumulators::rules::for_each_selected_row;
use crate::udf::accumulators::{BarRequest, UNORDERED};

#[derive(Debug)]
pub(super) struct CappedCount {
    cap: u64,
    value_type: DataType,
    counter: Counter,
}

impl CappedCount {
    pub fn new(cap: u64, value_type: &DataType) -> Self {
        let value_type = canonical_type(value_type);
        Self { cap, counter: Counter::new(cap, words_are_exact(&value_type)), value_type }
    }

    /// A full group takes no more rows.
    pub fn read_bars(accumulator: &mut dyn Any, request: BarRequest) {
        let Some(Self { counter, .. }) = accumulator.downcast_mut() else { return };
        counter.grow_to(request.group_count);
        counter.warm(request.groups);
        for (group, place) in request.groups.iter().zip(request.places) {
            request.bars.set(*place as usize, UNORDERED - u64::from(counter.is_full(*group)));
        }
    }

    fn add(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        // Rows of full groups, which soon are most rows, are not even read.
        let (mut rows, mut count) = (vec![0_u32; groups.len() + 1], 0);
        for_each_selected_row(groups.len(), values.logical_nulls().as_ref(), filter, |row| {
            rows[count] = row as u32;
            count += usize::from(!self.counter.is_full(groups[row]));
        });
        if count == 0 {
            return Ok(());
        }
        rows.truncate(count);
        let (values, groups) = match count == groups.len() {
            true => (canonical(values)?, Cow::Borrowed(groups)),
            false => {
                let groups = rows.iter().map(|row| groups[*row as usize]).collect();
                (canonical(&take(values, &UInt32Array::from(rows), None)?)?, groups)
            }
        };
        let each = groups.iter().copied();
        match &self.value_type {
            word if words_are_exact(word) => {
                self.counter.add_words(&groups, &normalized_keys(&values, SortOptions::default()));
            }
            DataType::Utf8View => {
                self.counter.add_all(each.zip(values.as_string_view().bytes_iter()))
            }
            other => {
                let converter = RowConverter::new(vec![SortField::new(other.clone())])?;
                let rows = converter.convert_columns(&[values])?;
                self.counter.add_all(each.zip(rows.iter().map(|row| row.data())));
            }
        }
        Ok(())
    }

    fn merge(&mut self, states: &dyn Array, groups: &[usize]) {
        let states = states.as_binary::<i64>();
        let values = states.iter().zip(groups).flat_map(|(state, group)| {
            values_in(state.unwrap_or_default()).map(move |value| (*group, value))
        });
        self.counter.add_all(values);
        let full = groups.iter().enumerate().filter(|(row, _)| states.is_null(*row));
        full.for_each(|(_, group)| self.counter.fill(*group));
    }

    fn states(&self, groups: usize) -> ArrayRef {
        let (mut states, mut state) = (LargeBinaryBuilder::new(), Vec::new());
        self.counter.for_each_group(groups, |group, values| {
            state.clear();
            for value in values {
                state.extend((value.len() as u32).to_le_bytes());
                state.extend(value);
            }
            states.append_option((!self.counter.is_full(group)).then_some(&state));
        });
        Arc::new(states.finish())
    }

    fn emit(&mut self, emit_to: EmitTo, output: impl Fn(&Self, usize) -> ArrayRef) -> ArrayRef {
        let groups = match emit_to {
            EmitTo::All => self.counter.group_count(),
            EmitTo::First(groups) => groups,
        };
        let output = output(self, groups);
        self.counter.remove_first(groups);
        output
    }
}

fn values_in(mut state: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = state.split_first_chunk()?;
        let value;
        (value, state) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some(value)
    })
}

impl GroupsAccumulator for CappedCount {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.counter.grow_to(group_count);
        self.counter.warm(groups);
        self.add(&values[0], groups, filter)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.counter.grow_to(group_count);
        self.merge(&states[0], groups);
        Ok(())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        Ok(self.emit(emit_to, |this, groups| {
            let counts = (0..groups).map(|group| this.counter.count(group) as i64);
            Arc::new(Int64Array::from_iter_values(counts))
        }))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.emit(emit_to, Self::states)])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows: Vec<usize> = (0..values[0].len()).collect();
        let mut one_each = Self::new(self.cap, &self.value_type);
        GroupsAccumulator::update_batch(&mut one_each, values, &rows, filter, rows.len())?;
        Ok(vec![one_each.states(rows.len())])
    }

    fn size(&self) -> usize {
        self.counter.size()
    }
}

impl Accumulator for CappedCount {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::update_batch(self, values, &vec![0; values[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        GroupsAccumulator::merge_batch(self, states, &vec![0; states[0].len()], 1)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.counter.grow_to(1);
        Ok((self.counter.count(0) as i64).into())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.counter.grow_to(1);
        Ok(vec![ScalarValue::try_from_array(&self.states(1), 0)?])
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.counter.size()
    }
}
