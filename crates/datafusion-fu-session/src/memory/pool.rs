//! A memory pool that is fair only when memory is short.
//!
//! DataFusion's fair pool gives each operator that can spill an equal share even when the others
//! are idle, so with many threads a query would spill with most of the pool free.

use std::fmt;

use datafusion::common::{human_readable_size, resources_err};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;

/// The memory pool of a session or an executor.
#[derive(Debug)]
pub struct Pool {
    limit: usize,
    usage: Mutex<Usage>,
}

#[derive(Debug, Default)]
struct Usage {
    spillers: usize,
    spillable: usize,
    unspillable: usize,
}

impl Usage {
    fn of(&mut self, reservation: &MemoryReservation) -> &mut usize {
        match reservation.consumer().can_spill() {
            true => &mut self.spillable,
            false => &mut self.unspillable,
        }
    }
}

impl Pool {
    /// A pool of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { limit, usage: Mutex::default() }
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "dfu"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.usage.lock().spillers += usize::from(consumer.can_spill());
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.usage.lock().spillers -= usize::from(consumer.can_spill());
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        *self.usage.lock().of(reservation) += bytes;
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        *self.usage.lock().of(reservation) -= bytes;
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let mut usage = self.usage.lock();
        let used = usage.spillable + usage.unspillable;
        let (total, own) = (used.saturating_add(bytes), reservation.size().saturating_add(bytes));
        let share = self.limit.saturating_sub(usage.unspillable) / usage.spillers.max(1);
        let most = match reservation.consumer().can_spill() {
            true if own > share => self.limit / 2,
            // An operator that has spilled all it had fails if it is refused again.
            true if own <= share / 2 => self.limit.saturating_add(self.limit / 4),
            _ => self.limit,
        };
        if total > most {
            let [bytes, own, used, limit] =
                [bytes, reservation.size(), used, self.limit].map(human_readable_size);
            let name = reservation.consumer().name();
            return resources_err!(
                "{name} holds {own} and was refused {bytes} more, with {used} of {limit} in use"
            );
        }
        *usage.of(reservation) += bytes;
        Ok(())
    }

    fn reserved(&self) -> usize {
        let usage = self.usage.lock();
        usage.spillable + usage.unspillable
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(limit: {})", self.name(), human_readable_size(self.limit))
    }
}
