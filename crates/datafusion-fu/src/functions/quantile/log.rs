//! The keys of many small groups, in order of arrival.

use crate::common::kernels::warm;

/// A block of up to this many cache lines is fetched ahead.
const WARM_LINES: usize = 1024;

/// The keys that one batch left. Later batches never grow it.
#[derive(Debug)]
pub(super) struct Block<K> {
    owners: Owners,
    keys: Vec<K>,
}

#[derive(Debug)]
enum Owners {
    /// The group of each key, where there are few enough.
    Narrow(Vec<u16>),
    Wide(Vec<u32>),
    Runs(Vec<Run>),
}

/// A group, and how many keys in a row are its own.
pub(super) type Run = (u32, u8);

impl<K: Copy> Block<K> {
    pub fn of_runs(runs: Vec<Run>, keys: Vec<K>) -> Self {
        Self { owners: Owners::Runs(fitted(runs)), keys: fitted(keys) }
    }

    /// Each of `keys` with the group beside it, of `group_count`, but for the ascending `skipped`.
    pub fn of_rows(groups: &[usize], group_count: usize, keys: &[K], skipped: &[u32]) -> Self {
        let owners = match u16::try_from(group_count) {
            Ok(_) => Owners::Narrow(without(groups, skipped, |group| group as u16)),
            Err(_) => Owners::Wide(without(groups, skipped, |group| group as u32)),
        };
        Self { owners, keys: without(keys, skipped, |key| key) }
    }

    #[inline(always)]
    fn for_each_run(&self, mut visit: impl FnMut(u32, &[K])) {
        let keys = self.keys.iter().map(std::slice::from_ref);
        match &self.owners {
            Owners::Narrow(groups) => {
                groups.iter().zip(keys).for_each(|(group, key)| visit((*group).into(), key));
            }
            Owners::Wide(groups) => {
                groups.iter().zip(keys).for_each(|(group, key)| visit(*group, key));
            }
            Owners::Runs(runs) => {
                let mut rest = self.keys.as_slice();
                for (group, length) in runs {
                    let run;
                    (run, rest) = rest.split_at(usize::from(*length));
                    visit(*group, run);
                }
            }
        }
    }

    fn heap_size(&self) -> usize {
        self.keys.capacity() * size_of::<K>()
            + match &self.owners {
                Owners::Narrow(groups) => groups.capacity() * size_of::<u16>(),
                Owners::Wide(groups) => groups.capacity() * size_of::<u32>(),
                Owners::Runs(runs) => runs.capacity() * size_of::<Run>(),
            }
    }
}

#[derive(Debug, Default)]
pub(super) struct Log<K> {
    blocks: Vec<Block<K>>,
    bytes: usize,
}

impl<K: Copy> Log<K> {
    pub fn push(&mut self, block: Block<K>) {
        if !block.keys.is_empty() {
            self.bytes += block.heap_size();
            self.blocks.push(block);
        }
    }

    /// Shows `visit` every key, in runs of one group, and frees them.
    #[inline(always)]
    pub fn drain(self, mut visit: impl FnMut(u32, &[K])) {
        let mut blocks = self.blocks.into_iter().peekable();
        while let Some(block) = blocks.next() {
            // Blocks are too short for the processor to see what comes next.
            blocks.peek().inspect(|next| warm(&next.keys, WARM_LINES));
            block.for_each_run(&mut visit);
        }
    }

    pub fn heap_size(&self) -> usize {
        self.bytes + self.blocks.capacity() * size_of::<Block<K>>()
    }
}

/// `items`, but for those at the ascending positions `skipped`.
#[inline(always)]
fn without<T: Copy, U>(items: &[T], skipped: &[u32], convert: impl Fn(T) -> U) -> Vec<U> {
    let (mut kept, mut start) = (Vec::with_capacity(items.len() - skipped.len()), 0);
    for end in skipped.iter().map(|row| *row as usize).chain([items.len()]) {
        kept.extend(items[start..end].iter().map(|item| convert(*item)));
        start = end + 1;
    }
    kept
}

/// Without spare room, which `shrink_to_fit` leaves with the allocator.
fn fitted<T: Copy>(items: Vec<T>) -> Vec<T> {
    if items.len() + items.len() / 16 < items.capacity() {
        items.as_slice().to_vec()
    } else {
        items
    }
}
