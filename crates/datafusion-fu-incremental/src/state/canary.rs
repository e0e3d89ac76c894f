//! A tripwire for state whose meaning changed while its type and our version did not, as when a
//! crate below DataFusion changes a hash. Each node starts with every function's state over fixed
//! rows, which must merge with today's state as today's does.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int32Array, RecordBatch, RecordBatchOptions, new_null_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_plan::udaf::AggregateFunctionExpr;
use itertools::Itertools;

use super::Aggregation;

const ROWS: i32 = 64;
/// Enough to tell a function that is random from one that has changed.
const TRIALS: usize = 32;

#[derive(Debug)]
pub(super) struct Canary {
    trials: Vec<Trial>,
    pub states: RecordBatch,
}

#[derive(Debug)]
struct Trial {
    function: Arc<AggregateFunctionExpr>,
    has_keys: bool,
    rows: RecordBatch,
}

impl Canary {
    /// Leaves out a function that refuses the rows, such as one that merges sketches.
    pub fn new(aggregation: &Aggregation) -> Result<Self> {
        let columns = aggregation.row_schema.fields().iter().map(|f| fixed_values(f.data_type()));
        let rows = batch(Arc::clone(&aggregation.row_schema), columns.collect(), ROWS as usize)?;
        let (mut trials, mut states) = (Vec::new(), Vec::new());
        for function in aggregation.functions.iter().cloned() {
            let trial = Trial { function, has_keys: aggregation.has_keys(), rows: rows.clone() };
            if let Ok(state) = trial.state() {
                states.extend(state);
                trials.push(trial);
            }
        }
        let fields = states.iter().map(|state| Field::new("", state.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        Ok(Self { trials, states: batch(schema, states, 1)? })
    }

    pub fn accepts(&self, stored: &RecordBatch) -> bool {
        if stored.schema() != self.states.schema() || stored.num_rows() != 1 {
            return false;
        }
        let mut start = 0;
        self.trials.iter().all(|trial| {
            let width = trial.function.state_fields().map_or(0, |fields| fields.len());
            let own = start..start + width;
            start += width;
            let stored = &stored.columns()[own.clone()];
            stored == &self.states.columns()[own] || trial.accepts(stored)
        })
    }
}

impl Trial {
    fn accepts(&self, stored: &[ArrayRef]) -> bool {
        let fresh = || self.state().and_then(|state| self.merged_with_fresh(&state)).ok();
        let expected = fresh();
        self.merged_with_fresh(stored).ok() == expected || (0..TRIALS).any(|_| fresh() != expected)
    }

    fn state(&self) -> Result<Vec<ArrayRef>> {
        self.with_accumulator(|accumulator| {
            let order = self.function.order_bys().iter().map(|sort| Arc::clone(&sort.expr));
            let values: Vec<_> = (self.function.expressions().into_iter().chain(order))
                .map(|expr| expr.evaluate(&self.rows)?.into_array(self.rows.num_rows()))
                .try_collect()?;
            accumulator.update_batch(&values, &[0; ROWS as usize], None, 1)?;
            accumulator.state(EmitTo::All)
        })
    }

    fn merged_with_fresh(&self, state: &[ArrayRef]) -> Result<ArrayRef> {
        let fresh = self.state()?;
        self.with_accumulator(|accumulator| {
            accumulator.merge_batch(state, &[0], 1)?;
            accumulator.merge_batch(&fresh, &[0], 1)?;
            accumulator.evaluate(EmitTo::All)
        })
    }

    /// The kind that DataFusion would use. Some panic on state that is not theirs.
    fn with_accumulator<T>(
        &self,
        work: impl FnOnce(&mut dyn GroupsAccumulator) -> Result<T>,
    ) -> Result<T> {
        let function = Arc::clone(&self.function);
        let mut accumulator = match self.has_keys && function.groups_accumulator_supported() {
            true => function.create_groups_accumulator()?,
            false => Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())),
        };
        catch_unwind(AssertUnwindSafe(|| work(accumulator.as_mut())))
            .unwrap_or_else(|_| Err(internal_datafusion_err!("{} panicked", self.function.name())))
    }
}

fn fixed_values(data_type: &DataType) -> ArrayRef {
    let numbers: ArrayRef = Arc::new(Int32Array::from_iter_values(1..=ROWS));
    let by_way_of = |step| cast(&cast(&numbers, &step).ok()?, data_type).ok();
    let values = [DataType::Int32, DataType::Int64, DataType::Utf8].into_iter().find_map(by_way_of);
    values.unwrap_or_else(|| new_null_array(data_type, numbers.len()))
}

fn batch(schema: Arc<Schema>, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let rows = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &rows)?)
}
