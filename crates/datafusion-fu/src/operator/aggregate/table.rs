//! Some groups, with their accumulators.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use itertools::Itertools;

use super::layout::{Argument, Layout};
use crate::operator::Grouper;
use crate::operator::memory::Claim;

/// Rows per call of an accumulator: their group numbers stay in the cache.
const STEP: usize = 16_384;

/// What one thread reuses from call to call.
#[derive(Default)]
pub(super) struct Scratch {
    groups: Vec<usize>,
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

pub(super) struct Table {
    layout: Arc<Layout>,
    grouper: Grouper,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    claim: Claim,
}

impl Table {
    pub fn new(layout: &Arc<Layout>, grouper: Grouper, claim: Claim) -> Result<Self> {
        let aggregates = layout.aggregates.iter();
        let accumulators =
            aggregates.map(|a| a.function.create_groups_accumulator()).try_collect()?;
        Ok(Self { layout: Arc::clone(layout), grouper, accumulators, claim })
    }

    pub fn group_count(&self) -> usize {
        self.grouper.group_count()
    }

    /// Whether the pool has room for the table as it now is.
    #[must_use]
    pub fn try_reserve(&mut self) -> bool {
        let accumulators: usize = self.accumulators.iter().map(|a| a.size()).sum();
        self.claim.try_resize(self.grouper.size() + accumulators)
    }

    /// Adds rows of the layout's carried columns.
    pub fn update(&mut self, rows: &RecordBatch, scratch: &mut Scratch) -> Result<()> {
        for start in (0..rows.num_rows()).step_by(STEP) {
            let rows = rows.slice(start, STEP.min(rows.num_rows() - start));
            self.grouper.assign(&rows.columns()[..self.layout.key_count()], &mut scratch.groups)?;
            for (aggregate, accumulator) in
                self.layout.aggregates.iter().zip(&mut self.accumulators)
            {
                let value = |argument: &Argument| match argument {
                    Argument::Column(index) => Ok(Arc::clone(rows.column(*index))),
                    Argument::Constant(value) => scratch.repeated(value, rows.num_rows()),
                };
                let values: Vec<_> = aggregate.arguments.iter().map(value).try_collect()?;
                let filter = aggregate.filter.map(|index| rows.column(index).as_boolean());
                accumulator.update_batch(
                    &values,
                    &scratch.groups,
                    filter,
                    self.grouper.group_count(),
                )?;
            }
        }
        Ok(())
    }

    /// Adds what [`Self::into_states`] gave.
    pub fn merge(&mut self, states: &RecordBatch, scratch: &mut Scratch) -> Result<()> {
        let (keys, mut rest) = states.columns().split_at(self.layout.key_count());
        self.grouper.assign(keys, &mut scratch.groups)?;
        for (aggregate, accumulator) in self.layout.aggregates.iter().zip(&mut self.accumulators) {
            let state;
            (state, rest) = rest.split_at(aggregate.state_width);
            accumulator.merge_batch(state, &scratch.groups, self.grouper.group_count())?;
        }
        Ok(())
    }

    pub fn into_states(self) -> Result<(RecordBatch, Claim)> {
        let schema = Arc::clone(&self.layout.state_schema);
        self.emit(schema, |accumulator| accumulator.state(EmitTo::All))
    }

    pub fn into_results(self, schema: SchemaRef) -> Result<(RecordBatch, Claim)> {
        self.emit(schema, |accumulator| Ok(vec![accumulator.evaluate(EmitTo::All)?]))
    }

    fn emit(
        self,
        schema: SchemaRef,
        columns_of: fn(&mut dyn GroupsAccumulator) -> Result<Vec<ArrayRef>>,
    ) -> Result<(RecordBatch, Claim)> {
        let mut columns = self.grouper.into_keys()?;
        for mut accumulator in self.accumulators {
            columns.extend(columns_of(accumulator.as_mut())?);
        }
        Ok((RecordBatch::try_new(schema, columns)?, self.claim))
    }
}
