//! Exact quantiles of a frame that slides, from its keys in order.

use std::fmt;

use datafusion::arrow::array::ArrayRef;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::Accumulator;

use crate::common::quantiles::key::Key;

/// Moving half a block to make room for a key takes about as long as finding the block.
const MAX_BLOCK: usize = 1024;

/// A multiset, as sorted blocks of which none is empty.
#[derive(Debug)]
pub(super) struct SortedKeys<K> {
    blocks: Vec<Vec<K>>,
    count: usize,
}

impl<K: Key> SortedKeys<K> {
    pub fn len(&self) -> usize {
        self.count
    }

    /// The key at `index` from 0, which is below [`Self::len`].
    pub fn at(&self, mut index: usize) -> K {
        let holds = |block: &&Vec<K>| index.checked_sub(block.len()).map(|i| index = i).is_none();
        self.blocks.iter().find(holds).map_or(K::default(), |block| block[index])
    }

    /// The first block that reaches `key`, or else the last.
    fn block_of(&self, key: K) -> usize {
        let all_but_last = &self.blocks[..self.blocks.len().saturating_sub(1)];
        all_but_last.partition_point(|block| block[block.len() - 1] < key)
    }

    fn add(&mut self, key: K) {
        let at = self.block_of(key);
        self.count += 1;
        let Some(block) = self.blocks.get_mut(at) else { return self.blocks.push(vec![key]) };
        block.insert(block.partition_point(|other| *other <= key), key);
        if block.len() > MAX_BLOCK {
            let upper = block.split_off(MAX_BLOCK / 2);
            block.shrink_to_fit();
            self.blocks.insert(at + 1, upper);
        }
    }

    fn remove(&mut self, key: K) {
        let at = self.block_of(key);
        let Some(block) = self.blocks.get_mut(at) else { return };
        let Ok(place) = block.binary_search(&key) else { return };
        block.remove(place);
        self.count -= 1;
        if block.len() < MAX_BLOCK / 8 {
            // A thin block is dealt out again, so that the blocks stay few.
            let keys = self.blocks.remove(at);
            match (self.blocks.is_empty(), keys.is_empty()) {
                (true, false) => self.blocks.push(keys),
                _ => {
                    self.count -= keys.len();
                    keys.into_iter().for_each(|key| self.add(key));
                }
            }
        }
    }
}

type Read<K> = Box<dyn Fn(&ArrayRef) -> Result<Vec<K>> + Send + Sync>;
type Answer<K> = Box<dyn Fn(&SortedKeys<K>) -> Result<ArrayRef> + Send + Sync>;

pub(super) struct Rolling<K> {
    keys: SortedKeys<K>,
    read: Read<K>,
    answer: Answer<K>,
}

impl<K: Key> Rolling<K> {
    /// `read` gives the keys of the values that are not NULL, and `answer` an array of one value.
    pub fn boxed(
        read: impl Fn(&ArrayRef) -> Result<Vec<K>> + Send + Sync + 'static,
        answer: impl Fn(&SortedKeys<K>) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Box<dyn Accumulator> {
        let keys = SortedKeys { blocks: Vec::new(), count: 0 };
        Box::new(Self { keys, read: Box::new(read), answer: Box::new(answer) })
    }
}

impl<K: Key> Accumulator for Rolling<K> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        (self.read)(&values[0])?.into_iter().for_each(|key| self.keys.add(key));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        (self.read)(&values[0])?.into_iter().for_each(|key| self.keys.remove(key));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&(self.answer)(&self.keys)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a frame has no state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a frame has no state")
    }

    fn size(&self) -> usize {
        self.keys.blocks.iter().map(|block| block.capacity() * size_of::<K>()).sum()
    }
}

impl<K> fmt::Debug for Rolling<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rolling").finish_non_exhaustive()
    }
}
