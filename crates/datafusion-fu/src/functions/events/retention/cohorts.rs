//! The first state machine of `retention`, which counts keys by cohort and period.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::common::Result;
use hashbrown::HashMap;
use itertools::Itertools;

use super::periods::Periods;
use super::{NAME, period_limit};
use crate::common::kernels::longs;
use crate::exec::keyed::{Held, KeyedScan, Output, Piece, one_batch};
use crate::functions::events::flags::flags_in;
use crate::functions::events::job::{FLAGS, Job, Passes, Setup, TIME};

/// As a period's number, it marks the count of all of a cohort's keys.
pub(super) const SIZE: i64 = -1;
/// As a cohort, it marks a row whose number is that of a period which has data.
pub(super) const SEEN: i64 = i64::MIN;
const STARTS: u32 = 1;
const IS_ACTIVE: u32 = 2;

/// Gives rows of a cohort, a period's number within it, and a count that is yet to be added up.
pub(in crate::functions::events) static COHORTS: Job = Job {
    passes: Passes::Nothing,
    required: &[TIME],
    // Two passes over a key's rows cost less than to sort them.
    order: |_| Ok(Vec::new()),
    ..Job::new(NAME, CohortScan::start)
};

struct CohortScan {
    time: usize,
    flags: Option<usize>,
    periods: Periods,
    limit: i64,
}

impl CohortScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        let time = setup.input(TIME)?;
        let (periods, limit) = (Periods::new(setup, &time.data_type)?, period_limit(setup)?);
        Ok(Box::new(Self { time: time.place, flags: setup.place(FLAGS), periods, limit }))
    }
}

impl KeyedScan for CohortScan {
    fn scan(&mut self, piece: &Piece, held: &mut Held) -> Result<Output> {
        let times = longs(piece.column(self.time))?;
        let (times, flags) = (times.values(), flags_in(piece, self.flags, STARTS | IS_ACTIVE));
        let periods = self.periods.numbers(times)?;
        // Keys are counted by their cohort and a bit for each of its first periods, which many share.
        let (mut patterns, mut later) = (HashMap::<(i64, u64), i64>::new(), Vec::new());
        let mut counts = HashMap::<(i64, i64), i64>::new();
        counts.extend(periods.iter().max().map(|last| ((SEEN, *last), 0)));
        for (key, (rows, is_last)) in piece.keys().enumerate() {
            let rows = if key == 0 { 0..rows.end } else { rows };
            let first =
                rows.clone().filter(|row| flags[*row] & STARTS != 0).min_by_key(|row| times[*row]);
            let active = rows.filter(|row| flags[*row] & IS_ACTIVE != 0);
            if !is_last {
                // Of a period's active rows, only the latest can matter.
                let latest = active
                    .into_grouping_map_by(|row| periods[*row])
                    .max_by_key(|_, row| times[*row]);
                latest.into_values().chain(first).for_each(|row| held.keep(&mut (row as u32)));
            } else if let Some(first) = first {
                let (cohort, mut pattern) = (periods[first], 0);
                for row in active.filter(|row| times[*row] >= times[first]) {
                    match periods[row] - cohort {
                        number @ 0..64 => pattern |= 1 << number,
                        number => later.push(number),
                    }
                }
                *patterns.entry((cohort, pattern)).or_default() += 1;
                later.sort_unstable();
                for number in later.drain(..).dedup().filter(|number| *number > 0) {
                    *counts.entry((cohort, number)).or_default() += 1;
                }
            }
        }
        for ((cohort, mut pattern), keys) in patterns {
            *counts.entry((cohort, SIZE)).or_default() += keys;
            while let Some(number) = pattern.checked_ilog2() {
                *counts.entry((cohort, number.into())).or_default() += keys;
                pattern ^= 1 << number;
            }
        }
        counts.retain(|(cohort, number), _| *cohort == SEEN || *number < self.limit);
        let ((cohorts, numbers), counts): ((Vec<_>, Vec<_>), Vec<_>) = counts.into_iter().unzip();
        let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        Ok(one_batch([cohorts, numbers, counts].map(column).into()))
    }
}
