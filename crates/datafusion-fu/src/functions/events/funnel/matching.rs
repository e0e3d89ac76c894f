//! Which steps the events at one time can take, each event taking one at most.

/// The events at one time, each as the flags of the steps that it meets.
#[derive(Default)]
pub(super) struct Run {
    /// The steps that any of them meets.
    pub steps: u32,
    /// Only if some event has a choice of steps.
    contested: Vec<u32>,
    takes_one: bool,
}

impl Run {
    #[inline]
    pub fn read(&mut self, events: &[u32], is_strict: bool) {
        self.steps = events.iter().fold(0, |steps, own| steps | own);
        self.takes_one = is_strict || events.len() == 1;
        self.contested.clear();
        if !self.takes_one && events.iter().any(|own| own.count_ones() > 1) {
            self.contested.extend(useful(events).map(|event| events[event]));
        }
    }

    /// How many steps a chain has after these events, if it has `level` before and they meet the next.
    #[inline]
    pub fn advance(&self, level: usize) -> usize {
        if self.takes_one {
            return level + 1;
        }
        let met = level + (self.steps >> level).trailing_ones() as usize;
        if self.contested.is_empty() {
            return met;
        }
        let mut taken = vec![None; self.contested.len()];
        let lacks_event = |step: &usize| !self.assign(*step, &mut taken, &mut 0);
        (level..met).find(lacks_event).unwrap_or(met)
    }

    /// Finds an event for `step`, by an augmenting path through steps that are not yet `seen`.
    fn assign(&self, step: usize, taken: &mut [Option<usize>], seen: &mut u32) -> bool {
        *seen |= 1 << step;
        for event in (0..taken.len()).filter(|event| self.contested[*event] >> step & 1 == 1) {
            if taken[event]
                .is_none_or(|other| *seen >> other & 1 == 0 && self.assign(other, taken, seen))
            {
                taken[event] = Some(step);
                return true;
            }
        }
        false
    }
}

/// The events at one time that can matter. A step with as many events as there are steps always
/// finds a free one.
pub(super) fn useful(events: &[u32]) -> impl Iterator<Item = usize> {
    let steps = events.iter().fold(0, |steps, own| steps | own);
    let (mut counts, mut wanting) = ([0; u32::BITS as usize], steps);
    (0..events.len()).filter(move |event| {
        let mut left = events[*event] & wanting;
        let is_useful = left != 0;
        while left != 0 {
            let step = left.trailing_zeros();
            counts[step as usize] += 1;
            wanting &= !(u32::from(counts[step as usize] == steps.count_ones()) << step);
            left &= left - 1;
        }
        is_useful
    })
}
