//! The sketches of many groups, most of which may be tiny.
//!
//! A group's first keys go to one shared log, which is only appended to until the end. The group
//! gets a sketch of its own when it outgrows that.

use super::log::{Block, Log};
use crate::common::kernels::{ByGroup, warm_groups};
use crate::common::quantiles::histogram::Histogram;
use crate::common::quantiles::key::Scale;
use crate::common::quantiles::sketch::{Contents, Sketch};

pub(super) const MAX_LOGGED: u32 = u8::MAX as u32;
const FIRST_SKETCH: u32 = MAX_LOGGED + 1;
/// With more sketches than this, rows are added group by group,
const MAX_CACHED_SKETCHES: usize = 8;
/// if there are this many of them for each group.
const GOOD_RUN: usize = 8;
/// Whether rows come in runs is judged by this many of them.
const TRIAL_ROWS: usize = 64;
pub(super) const MAX_GROUPS: usize = (u32::MAX - FIRST_SKETCH) as usize;

#[derive(Debug)]
pub(super) struct Groups<S: Scale> {
    /// Per group: how many keys it has in the log, or [`FIRST_SKETCH`] plus its sketch's index.
    slots: Vec<u32>,
    log: Log<S::Key>,
    sketches: Vec<Sketch<S>>,
    /// Per sketch: how many keys its group left in the log.
    left_in_log: Vec<u8>,
    /// The sum of the sketches' heap sizes.
    in_sketches: usize,
}

impl<S: Scale> Default for Groups<S> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            log: Log::default(),
            sketches: Vec::new(),
            left_in_log: Vec::new(),
            in_sketches: 0,
        }
    }
}

impl<S: Scale> Groups<S> {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// `groups` is at most [`MAX_GROUPS`].
    pub fn grow_to(&mut self, groups: usize) {
        self.slots.resize(groups.max(self.len()), 0);
    }

    pub fn heap_size(&self) -> usize {
        self.slots.capacity() * size_of::<u32>()
            + self.log.heap_size()
            + self.sketches.capacity() * size_of::<Sketch<S>>()
            + self.left_in_log.capacity()
            + self.in_sketches
    }

    /// Adds each key to the group beside it.
    pub fn add_rows(&mut self, groups: &[usize], keys: &[S::Key]) {
        if have_runs(groups) {
            let bounds = run_bounds(groups);
            let owners: Vec<_> = bounds[1..].iter().map(|end| groups[end - 1]).collect();
            self.add_runs(&owners, &bounds, keys);
        } else if self.sketches.len() > MAX_CACHED_SKETCHES && groups.len() >= GOOD_RUN * self.len()
        {
            let sorted = ByGroup::new(self.len(), groups.iter().copied().zip(keys.iter().copied()));
            self.add_runs(&Vec::from_iter(0..self.len()), &sorted.bounds, &sorted.items);
        } else if self.len() <= MAX_CACHED_SKETCHES && !self.sketches.is_empty() {
            let (groups, keys) = self.count_in_windows(groups, keys);
            self.add_singly(&groups, &keys);
        } else {
            self.add_singly(groups, keys);
        }
    }

    /// Gives the rows that take more than an increment.
    #[inline(never)]
    fn count_in_windows(&mut self, groups: &[usize], keys: &[S::Key]) -> (Vec<usize>, Vec<S::Key>) {
        let mut of_sketch: Vec<_> = self.sketches.iter_mut().map(Sketch::window).collect();
        let mut windows: [_; MAX_CACHED_SKETCHES] = std::array::from_fn(|group| {
            let sketch = self.slots.get(group).and_then(|slot| sketch_of(*slot));
            sketch.and_then(|index| of_sketch[index].take()).unwrap_or_default()
        });
        let mut rows = groups.iter().copied().zip(keys.iter().copied());
        std::iter::from_fn(|| rows.find(|(group, key)| !windows[*group].try_add(*key))).unzip()
    }

    fn add_singly(&mut self, groups: &[usize], keys: &[S::Key]) {
        warm_groups(&self.slots, 1, groups);
        if self.sketches.len() == self.len() {
            return self.add_to_sketches(groups.iter().copied().zip(keys.iter().copied()));
        }
        let (slots, mut sketched) = (self.slots.as_mut_slice(), Vec::new());
        for (group, row) in groups.iter().zip(0..) {
            match &mut slots[*group] {
                logged @ ..MAX_LOGGED => *logged += 1,
                _ => sketched.push(row),
            }
        }
        self.log.push(Block::of_rows(groups, self.len(), keys, &sketched));
        let rows = sketched.iter().map(|row| (groups[*row as usize], keys[*row as usize]));
        self.add_to_sketches(rows);
    }

    fn add_to_sketches(&mut self, mut rows: impl Iterator<Item = (usize, S::Key)>) {
        loop {
            // Borrowed apart from `self`, so that the hot loop keeps them in registers.
            let (slots, sketches) = (self.slots.as_slice(), self.sketches.as_mut_slice());
            let hard_row = rows.find(|&(group, key)| {
                !sketch_of(slots[group]).is_some_and(|index| sketches[index].try_add(key))
            });
            let Some((group, key)) = hard_row else { break };
            self.extend(group, &[key]);
        }
    }

    /// Adds to each of `groups` the keys from its bound to the next. The bounds span all `keys`.
    pub fn add_runs(&mut self, groups: &[usize], bounds: &[usize], keys: &[S::Key]) {
        warm_groups(&self.slots, 1, groups);
        let mut runs = Vec::with_capacity(groups.len());
        let mut logged = Vec::with_capacity(keys.len());
        // The keys of neighbouring runs are logged in one copy.
        let mut uncopied = 0;
        for (&group, run) in groups.iter().zip(bounds.windows(2)) {
            let length = run[1] - run[0];
            if self.slots[group] as usize + length <= MAX_LOGGED as usize {
                self.slots[group] += length as u32;
                runs.push((group as u32, length as u8));
            } else {
                logged.extend_from_slice(&keys[uncopied..run[0]]);
                uncopied = run[1];
                self.extend(group, &keys[run[0]..run[1]]);
            }
        }
        logged.extend_from_slice(&keys[uncopied..]);
        self.log.push(Block::of_runs(runs, logged));
    }

    /// Adds `keys` to the sketch of `group`, which gets one if it has none.
    pub fn extend(&mut self, group: usize, keys: &[S::Key]) {
        self.change_sketch(group, |sketch| sketch.extend(keys));
    }

    pub fn merge(&mut self, group: usize, histogram: Histogram<S>) {
        self.change_sketch(group, |sketch| sketch.merge(histogram));
    }

    #[inline(never)]
    fn change_sketch(&mut self, group: usize, change: impl FnOnce(&mut Sketch<S>)) {
        let logged = self.slots[group];
        if logged < FIRST_SKETCH {
            self.adopt(group, Sketch::Raw(Vec::with_capacity(MAX_LOGGED as usize)), logged as u8);
        }
        let sketch = &mut self.sketches[(self.slots[group] - FIRST_SKETCH) as usize];
        self.in_sketches -= sketch.heap_size();
        change(sketch);
        self.in_sketches += sketch.heap_size();
    }

    fn adopt(&mut self, group: usize, sketch: Sketch<S>, left_in_log: u8) {
        self.slots[group] = FIRST_SKETCH + self.sketches.len() as u32;
        self.in_sketches += sketch.heap_size();
        self.sketches.push(sketch);
        self.left_in_log.push(left_in_log);
    }

    /// Shows `visit` the first `count` groups in turn and forgets them. The rest move down.
    pub fn drain(&mut self, count: usize, visit: &mut dyn FnMut(Contents<S>)) {
        let Self { slots, log, mut sketches, left_in_log, .. } = std::mem::take(self);

        // A counting sort of the log. Each group's place moves from its start to its end.
        let mut total = 0;
        let start = |slot: &u32| {
            let start = total;
            total += sketch_of(*slot).map_or(*slot as usize, |index| left_in_log[index].into());
            start
        };
        let mut places: Vec<usize> = slots[..count].iter().map(start).collect();
        let mut by_group = vec![S::Key::default(); total];
        let (mut later_runs, mut later_keys) = (Vec::new(), Vec::new());
        log.drain(|group, keys| match places.get_mut(group as usize) {
            Some(place) => {
                // Most runs are too short to pay for a call that copies them.
                keys.iter().zip(*place..).for_each(|(key, at)| by_group[at] = *key);
                *place += keys.len();
            }
            None if keys.is_empty() => {}
            None => {
                later_runs.push((group - count as u32, keys.len() as u8));
                later_keys.extend_from_slice(keys);
            }
        });
        self.log.push(Block::of_runs(later_runs, later_keys));

        let mut start = 0;
        for (&slot, end) in slots.iter().zip(places) {
            let logged = &mut by_group[std::mem::replace(&mut start, end)..end];
            match sketch_of(slot) {
                None => visit(Contents::Raw(logged)),
                Some(index) => {
                    let mut sketch = std::mem::take(&mut sketches[index]);
                    sketch.extend(logged);
                    sketch.finish(visit);
                }
            }
        }

        self.slots = slots[count..].to_vec();
        for (group, &slot) in slots[count..].iter().enumerate() {
            if let Some(index) = sketch_of(slot) {
                self.adopt(group, std::mem::take(&mut sketches[index]), left_in_log[index]);
            }
        }
    }
}

fn sketch_of(slot: u32) -> Option<usize> {
    slot.checked_sub(FIRST_SKETCH).map(|index| index as usize)
}

/// Whether neighbours have the same group in runs of about [`GOOD_RUN`], or longer.
fn have_runs(groups: &[usize]) -> bool {
    let pairs = groups.windows(2).step_by(groups.len() / TRIAL_ROWS + 1);
    pairs.len() > GOOD_RUN * pairs.clone().filter(|pair| pair[0] != pair[1]).count()
}

/// Where each run of one group starts, and where the last one ends. There is at least one.
fn run_bounds(groups: &[usize]) -> Vec<usize> {
    let (mut bounds, mut count) = (vec![0; groups.len() + 1], 1);
    for (pair, row) in groups.windows(2).zip(1..) {
        bounds[count] = row;
        count += usize::from(pair[0] != pair[1]);
    }
    bounds[count] = groups.len();
    bounds.truncate(count + 1);
    bounds
}
