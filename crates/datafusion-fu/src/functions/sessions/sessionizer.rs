//! Walks one key's events in order of time.

use super::gap::{Gap, Tick};

/// What a row learns of its session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Output {
    Number,
    Start,
}

#[derive(Debug, Default)]
pub(super) struct Sessionizer {
    pub previous: Option<Tick>,
    /// The current session's, from 1.
    pub number: i64,
}

impl Sessionizer {
    /// Moves on to an event at `time`. Gives whether it starts a session.
    #[inline]
    pub fn advance(&mut self, gap: &Gap, time: Tick) -> bool {
        let starts = self.previous.replace(time).is_none_or(|previous| gap.splits(previous, time));
        self.number += i64::from(starts);
        starts
    }
}
