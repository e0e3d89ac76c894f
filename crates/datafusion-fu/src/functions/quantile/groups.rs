//! The sketches of many groups, most of which may be tiny.
//!
//! A group's first keys go to one shared log, which is only appended to until the end. The group
//! gets a sketch of its own when it outgrows that.

use crate::common::kernels::{ByGroup, warm_groups};
use crate::common::quantiles::histogram::Histogram;
use crate::common::quantiles::key::Scale;
use crate::common::quantiles::sketch::{Contents, Sketch};

const MAX_LOGGED: u32 = 64;
const FIRST_SKETCH: u32 = MAX_LOGGED + 1;
/// With more sketches than this, rows are added group by group,
const MAX_CACHED_SKETCHES: usize = 8;
/// if there are this many of them for each group.
const GOOD_RUN: usize = 8;
pub(super) const MAX_GROUPS: usize = (u32::MAX - FIRST_SKETCH) as usize;

#[derive(Debug)]
pub(super) struct Groups<S: Scale> {
    /// Per group: how many keys it has in the log, or [`FIRST_SKETCH`] plus its sketch's index.
    slots: Vec<u32>,
    log_groups: Vec<u32>,
    log_keys: Vec<S::Key>,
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
            log_groups: Vec::new(),
            log_keys: Vec::new(),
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
        (self.slots.capacity() + self.log_groups.capacity()) * size_of::<u32>()
            + self.log_keys.capacity() * size_of::<S::Key>()
            + self.sketches.capacity() * size_of::<Sketch<S>>()
            + self.left_in_log.capacity()
            + self.in_sketches
    }

    /// Adds each key to the group beside it.
    pub fn add_rows(&mut self, groups: &[usize], keys: &[S::Key]) {
        if self.sketches.len() > MAX_CACHED_SKETCHES && groups.len() >= GOOD_RUN * self.len() {
            let rows = groups.iter().copied().zip(keys.iter().copied());
            return ByGroup::new(self.len(), rows)
                .for_each_group(|group, keys| self.add_run(group, keys));
        }
        warm_groups(&self.slots, 1, groups);
        let mut rows = groups.iter().zip(keys);
        loop {
            // Borrowed apart from `self`, so that the hot loop keeps them in registers.
            let (slots, sketches) = (self.slots.as_mut_slice(), self.sketches.as_mut_slice());
            let hard_row = rows.find(|&(&group, &key)| match slots[group] {
                slot @ FIRST_SKETCH.. => !sketches[(slot - FIRST_SKETCH) as usize].try_add(key),
                MAX_LOGGED => true,
                logged => {
                    slots[group] = logged + 1;
                    self.log_groups.push(group as u32);
                    self.log_keys.push(key);
                    false
                }
            });
            let Some((&group, &key)) = hard_row else { return };
            self.change_sketch(group, |sketch| sketch.extend(&[key]));
        }
    }

    #[inline]
    pub fn add_run(&mut self, group: usize, keys: &[S::Key]) {
        if self.slots[group] as usize + keys.len() <= MAX_LOGGED as usize {
            self.slots[group] += keys.len() as u32;
            self.log_groups.extend(std::iter::repeat_n(group as u32, keys.len()));
            self.log_keys.extend_from_slice(keys);
        } else {
            self.change_sketch(group, |sketch| sketch.extend(keys));
        }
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
        let Self { slots, log_groups, log_keys, mut sketches, left_in_log, .. } =
            std::mem::take(self);
        let sketch_of = |slot: u32| slot.checked_sub(FIRST_SKETCH).map(|index| index as usize);

        // A counting sort of the log. Each group's place moves from its start to its end.
        let mut total = 0;
        let start = |slot: &u32| {
            let start = total;
            total += sketch_of(*slot).map_or(*slot as usize, |index| left_in_log[index].into());
            start
        };
        let mut places: Vec<usize> = slots[..count].iter().map(start).collect();
        let mut by_group = vec![S::Key::default(); total];
        for (group, key) in log_groups.into_iter().zip(log_keys) {
            if let Some(place) = places.get_mut(group as usize) {
                by_group[*place] = key;
                *place += 1;
            } else {
                self.log_groups.push(group - count as u32);
                self.log_keys.push(key);
            }
        }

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
