//! A frame that slides, for an aggregate that can merge states but cannot take a row back.
//!
//! The frame is some *older* rows, which only leave, and the *newer* ones, which only come. States of
//! the older rows' tails are kept at halving distances, so a frame of N rows holds about log N states,
//! and each row goes into about that many.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use itertools::Itertools;

/// Reading this many rows again costs about as much as a state does.
const STEP: usize = 64;

/// [`AccumulatorArgs`] that can be kept, to make accumulators later.
#[derive(Debug)]
pub(crate) struct OwnedArgs {
    result: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
    order: Vec<PhysicalSortExpr>,
    pub is_distinct: bool,
}

impl OwnedArgs {
    pub fn new(call: &AccumulatorArgs) -> Self {
        Self {
            result: Arc::clone(&call.return_field),
            schema: call.schema.clone(),
            exprs: call.exprs.to_vec(),
            fields: call.expr_fields.to_vec(),
            order: call.order_bys.to_vec(),
            is_distinct: call.is_distinct,
        }
    }

    pub fn borrowed(&self) -> AccumulatorArgs<'_> {
        AccumulatorArgs {
            return_field: Arc::clone(&self.result),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &self.order,
            is_reversed: false,
            name: "",
            is_distinct: self.is_distinct,
            exprs: &self.exprs,
            expr_fields: &self.fields,
        }
    }
}

type Fresh = Box<dyn Fn() -> Result<Box<dyn Accumulator>> + Send + Sync>;

/// The state of the older rows from `start` on.
struct Tail {
    start: usize,
    state: Vec<ArrayRef>,
}

pub(crate) struct Sliding {
    fresh: Fresh,
    older: Vec<ArrayRef>,
    /// The older rows that have left.
    gone: usize,
    /// The shortest comes first.
    tails: Vec<Tail>,
    newer: Vec<Vec<ArrayRef>>,
    of_newer: Box<dyn Accumulator>,
}

impl Sliding {
    /// The accumulators of `fresh` must stay as they are when their state is read.
    pub fn boxed(
        fresh: impl Fn() -> Result<Box<dyn Accumulator>> + Send + Sync + 'static,
    ) -> Result<Box<dyn Accumulator>> {
        let (of_newer, fresh) = (fresh()?, Box::new(fresh));
        let (older, tails, newer) = Default::default();
        Ok(Box::new(Self { fresh, older, gone: 0, tails, newer, of_newer }))
    }

    fn older_count(&self) -> usize {
        self.older.first().map_or(0, Array::len)
    }

    fn tail_start(&self) -> usize {
        self.tails.last().map_or(self.older_count(), |tail| tail.start)
    }

    /// An accumulator that has seen the older rows from `start` on.
    fn tail_from(&self, start: usize) -> Result<Box<dyn Accumulator>> {
        let (mut all, count) = ((self.fresh)()?, self.tail_start() - start);
        if count > 0 {
            all.update_batch(&self.older.iter().map(|c| c.slice(start, count)).collect_vec())?;
        }
        self.tails.last().map_or(Ok(()), |tail| all.merge_batch(&tail.state))?;
        Ok(all)
    }

    fn age(&mut self) -> Result<()> {
        let newer = std::mem::take(&mut self.newer);
        let column = |at: usize| concat(&newer.iter().map(|rows| rows[at].as_ref()).collect_vec());
        self.gone -= self.older_count();
        self.older = (0..newer.first().map_or(0, Vec::len)).map(column).try_collect()?;
        self.tails.clear();
        self.of_newer = (self.fresh)()?;
        Ok(())
    }
}

fn state_of(accumulator: &mut dyn Accumulator) -> Result<Vec<ArrayRef>> {
    accumulator.state()?.iter().map(ScalarValue::to_array).collect()
}

impl Accumulator for Sliding {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if values[0].is_empty() {
            return Ok(());
        }
        self.newer.push(values.to_vec());
        self.of_newer.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.gone += values[0].len();
        if self.gone > self.older_count() {
            self.age()?;
        }
        self.tails.truncate(self.tails.partition_point(|tail| tail.start >= self.gone));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.gone >= self.older_count() {
            return self.of_newer.evaluate();
        }
        while self.tail_start() - self.gone > STEP {
            let start = self.gone.midpoint(self.tail_start());
            let state = state_of(self.tail_from(start)?.as_mut())?;
            self.tails.push(Tail { start, state });
        }
        let mut all = self.tail_from(self.gone)?;
        if !self.newer.is_empty() {
            all.merge_batch(&state_of(self.of_newer.as_mut())?)?;
        }
        all.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a frame has no state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a frame has no state")
    }

    fn size(&self) -> usize {
        let held = self.older.iter().chain(self.tails.iter().flat_map(|tail| &tail.state));
        held.map(Array::get_array_memory_size).sum::<usize>()
            + self.of_newer.size()
            + self.newer.len() * self.older.len().max(1) * size_of::<ArrayRef>()
    }
}

impl fmt::Debug for Sliding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sliding").finish_non_exhaustive()
    }
}
