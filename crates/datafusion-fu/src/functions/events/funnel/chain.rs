//! Finds one key's longest chain of steps, and of those the earliest.
//!
//! Of the chains with some number of steps, the one that starts latest has the most time left, so
//! one start for each step tells how long a chain can get, and when it first does. The earliest
//! such chain then takes each step as soon as it can, from the first start that is near enough.

use std::ops::Range;

use super::matching::{Run, useful};
use crate::exec::keyed::Held;
use crate::functions::events::time::{Limit, Tick};

/// In order of time within each key.
pub(super) struct Events<'a> {
    pub times: &'a [Tick],
    /// The steps that each meets.
    pub steps: &'a [u32],
}

impl Events<'_> {
    /// `rows` by time.
    fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut end = rows.start;
        self.times[rows].chunk_by(|a, b| a == b).map(move |run| {
            end += run.len();
            end - run.len()..end
        })
    }
}

pub(super) struct Chain {
    step_count: usize,
    within: Option<Limit>,
    is_strict: bool,
    /// For each step that is reached, an event at its time.
    pub rows: Vec<u32>,
    /// For each step that is reached, the latest start of a chain to it.
    starts: Vec<Tick>,
    /// Of the events that are held for an open key, the first, and the first that is not yet walked.
    resumed: Option<(usize, usize)>,
    run: Run,
}

impl Chain {
    pub fn new(step_count: usize, within: Option<Limit>, is_strict: bool) -> Self {
        let (rows, starts, resumed, run) = Default::default();
        Self { step_count, within, is_strict, rows, starts, resumed, run }
    }

    pub fn next_key(&mut self) {
        self.rows.clear();
        self.starts.clear();
    }

    /// Takes in the key's next `rows`. If more will come, it keeps those that it needs in `held`.
    pub fn add(&mut self, events: &Events, rows: Range<usize>, held: Option<&mut Held>) {
        let (first, next) = self.resumed.take().unwrap_or((rows.start, rows.start));
        // More events may come at the last time.
        let unfinished = held.as_ref().and_then(|_| events.runs(next..rows.end).last());
        let end = unfinished.map_or(rows.end, |run| run.start);
        match self.within {
            None => self.extend(events, next..end),
            Some(within) => {
                if let Some(end) = self.lengthen(events, next..end, within) {
                    self.rows.clear();
                    self.extend(events, near(events, first..end, within)..end);
                }
            }
        }
        let Some(held) = held else { return };
        self.rows.iter_mut().for_each(|row| held.keep(row));
        let first = self.within.map_or(end, |within| near(events, first..rows.end, within));
        let [first, next] = [first..end, end..rows.end].map(|rows| {
            let start = held.count();
            for run in events.runs(rows).filter(|_| self.rows.len() < self.step_count) {
                useful(&events.steps[run.clone()])
                    .for_each(|at| held.keep(&mut ((run.start + at) as u32)));
            }
            start
        });
        self.resumed = Some((first, next));
    }

    /// Takes each step as soon as it can.
    fn extend(&mut self, events: &Events, rows: Range<usize>) {
        for run in events.runs(rows) {
            let level = self.rows.len();
            if level == self.step_count {
                return;
            }
            self.run.read(&events.steps[run.clone()], self.is_strict);
            if self.run.steps >> level & 1 == 1 {
                self.rows.resize(self.run.advance(level), run.start as u32);
            }
        }
    }

    /// The end of the run at which the longest chain was first reached, if that is among `rows`.
    fn lengthen(&mut self, events: &Events, rows: Range<usize>, within: Limit) -> Option<usize> {
        let mut reached = None;
        for run in events.runs(rows) {
            if self.starts.len() == self.step_count {
                break;
            }
            let time = events.times[run.start];
            self.run.read(&events.steps[run.clone()], self.is_strict);
            // From the last step down, so that each reads the start from before this run.
            let mut next_steps = self.run.steps & (u32::MAX >> (31 - self.starts.len()));
            while let Some(level) = next_steps.checked_ilog2() {
                next_steps ^= 1 << level;
                let level = level as usize;
                let start = level.checked_sub(1).map_or(time, |before| self.starts[before]);
                if within.is_exceeded(start, time) {
                    continue;
                }
                let end = self.run.advance(level);
                if end > self.starts.len() {
                    self.starts.resize(end, start);
                    reached = Some(run.end);
                }
                self.starts[level..end].iter_mut().for_each(|own| *own = start.max(*own));
            }
        }
        reached
    }
}

/// The first of `rows` that is at most `within` before their last.
fn near(events: &Events, rows: Range<usize>, within: Limit) -> usize {
    let times = &events.times[rows.clone()];
    rows.start + times.partition_point(|time| within.is_exceeded(*time, times[times.len() - 1]))
}
