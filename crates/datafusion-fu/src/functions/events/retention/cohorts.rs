//! The first state machine of `retention`, which counts keys by cohort and period.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::common::Result;
use hashbrown::HashMap;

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
pub(in crate::functions::events) static COHORTS: Job =
    Job { passes: Passes::Nothing, required: &[TIME], ..Job::new(NAME, CohortScan::start) };

struct CohortScan {
    time: usize,
    flags: Option<usize>,
    periods: Periods,
    limit: i64,
    /// The key's cohort, and the latest period in which it was counted.
    counted: Option<(i64, i64)>,
    /// Before its first start, the time of its latest active event.
    active_at: Option<i64>,
}

impl CohortScan {
    fn start(setup: &Setup) -> Result<Box<dyn KeyedScan>> {
        let time = setup.input(TIME)?;
        Ok(Box::new(Self {
            time: time.place,
            flags: setup.place(FLAGS),
            periods: Periods::new(setup, &time.data_type)?,
            limit: period_limit(setup)?,
            counted: None,
            active_at: None,
        }))
    }
}

impl KeyedScan for CohortScan {
    fn scan(&mut self, piece: &Piece, _: &mut Held) -> Result<Output> {
        let times = piece.column(self.time);
        let (periods, times) = (self.periods.numbers(times)?, longs(times)?);
        let flags = flags_in(piece, self.flags, STARTS | IS_ACTIVE);
        let mut counts = HashMap::<(i64, i64), i64>::new();
        counts.extend(periods.iter().max().map(|last| ((SEEN, *last), 0)));
        for (rows, is_last) in piece.keys() {
            for row in rows {
                let (period, mut is_active) = (periods[row], flags[row] & IS_ACTIVE != 0);
                if self.counted.is_none() {
                    self.active_at = is_active.then(|| times.value(row)).or(self.active_at);
                    if flags[row] & STARTS != 0 {
                        *counts.entry((period, SIZE)).or_default() += 1;
                        self.counted = Some((period, period - 1));
                        is_active = self.active_at == Some(times.value(row));
                    }
                }
                if let Some((cohort, latest)) = &mut self.counted
                    && is_active
                    && period > *latest
                    && period - *cohort < self.limit
                {
                    *counts.entry((*cohort, period - *cohort)).or_default() += 1;
                    *latest = period;
                }
            }
            if is_last {
                (self.counted, self.active_at) = (None, None);
            }
        }
        let ((cohorts, numbers), counts): ((Vec<_>, Vec<_>), Vec<_>) = counts.into_iter().unzip();
        let column = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        Ok(one_batch([cohorts, numbers, counts].map(column).into()))
    }
}
