//! The state machine of `sessionize` and `sessions`.

use std::hint::select_unpredictable;
use std::sync::Arc;

use datafusion::arrow::array::{Array, Int64Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::common::Result;

use super::Grain;
use super::sessionizer::Sessionizer;
use crate::common::kernels::{NO_ROW, RowOrder};
use crate::exec::keyed::{Held, KeyedScan, Output, Piece, one_batch};
use crate::functions::events::flags::flags_in;
use crate::functions::events::job::{ASCENDING, DESCENDING, FLAGS, Job, Passes, ROW, Setup, TIME};
use crate::functions::events::time::{Limit, Tick, ticks};

pub(super) const SPLIT: &str = "split_on";

/// Adds each event's session number and start.
pub(in crate::functions::events) static SESSIONIZE: Job = Job {
    passes: Passes::Read,
    adds_runs: true,
    ..job("sessionize", |setup| SessionScan::start(setup, Grain::PerEvent))
};

/// Adds each session's number, start, end and count of events.
pub(in crate::functions::events) static SESSIONS: Job = Job {
    required: &[TIME],
    ..job("sessions", |setup| SessionScan::start(setup, Grain::PerSession))
};

/// Of the events at one time, the first has the greatest `split_on`, and stands for all.
const fn job(name: &'static str, start: fn(&Setup) -> Result<Box<dyn KeyedScan>>) -> Job {
    Job { order: |_| Ok(vec![(TIME, ASCENDING), (SPLIT, DESCENDING)]), ..Job::new(name, start) }
}

#[derive(Debug, Clone)]
pub(super) struct SessionScan {
    function: &'static str,
    grain: Grain,
    time: usize,
    split: Vec<usize>,
    ends: Option<usize>,
    passed: Vec<usize>,
    sessionizer: Sessionizer,
    /// The session's first row, and the first of those at the latest time.
    first: u32,
    latest: u32,
    events: i64,
}

impl SessionScan {
    /// For each event, by the gap alone.
    pub fn new(function: &'static str, gap: Limit, time: usize, passed: Vec<usize>) -> Self {
        Self {
            function,
            grain: Grain::PerEvent,
            time,
            split: Vec::new(),
            ends: None,
            passed,
            sessionizer: Sessionizer::new(gap, None),
            first: NO_ROW,
            latest: NO_ROW,
            events: 0,
        }
    }

    fn start(setup: &Setup, grain: Grain) -> Result<Box<dyn KeyedScan>> {
        let (function, time) = (setup.function(), setup.input(TIME)?);
        let gap = Limit::new(function, "gap", &time.data_type, setup.required("gap")?)?;
        Ok(Box::new(Self {
            grain,
            split: setup.places(SPLIT),
            ends: setup.place(FLAGS),
            sessionizer: Sessionizer::new(gap, setup.limit("max_length")?),
            ..Self::new(function, gap, time.place, setup.places(ROW))
        }))
    }

    /// Each event's session number and first row, where the `gap` alone ends a session. Then a row
    /// depends only on the one before it, and no loop need branch.
    fn number_by_gap(&mut self, gap: Limit, piece: &Piece, ticks: &[Tick]) -> (Vec<i64>, Vec<u32>) {
        const STARTS_SESSION: u8 = 1;
        const STARTS_KEY: u8 = 2;
        let (start, end) = (piece.bounds[0], ticks.len());
        let mut marks = vec![0; end + 1];
        for (mark, pair) in marks[start + 1..].iter_mut().zip(ticks[start..].windows(2)) {
            *mark = STARTS_SESSION * u8::from(gap.is_exceeded(pair[0], pair[1]));
        }
        marks[start] = self.sessionizer.previous.map_or(STARTS_KEY, |previous| {
            let is_late = ticks.get(start).is_some_and(|time| gap.is_exceeded(previous, *time));
            STARTS_SESSION * u8::from(is_late)
        });
        for (rows, _) in piece.keys().filter(|(_, is_last)| *is_last) {
            marks[rows.end] = STARTS_KEY;
        }

        let (mut number, mut first) = (self.sessionizer.number, self.first);
        let (mut numbers, mut firsts) = (vec![0; end], vec![NO_ROW; end]);
        for row in start..end {
            let mark = marks[row];
            number = select_unpredictable(mark == STARTS_KEY, 1, number + i64::from(mark));
            first = select_unpredictable(mark == 0, first, row as u32);
            (numbers[row], firsts[row]) = (number, first);
        }
        if let Some(last) = ticks[start..].last() {
            (self.sessionizer.previous, self.sessionizer.number) = (Some(*last), number);
            self.first = first;
        }
        if marks[end] == STARTS_KEY {
            self.sessionizer.next_key();
            self.first = NO_ROW;
        }
        (numbers, firsts)
    }

    fn per_event(
        &self,
        piece: &Piece,
        (numbers, firsts): (Vec<i64>, Vec<u32>),
        nulls: Option<NullBuffer>,
    ) -> Result<Output> {
        let (start, mut columns) = (piece.bounds[0], piece.new_rows(&self.passed));
        let numbers = Int64Array::new(numbers.into(), nulls);
        columns.push(Array::slice(&numbers, start, numbers.len() - start));
        columns.extend(piece.take(&[self.time], &firsts[start..])?);
        Ok(one_batch(columns))
    }
}

impl KeyedScan for SessionScan {
    fn scan(&mut self, piece: &Piece, held: &mut Held) -> Result<Output> {
        let times = piece.column(self.time);
        let (ticks, nulls) = (ticks(self.function, times)?, times.logical_nulls());
        let is_per_event = self.grain == Grain::PerEvent;
        let is_plain =
            self.split.is_empty() && self.ends.is_none() && times.logical_null_count() == 0;
        if let Some(gap) = self.sessionizer.only_limit().filter(|_| is_per_event && is_plain) {
            let sessions = self.number_by_gap(gap, piece, &ticks);
            held.keep(&mut self.first);
            self.latest = NO_ROW;
            return self.per_event(piece, sessions, None);
        }
        let ends = flags_in(piece, self.ends, 0);
        let split =
            RowOrder::new(self.split.iter().map(|place| (piece.column(*place), ASCENDING)))?;
        let count = if is_per_event { ticks.len() } else { 0 };
        let (mut numbers, mut firsts) = (vec![0; count], vec![NO_ROW; count]);
        let mut sessions = Vec::new();

        let Self { mut sessionizer, mut first, mut latest, mut events, .. } = *self;
        for (rows, is_last) in piece.keys() {
            for row in rows.filter(|row| nulls.as_ref().is_none_or(|own| own.is_valid(*row))) {
                let is_later = sessionizer.previous != Some(ticks[row]);
                let splits = || split.compare(latest as usize, row).is_ne();
                if sessionizer.advance(ticks[row], ends[row] != 0, splits) {
                    if !is_per_event && events > 0 {
                        sessions.push((sessionizer.number - 1, first, latest, events));
                    }
                    (first, events) = (row as u32, 0);
                }
                (latest, events) = (if is_later { row as u32 } else { latest }, events + 1);
                if is_per_event {
                    (numbers[row], firsts[row]) = (sessionizer.number, first);
                }
            }
            if is_last {
                if !is_per_event && events > 0 {
                    sessions.push((sessionizer.number, first, latest, events));
                }
                sessionizer.next_key();
                (first, latest, events) = (NO_ROW, NO_ROW, 0);
            }
        }
        held.keep(&mut first);
        held.keep(&mut latest);
        (self.sessionizer, self.first, self.latest, self.events) =
            (sessionizer, first, latest, events);

        if is_per_event {
            return self.per_event(piece, (numbers, firsts), nulls);
        }
        let (numbers, firsts, lasts, events): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            sessions.into_iter().collect();
        let mut columns = piece.take(&self.passed, &firsts)?;
        columns.push(Arc::new(Int64Array::from(numbers)));
        columns.extend(piece.take(&[self.time], &firsts)?);
        columns.extend(piece.take(&[self.time], &lasts)?);
        columns.push(Arc::new(Int64Array::from(events)));
        Ok(one_batch(columns))
    }
}
