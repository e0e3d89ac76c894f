//! The rule that cuts one key's events into sessions.

use crate::functions::events::time::{Limit, Tick};

#[derive(Debug, Clone, Copy)]
pub(super) struct Sessionizer {
    gap: Limit,
    max_length: Option<Limit>,
    /// The latest event's time, if there was one.
    pub previous: Option<Tick>,
    start: Tick,
    has_ended: bool,
    /// The current session's, from 1.
    pub number: i64,
}

impl Sessionizer {
    pub fn new(gap: Limit, max_length: Option<Limit>) -> Self {
        Self { gap, max_length, previous: None, start: 0, has_ended: false, number: 0 }
    }

    pub fn next_key(&mut self) {
        *self = Self::new(self.gap, self.max_length);
    }

    /// The gap, if no limit on a session's length is set.
    pub fn only_limit(&self) -> Option<Limit> {
        self.max_length.is_none().then_some(self.gap)
    }

    /// Moves on to an event at `time`, which may end its session. Gives whether it starts one.
    /// `splits` says whether it differs from the events at the time before.
    #[inline]
    pub fn advance(&mut self, time: Tick, ends: bool, splits: impl FnOnce() -> bool) -> bool {
        let starts = self.previous.replace(time).is_none_or(|previous| {
            previous != time
                && (self.gap.is_exceeded(previous, time)
                    || self.has_ended
                    || self.max_length.is_some_and(|most| most.is_exceeded(self.start, time))
                    || splits())
        });
        self.start = if starts { time } else { self.start };
        self.has_ended = ends || (self.has_ended && !starts);
        self.number += i64::from(starts);
        starts
    }
}
