//! One reservation per operator, divided among its threads and buckets.

use std::sync::Arc;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

/// A fair pool limits each reservation, not each consumer, so an operator must hold only one.
#[derive(Debug)]
pub(super) struct Budget(Arc<MemoryReservation>);

impl Budget {
    pub fn new(name: &str, can_spill: bool, pool: &Arc<dyn MemoryPool>) -> Self {
        Self(Arc::new(MemoryConsumer::new(name).with_can_spill(can_spill).register(pool)))
    }

    pub fn claim(&self) -> Claim {
        Claim { reservation: Arc::clone(&self.0), bytes: 0 }
    }

    pub fn used(&self) -> usize {
        self.0.size()
    }
}

/// A share of a [`Budget`], given back on drop.
#[derive(Debug)]
pub(crate) struct Claim {
    reservation: Arc<MemoryReservation>,
    bytes: usize,
}

impl Claim {
    /// Whether the pool allowed it. If not, the claim stays as it was.
    #[must_use]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        if bytes > self.bytes && self.reservation.try_grow(bytes - self.bytes).is_err() {
            return false;
        }
        if bytes < self.bytes {
            self.reservation.shrink(self.bytes - bytes);
        }
        self.bytes = bytes;
        true
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.reservation.shrink(self.bytes);
    }
}
