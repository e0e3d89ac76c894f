//! An accumulator that holds every row of each group, and answers from all of them at the end.

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, ListArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use crate::udf::Call;

type Answer = Box<dyn Fn(&ListArray) -> Result<ArrayRef> + Send>;

/// DataFusion's `array_agg` of the first argument, with a last step of ours.
pub(crate) struct Collector {
    rows: Box<dyn GroupsAccumulator>,
    answer: Answer,
}

impl Collector {
    /// `answer` gets a list of rows for each group, and gives a value for each.
    pub fn boxed(
        call: AccumulatorArgs,
        answer: impl Fn(&ListArray) -> Result<ArrayRef> + Send + 'static,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        let rows = array_agg_udaf().create_groups_accumulator(call)?;
        Ok(Box::new(Self { rows, answer: Box::new(answer) }))
    }

    pub fn state(call: &Call) -> DataType {
        DataType::new_list(call.fields[0].data_type().clone(), true)
    }
}

impl GroupsAccumulator for Collector {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.rows.update_batch(&values[..1], groups, filter, group_count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.rows.merge_batch(states, groups, count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        (self.answer)(self.rows.evaluate(emit_to)?.as_list())
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.rows.state(emit_to)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.rows.convert_to_state(&values[..1], filter)
    }

    fn size(&self) -> usize {
        self.rows.size()
    }
}
