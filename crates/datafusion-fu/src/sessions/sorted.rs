//! Numbers the sessions of events that come in order of key and time, batch after batch.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int64Array, UInt32Array};
use datafusion::arrow::compute::{concat, partition, take};
use datafusion::common::Result;
use itertools::Itertools;

use super::clock::Clock;
use super::cutter::{Cutter, Output};

pub(super) struct SortedEvents {
    clock: Clock,
    /// The latest key, its cutter, and the start of its latest session.
    key: Vec<ArrayRef>,
    cutter: Cutter,
    start: Option<ArrayRef>,
}

impl SortedEvents {
    pub fn new(clock: Clock) -> Self {
        Self { clock, key: Vec::new(), cutter: Cutter::default(), start: None }
    }

    /// A column for each of `outputs`.
    pub fn cut(
        &mut self,
        keys: &[ArrayRef],
        times: &ArrayRef,
        outputs: &[Output],
    ) -> Result<Vec<ArrayRef>> {
        let mut bounds = vec![0];
        if let Some(last) = times.len().checked_sub(1) {
            let pairs =
                self.key.iter().zip(keys).map(|(old, new)| concat(&[old, &new.slice(0, 1)]));
            let pairs: Vec<_> = pairs.try_collect()?;
            if !pairs.is_empty() && partition(&pairs)?.len() > 1 {
                self.cutter = Cutter::default();
            }
            bounds.extend(partition(keys)?.ranges().iter().map(|key| key.end));
            self.key = keys.iter().map(|key| key.slice(last, 1)).collect();
        }
        self.cut_keys(&bounds, times, outputs)
    }

    /// As [`Self::cut`], given where each key's rows start and end. The first continues the latest.
    pub fn cut_keys(
        &mut self,
        bounds: &[usize],
        times: &ArrayRef,
        outputs: &[Output],
    ) -> Result<Vec<ArrayRef>> {
        let (ticks, nulls) = (self.clock.ticks(times)?, times.nulls());
        let (mut numbers, mut starts) = (vec![0; ticks.len()], vec![0; ticks.len()]);
        // An earlier batch's start goes after this one's times.
        let (mut cutter, mut start) = (std::mem::take(&mut self.cutter), ticks.len() as u32);
        for (index, bounds) in bounds.windows(2).enumerate() {
            if index > 0 {
                cutter = Cutter::default();
            }
            for row in (bounds[0]..bounds[1]).filter(|row| nulls.is_none_or(|n| n.is_valid(*row))) {
                start = if cutter.advance(&self.clock, ticks[row]) { row as u32 } else { start };
                (numbers[row], starts[row]) = (cutter.number, start);
            }
        }
        let times = match &self.start {
            Some(earlier) => &concat(&[times, earlier])?,
            None => times,
        };
        self.start = (cutter.number > 0).then(|| times.slice(start as usize, 1));
        self.cutter = cutter;

        let numbers: ArrayRef = Arc::new(Int64Array::new(numbers.into(), nulls.cloned()));
        let starts = UInt32Array::new(starts.into(), nulls.cloned());
        let column = |output: &Output| match output {
            Output::Number => Ok(Arc::clone(&numbers)),
            Output::Start => Ok(take(times, &starts, None)?),
        };
        outputs.iter().map(column).collect()
    }
}
