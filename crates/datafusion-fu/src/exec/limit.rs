//! The memory limit, for operators that divide it among their steps beforehand.

use datafusion::execution::memory_pool::MemoryLimit;

use super::OperatorContext;

impl OperatorContext {
    /// The size of the whole pool, or `usize::MAX`.
    pub fn memory_limit(&self) -> usize {
        match self.context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => bytes,
            _ => usize::MAX,
        }
    }
}
