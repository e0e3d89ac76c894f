//! One reservation per operator, divided among its threads and buckets.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

/// What can spill leaves one part in this many of the pool to what cannot.
const HEADROOM: usize = 8;
/// An operator reserves ahead at most one part in this many of the pool,
const AHEAD_OF_LIMIT: usize = 1024;
/// and of what it uses.
const AHEAD_OF_USE: usize = 16;

/// A fair pool limits each reservation, not each consumer, so an operator must hold only one.
#[derive(Debug)]
pub(super) struct SharedReservation(Arc<Account>);

#[derive(Debug)]
struct Account {
    reservation: MemoryReservation,
    pool: Arc<dyn MemoryPool>,
    /// Reserved and not claimed. Small changes go through this, and not the pool's one mutex.
    spare: AtomicUsize,
}

impl SharedReservation {
    pub fn new(name: &str, can_spill: bool, pool: &Arc<dyn MemoryPool>) -> Self {
        let reservation = MemoryConsumer::new(name).with_can_spill(can_spill).register(pool);
        Self(Arc::new(Account { reservation, pool: Arc::clone(pool), spare: 0.into() }))
    }

    pub fn claim(&self) -> Reservation {
        Reservation { account: Arc::clone(&self.0), bytes: 0 }
    }

    pub fn used(&self) -> usize {
        self.0.used()
    }
}

impl Account {
    fn used(&self) -> usize {
        self.reservation.size().saturating_sub(self.spare.load(Relaxed))
    }

    fn ahead(&self) -> usize {
        match self.pool.memory_limit() {
            MemoryLimit::Finite(limit) => (limit / AHEAD_OF_LIMIT).min(self.used() / AHEAD_OF_USE),
            _ => 0,
        }
    }

    /// Finds `more` bytes among the spare ones, or else has `grow` ask the pool.
    fn take(&self, more: usize, grow: impl Fn(&Self, usize) -> bool) -> bool {
        if self.spare.fetch_update(Relaxed, Relaxed, |spare| spare.checked_sub(more)).is_ok() {
            return true;
        }
        self.keep_spare(0);
        let ahead = self.ahead();
        if ahead > 0 && grow(self, more.saturating_add(ahead)) {
            self.spare.fetch_add(ahead, Relaxed);
            return true;
        }
        grow(self, more)
    }

    fn give_back(&self, bytes: usize) {
        if bytes > 0 && self.spare.fetch_add(bytes, Relaxed) + bytes > 2 * self.ahead() {
            self.keep_spare(self.ahead());
        }
    }

    fn keep_spare(&self, most: usize) {
        let spare = self.spare.fetch_min(most, Relaxed);
        if spare > most {
            self.reservation.shrink(spare - most);
        }
    }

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
        self.resize_by(bytes, |Account { reservation, pool, .. }, more| {
            let has_room = matches!(pool.memory_limit(), MemoryLimit::Finite(limit)
                if bytes <= limit / HEADROOM && pool.reserved() + more <= limit);
            if has_room {
                reservation.grow(more);
            }
            has_room || reservation.try_grow(more).is_ok()
        })
    }

    fn resize_by(&mut self, bytes: usize, grow: impl Fn(&Account, usize) -> bool) -> bool {
        if bytes > self.bytes && !self.account.take(bytes - self.bytes, grow) {
            return false;
        }
        self.account.give_back(self.bytes.saturating_sub(bytes));
        self.bytes = bytes;
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.account.give_back(self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use datafusion::execution::memory_pool::FairSpillPool;
    use rand::prelude::*;

    use super::*;

    const LIMIT: usize = 1 << 30;

    fn reservation() -> (SharedReservation, Arc<dyn MemoryPool>) {
        let pool: Arc<dyn MemoryPool> = Arc::new(FairSpillPool::new(LIMIT));
        (SharedReservation::new("test", false, &pool), pool)
    }

    #[test]
    fn the_pool_has_every_claim_and_little_more() {
        let ((shared, pool), rng) = (reservation(), &mut StdRng::seed_from_u64(1));
        let mut claims: Vec<_> = (0..8).map(|_| shared.claim()).collect();
        for _ in 0..20_000 {
            let claimed =
                |claims: &[Reservation]| claims.iter().map(|own| own.bytes).sum::<usize>();
            let (one, bytes) = (rng.random_range(0..8), rng.random_range(0..LIMIT));
            let bytes = bytes >> rng.random_range(0..16);
            let fits = claimed(&claims) - claims[one].bytes + bytes <= LIMIT;
            assert_eq!(claims[one].try_resize(bytes), fits);
            assert_eq!(shared.used(), claimed(&claims));
            assert!(pool.reserved() - claimed(&claims) <= LIMIT / 512);
        }
        drop(claims);
        assert_eq!(pool.reserved(), 0);
    }

    #[test]
    fn small_steps_seldom_reach_the_pool_and_can_fill_it() {
        let (shared, pool) = reservation();
        let (mut claim, mut changes) = (shared.claim(), 0);
        for step in 1..=1 << 16 {
            let before = pool.reserved();
            assert!(claim.try_resize(step * (LIMIT >> 16)));
            changes += usize::from(pool.reserved() != before);
        }
        assert!(changes < (1 << 16) / 32, "{changes}");
    }
}
