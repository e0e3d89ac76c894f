//! One reservation per operator, divided among its threads and buckets.

use std::sync::Arc;

use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// What can spill leaves one part in this many of the pool to what cannot.
const HEADROOM: usize = 8;

/// A fair pool limits each reservation, not each consumer, so an operator must hold only one.
#[derive(Debug)]
pub(super) struct SharedReservation(Arc<Account>);

#[derive(Debug)]
struct Account {
    reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
}

impl SharedReservation {
    pub fn new(name: &str, can_spill: bool, pool: &Arc<dyn MemoryPool>) -> Self {
        let reservation = MemoryConsumer::new(name).with_can_spill(can_spill).register(pool);
        Self(Arc::new(Account { reservation, pool: Arc::clone(pool) }))
    }

    pub fn claim(&self) -> Reservation {
        Reservation { account: Arc::clone(&self.0), bytes: 0 }
    }

    pub fn used(&self) -> usize {
        self.0.reservation.size()
    }
}

impl Account {
    /// An operator that holds little itself is not made to spill for what others hold.
    fn leaves_headroom(&self, more: usize) -> bool {
        match self.pool.memory_limit() {
            MemoryLimit::Finite(limit) if self.reservation.consumer().can_spill() => {
                self.reservation.size() + more <= limit / HEADROOM
                    || self.pool.reserved() + more <= limit - limit / HEADROOM
            }
            _ => true,
        }
    }
}

/// A share of a [`SharedReservation`], given back on drop.
#[derive(Debug)]
pub(crate) struct Reservation {
    account: Arc<Account>,
    bytes: usize,
}

impl Reservation {
    /// Whether the pool allowed it. If not, the claim stays as it was.
    #[must_use]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        self.resize_by(bytes, |account, more| {
            account.leaves_headroom(more) && account.reservation.try_grow(more).is_ok()
        })
    }

    /// For what cannot spill. Another thread may have filled the operator's fair share with what
    /// can, so a small claim may go past that share while the pool has room.
    pub(super) fn try_resize_into_headroom(&mut self, bytes: usize) -> bool {
        self.resize_by(bytes, |Account { reservation, pool }, more| {
            let has_room = matches!(pool.memory_limit(), MemoryLimit::Finite(limit)
                if bytes <= limit / HEADROOM && pool.reserved() + more <= limit);
            if has_room {
                reservation.grow(more);
            }
            has_room || reservation.try_grow(more).is_ok()
        })
    }

    fn resize_by(&mut self, bytes: usize, grow: impl FnOnce(&Account, usize) -> bool) -> bool {
        if bytes > self.bytes && !grow(&self.account, bytes - self.bytes) {
            return false;
        }
        if bytes < self.bytes {
            self.account.reservation.shrink(self.bytes - bytes);
        }
        self.bytes = bytes;
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.account.reservation.shrink(self.bytes);
    }
}
