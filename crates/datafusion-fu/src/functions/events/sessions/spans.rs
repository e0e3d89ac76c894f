//! The sessions of many groups, from events that come in any order.

use crate::functions::events::time::{Limit, Tick};

/// Events of one group with no gap between them, from the first to the last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub group: usize,
    pub start: Tick,
    pub end: Tick,
}

#[derive(Debug)]
pub(super) struct Spans {
    gap: Limit,
    spans: Vec<Span>,
    /// This many at the front are sorted and joined.
    settled: usize,
}

impl Spans {
    pub fn new(gap: Limit) -> Self {
        Self { gap, spans: Vec::new(), settled: 0 }
    }

    pub fn extend(&mut self, spans: impl IntoIterator<Item = Span>) {
        self.spans.extend(spans);
        // Often enough that memory follows sessions and not events.
        if self.spans.len() > 2 * self.settled + 1024 {
            self.sessions();
        }
    }

    /// The sessions so far, by group and time.
    pub fn sessions(&mut self) -> &[Span] {
        // New spans that follow the settled ones, as in an ordered window, leave those untouched.
        let Some(first_new) = self.spans[self.settled..].iter().min() else { return &self.spans };
        let from =
            self.spans[..self.settled].partition_point(|old| old < first_new).saturating_sub(1);
        self.spans[from..].sort();
        let mut last = from;
        for index in from + 1..self.spans.len() {
            let (next, current) = (self.spans[index], &mut self.spans[last]);
            if next.group == current.group && !self.gap.is_exceeded(current.end, next.start) {
                current.end = current.end.max(next.end);
            } else {
                last += 1;
                self.spans[last] = next;
            }
        }
        self.settled = last + 1;
        self.spans.truncate(self.settled);
        &self.spans
    }

    /// Removes the sessions of the first `groups` groups, and renumbers the other groups from 0.
    pub fn take_first(&mut self, groups: usize) -> Vec<Span> {
        let count = self.sessions().partition_point(|span| span.group < groups);
        let mut rest = self.spans.split_off(count);
        rest.iter_mut().for_each(|span| span.group -= groups);
        self.settled = rest.len();
        std::mem::replace(&mut self.spans, rest)
    }

    pub fn size(&self) -> usize {
        self.spans.capacity() * size_of::<Span>()
    }
}
