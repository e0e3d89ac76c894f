//! The accumulators of an aggregation, fed from its carried columns.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use itertools::Itertools;

use super::layout::{Argument, Layout};
use crate::udf::accumulators::{BarRequest, Screen};

/// What one thread reuses from call to call.
#[derive(Default)]
pub(super) struct Scratch {
    /// The group of each row at hand.
    pub groups: Vec<usize>,
    constants: HashMap<ScalarValue, ArrayRef>,
}

impl Scratch {
    fn repeated(&mut self, value: &ScalarValue, rows: usize) -> Result<ArrayRef> {
        if let Some(array) = self.constants.get(value).filter(|array| array.len() >= rows) {
            return Ok(array.slice(0, rows));
        }
        self.constants.insert(value.clone(), value.to_array_of_size(rows.next_power_of_two())?);
        self.repeated(value, rows)
    }
}

pub(super) struct Accumulators {
    layout: Arc<Layout>,
    each: Vec<Box<dyn GroupsAccumulator>>,
}

impl Accumulators {
    pub fn new(layout: &Arc<Layout>) -> Result<Self> {
        let each = layout.aggregates.iter().map(|aggregate| {
            let function = Arc::clone(&aggregate.function);
            match function.groups_accumulator_supported() {
                true => function.create_groups_accumulator(),
                false => Ok(Box::new(GroupsAccumulatorAdapter::new(move || {
                    function.create_accumulator()
                })) as _),
            }
        });
        Ok(Self { layout: Arc::clone(layout), each: each.try_collect()? })
    }

    pub fn size(&self) -> usize {
        self.each.iter().map(|accumulator| accumulator.size()).sum()
    }

    /// Adds `rows` to the groups in `scratch`, of which there are `count` in all.
    pub fn update(
        &mut self,
        rows: &RecordBatch,
        count: usize,
        scratch: &mut Scratch,
    ) -> Result<()> {
        for (aggregate, accumulator) in self.layout.aggregates.iter().zip(&mut self.each) {
            let value = |argument: &Argument| match argument {
                Argument::Column(index) => Ok(Arc::clone(rows.column(*index))),
                Argument::Constant(value) => scratch.repeated(value, rows.num_rows()),
            };
            let values: Vec<_> = aggregate.arguments.iter().map(value).try_collect()?;
            let filter = aggregate.filter.map(|index| rows.column(index).as_boolean());
            accumulator.update_batch(&values, &scratch.groups, filter, count)?;
        }
        Ok(())
    }

    /// `screen` is that of the only aggregate.
    pub fn read_bars(&mut self, screen: Screen, request: BarRequest) {
        (screen.read_bars)(self.each[0].as_mut(), request);
    }

    /// Adds what [`Self::states`] gave.
    pub fn merge(&mut self, mut states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        for (aggregate, accumulator) in self.layout.aggregates.iter().zip(&mut self.each) {
            let state;
            (state, states) = states.split_at(aggregate.state_width);
            accumulator.merge_batch(state, groups, count)?;
        }
        Ok(())
    }

    pub fn states(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        self.each.iter_mut().map(|accumulator| accumulator.state(groups)).flatten_ok().collect()
    }

    pub fn results(&mut self, groups: EmitTo) -> Result<Vec<ArrayRef>> {
        self.each.iter_mut().map(|accumulator| accumulator.evaluate(groups)).collect()
    }
}
