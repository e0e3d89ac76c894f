//! The state machine of `funnel`, with which `funnel_summary` starts too.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;

use super::chain::{Chain, Events};
use super::{STEPS, SUMMARY};
use crate::common::kernels::NO_ROW;
use crate::exec::keyed::{Held, KeyedScan, Output, Piece, one_batch};
use crate::functions::events::flags::{MAX_FLAGS, flags_in};
use crate::functions::events::job::{FLAGS, Job, Passes, ROW, Setup, TIME};
use crate::functions::events::time::{Tick, elapsed, ticks};
use crate::udf::constant;

/// Adds each key's level, and the time of each step.
pub(in crate::functions::events) static FUNNEL: Job =
    Job { required: &[TIME, FLAGS], ..Job::new("funnel", FunnelScan::start) };

/// Gives rows of a step, a time that one key took to it, and a count of keys that reached it. A row
/// has either the time or the count.
pub(in crate::functions::events) static STEP_TIMES: Job = Job {
    function: SUMMARY,
    passes: Passes::Nothing,
    required: &[TIME, FLAGS],
    ..Job::new("funnel_times", FunnelScan::start)
};

struct FunnelScan {
    job: &'static Job,
    step_count: usize,
    time: usize,
    flags: Option<usize>,
    keys: Vec<usize>,
    chain: Chain,
}

impl FunnelScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        let steps = constant::at_least_one(setup.function(), STEPS, setup.required(STEPS)?)?;
        let step_count = MAX_FLAGS.min(steps as usize);
        Ok(Box::new(Self {
            job: setup.job,
            step_count,
            time: setup.input(TIME)?.place,
            flags: setup.place(FLAGS),
            keys: setup.places(ROW),
            chain: Chain::new(step_count, setup.limit("within")?, setup.flag("strict")?),
        }))
    }

    /// `steps` has, for each step, the row of each key or [`NO_ROW`].
    fn step_times(
        &self,
        time: &DataType,
        times: &[Tick],
        steps: &[Vec<u32>],
    ) -> Result<Vec<ArrayRef>> {
        let (mut numbers, mut pairs, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for (step, rows) in steps.iter().enumerate() {
            if let Some(before) = step.checked_sub(1) {
                let reached = steps[before].iter().zip(rows).filter(|(_, row)| **row != NO_ROW);
                pairs.extend(reached.map(|(a, b)| Some([a, b].map(|row| times[*row as usize]))));
                counts.resize(pairs.len(), 0);
            }
            pairs.push(None);
            counts.push(rows.iter().filter(|row| **row != NO_ROW).count() as i64);
            numbers.resize(pairs.len(), step as i64 + 1);
        }
        let times = elapsed(self.job.function, time, &pairs)?;
        Ok(vec![Arc::new(Int64Array::from(numbers)), times, Arc::new(Int64Array::from(counts))])
    }
}

impl KeyedScan for FunnelScan {
    fn scan(&mut self, piece: &Piece, held: &mut Held) -> Result<Output> {
        let time = piece.column(self.time);
        let (times, flags) = (ticks(self.job.function, time)?, flags_in(piece, self.flags, 0));
        let events = Events { times: &times, steps: &flags };
        let (mut levels, mut steps) = (Vec::new(), vec![Vec::new(); self.step_count]);
        for (rows, is_last) in piece.keys() {
            self.chain.add(&events, rows, (!is_last).then_some(&mut *held));
            if is_last && !self.chain.rows.is_empty() {
                levels.push(self.chain.rows.len() as i64);
                for (step, rows) in steps.iter_mut().enumerate() {
                    rows.push(self.chain.rows.get(step).copied().unwrap_or(NO_ROW));
                }
                self.chain.next_key();
            }
        }
        if self.job.passes == Passes::Nothing {
            return self.step_times(time.data_type(), &times, &steps).map(one_batch);
        }
        let mut columns = piece.take(&self.keys, &steps[0])?;
        columns.push(Arc::new(Int64Array::from(levels)));
        for rows in &steps {
            columns.extend(piece.take(&[self.time], rows)?);
        }
        Ok(one_batch(columns))
    }
}
