//! The state machine of `asof_join`, which gets the rows of both tables in one order.

use std::collections::VecDeque;

use datafusion::arrow::array::Array;
use datafusion::common::Result;
use itertools::Itertools;

use super::NAME;
use crate::common::kernels::NO_ROW;
use crate::exec::keyed::{Held, KeyedScan, Output, Piece, one_batch};
use crate::functions::events::flags::flags_in;
use crate::functions::events::job::{ASCENDING, DESCENDING, FLAGS, Job, Passes, Setup, TIME};
use crate::functions::events::time::{Limit, Tick, ticks};

/// Starts the names of the columns that only the right table has.
pub(super) const RIGHT: &str = "__fu_right_";

/// Gives each left row, with the right table's columns from its match, and adds the match's time.
/// The flags are set on the right table's rows.
pub(in crate::functions::events) static ASOF_JOIN: Job = Job {
    passes: Passes::ReadOrNull,
    // Whatever may match a row comes before it, so looking forward is looking back in time reversed.
    order: |setup| {
        let is_forward = setup.choice("direction", &DIRECTIONS)? == Direction::Forward;
        let by_side = if setup.flag("strict")? { ASCENDING } else { DESCENDING };
        Ok(vec![(TIME, if is_forward { DESCENDING } else { ASCENDING }), (FLAGS, by_side)])
    },
    breaks_ties: |name| name.starts_with(RIGHT),
    ..Job::new(NAME, AsofScan::start)
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Direction {
    Backward,
    Forward,
    Nearest,
}

const DIRECTIONS: [(&str, Direction); 3] = [
    ("backward", Direction::Backward),
    ("forward", Direction::Forward),
    ("nearest", Direction::Nearest),
];

struct AsofScan {
    time: usize,
    sides: Option<usize>,
    /// Each with whether it is the right table's.
    passed: Vec<(usize, bool)>,
    is_nearest: bool,
    tolerance: Option<Limit>,
    /// The first right row at the latest time that has one.
    latest: u32,
    /// Left rows for which the next right row may be nearer, each with the one before it.
    waiting: VecDeque<[u32; 2]>,
}

impl AsofScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        setup.flag("strict")?;
        Ok(Box::new(Self {
            time: setup.input(TIME)?.place,
            sides: setup.place(FLAGS),
            passed: setup.passed().map(|(name, place)| (place, name.starts_with(RIGHT))).collect(),
            is_nearest: setup.choice("direction", &DIRECTIONS)? == Direction::Nearest,
            tolerance: setup.limit("tolerance")?,
            latest: NO_ROW,
            waiting: VecDeque::new(),
        }))
    }
}

impl KeyedScan for AsofScan {
    fn scan(&mut self, piece: &Piece, held: &mut Held) -> Result<Output> {
        let (times, sides) = (piece.column(self.time), flags_in(piece, self.sides, 0));
        let (ticks, nulls, is_float) =
            (ticks(NAME, times)?, times.logical_nulls(), times.data_type().is_floating());
        let time_of = |row: u32| ticks.get(row as usize).copied();
        let (mut lefts, mut rights) =
            (Vec::with_capacity(ticks.len()), Vec::with_capacity(ticks.len()));
        let mut pair = |[left, right]: [u32; 2]| {
            let is_far = |most: Limit| {
                time_of(left)
                    .zip(time_of(right))
                    .is_some_and(|(a, b)| most.is_exceeded(a.min(b), a.max(b)))
            };
            lefts.push(left);
            rights.push(if self.tolerance.is_some_and(is_far) { NO_ROW } else { right });
        };
        for (rows, is_last) in piece.keys() {
            for row in rows {
                let (time, own): (Tick, _) = (ticks[row], row as u32);
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                if sides[row] == 0 {
                    match is_null {
                        true => pair([own, NO_ROW]),
                        false if self.is_nearest && time_of(self.latest) != Some(time) => {
                            self.waiting.push_back([own, self.latest]);
                        }
                        false => pair([own, self.latest]),
                    }
                } else if !is_null && time_of(self.latest) != Some(time) {
                    self.latest = own;
                    let is_passed = |[left, _]: &mut [u32; 2]| ticks[*left as usize] < time;
                    while let Some([left, before]) = self.waiting.pop_front_if(is_passed) {
                        let at = ticks[left as usize];
                        let is_nearer =
                            |before| Limit::between(is_float, at, time).is_exceeded(before, at);
                        pair([
                            left,
                            if time_of(before).is_none_or(is_nearer) { own } else { before },
                        ]);
                    }
                }
            }
            if is_last {
                self.waiting.drain(..).for_each(&mut pair);
                self.latest = NO_ROW;
            }
        }
        held.keep(&mut self.latest);
        // Neighbours mostly have the same row before them, which is held once.
        let mut moved = (NO_ROW, NO_ROW);
        for [left, before] in &mut self.waiting {
            held.keep(left);
            if *before != moved.0 {
                moved = (*before, *before);
                held.keep(&mut moved.1);
            }
            *before = moved.1;
        }

        let sources = self.passed.iter().copied().chain([(self.time, true)]);
        let of_side =
            |side: bool| sources.clone().filter(|own| own.1 == side).map(|own| own.0).collect_vec();
        let mut taken =
            [piece.take(&of_side(false), &lefts)?, piece.take(&of_side(true), &rights)?]
                .map(Vec::into_iter);
        let columns =
            sources.filter_map(|(_, is_right)| taken[usize::from(is_right)].next()).collect();
        Ok(one_batch(columns))
    }
}
