//! Numbers the sessions of events that come in order of key and time, batch after batch.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int64Array, UInt32Array};
use datafusion::arrow::compute::{concat, partition, take};
use datafusion::common::Result;
use itertools::Itertools;

use super::gap::Gap;
use super::sessionizer::{Output, Sessionizer};

pub(super) struct SortedEvents {
    gap: Gap,
    /// The latest key, its sessionizer, and the start of its latest session.
    key: Vec<ArrayRef>,
    sessionizer: Sessionizer,
    start: Option<ArrayRef>,
}

impl SortedEvents {
    pub fn new(gap: Gap) -> Self {
        Self { gap, key: Vec::new(), sessionizer: Sessionizer::default(), start: None }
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
                self.sessionizer = Sessionizer::default();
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
        let (ticks, nulls) = (self.gap.ticks(times)?, times.nulls());
        let (mut numbers, mut starts) = (vec![0; ticks.len()], vec![0; ticks.len()]);
        // An earlier batch's start goes after this one's times.
        let (mut sessionizer, mut start) =
            (std::mem::take(&mut self.sessionizer), ticks.len() as u32);
        for (index, bounds) in bounds.windows(2).enumerate() {
            if index > 0 {
                sessionizer = Sessionizer::default();
            }
            for row in (bounds[0]..bounds[1]).filter(|row| nulls.is_none_or(|n| n.is_valid(*row))) {
                start = if sessionizer.advance(&self.gap, ticks[row]) { row as u32 } else { start };
                (numbers[row], starts[row]) = (sessionizer.number, start);
            }
        }
        let times = match &self.start {
            Some(earlier) => &concat(&[times, earlier])?,
            None => times,
        };
        self.start = (sessionizer.number > 0).then(|| times.slice(start as usize, 1));
        self.sessionizer = sessionizer;

        let numbers: ArrayRef = Arc::new(Int64Array::new(numbers.into(), nulls.cloned()));
        let starts = UInt32Array::new(starts.into(), nulls.cloned());
        let column = |output: &Output| match output {
            Output::Number => Ok(Arc::clone(&numbers)),
            Output::Start => Ok(take(times, &starts, None)?),
        };
        outputs.iter().map(column).collect()
    }
}
