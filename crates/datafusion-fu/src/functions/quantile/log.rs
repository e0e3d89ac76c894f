//! The keys of many small groups, in order of arrival.

/// The keys that one batch left. Later batches never grow it.
#[derive(Debug, Default)]
pub(super) struct Block<K> {
    /// The group of each run of keys.
    pub groups: Vec<u32>,
    /// The length of each run. Empty if each is one key.
    pub lengths: Vec<u8>,
    pub keys: Vec<K>,
}

impl<K: Copy> Block<K> {
    pub fn push_run(&mut self, group: u32, keys: &[K]) {
        self.groups.push(group);
        self.lengths.push(keys.len() as u8);
        self.keys.extend_from_slice(keys);
    }

    #[inline(always)]
    pub fn for_each_run(&self, mut visit: impl FnMut(u32, &[K])) {
        if self.lengths.is_empty() {
            let rows = self.groups.iter().zip(&self.keys);
            return rows.for_each(|(group, key)| visit(*group, std::slice::from_ref(key)));
        }
        let mut rest = self.keys.as_slice();
        for (group, length) in self.groups.iter().zip(&self.lengths) {
            let run;
            (run, rest) = rest.split_at(usize::from(*length));
            visit(*group, run);
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Log<K> {
    pub blocks: Vec<Block<K>>,
    bytes: usize,
}

impl<K: Copy> Log<K> {
    pub fn push(&mut self, mut block: Block<K>) {
        if !block.keys.is_empty() {
            self.bytes += fit(&mut block.groups) + fit(&mut block.lengths) + fit(&mut block.keys);
            self.blocks.push(block);
        }
    }

    pub fn heap_size(&self) -> usize {
        self.bytes + self.blocks.capacity() * size_of::<Block<K>>()
    }
}

/// Frees spare room, which `shrink_to_fit` leaves with the allocator. Gives the bytes that remain.
fn fit<T: Copy>(items: &mut Vec<T>) -> usize {
    if items.len() + items.len() / 16 < items.capacity() {
        *items = items.to_vec();
    }
    items.capacity() * size_of::<T>()
}
