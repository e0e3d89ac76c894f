//! Lets a task that busy work has woken start on an idle thread.
//!
//! Tokio keeps the task that was last woken in the waker's *LIFO slot*, from which no other thread
//! steals. It waits there until the waker yields, and two tasks that take turns at a lock can then
//! share one thread for a whole query.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::runtime::Handle;

/// Moves the task that this thread has just woken to where any thread can take it.
pub fn vacate_lifo_slot() {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(async {});
    }
}

/// Tokio's mutex, for a holder that works on after it has let go.
#[derive(Debug, Default)]
pub struct Mutex<T> {
    inner: tokio::sync::Mutex<T>,
    waiters: AtomicUsize,
}

/// The fields drop in this order.
#[derive(Debug)]
pub struct MutexGuard<'a, T> {
    inner: tokio::sync::MutexGuard<'a, T>,
    _release: Release<'a>,
}

#[derive(Debug)]
struct Release<'a>(&'a AtomicUsize);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self { inner: value.into(), waiters: AtomicUsize::new(0) }
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(MutexGuard { inner: self.inner.try_lock().ok()?, _release: Release(&self.waiters) })
    }

    pub async fn lock(&self) -> MutexGuard<'_, T> {
        self.waiters.fetch_add(1, SeqCst);
        let inner = self.inner.lock().await;
        self.waiters.fetch_sub(1, SeqCst);
        MutexGuard { inner, _release: Release(&self.waiters) }
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if self.0.load(SeqCst) > 0 {
            vacate_lifo_slot();
        }
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, mpsc};
    use std::time::Duration;

    use super::{Mutex, SeqCst};

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn a_waiter_runs_while_the_last_holder_keeps_its_thread() {
        let holder = tokio::spawn(async {
            let (mutex, (done, is_done)) = (Arc::new(Mutex::new(7)), mpsc::channel());
            let (guard, twin) = (mutex.lock().await, Arc::clone(&mutex));
            let mut waiter = Box::pin(async move { done.send(*twin.lock().await) });
            let (queued, is_queued) = tokio::sync::oneshot::channel();
            tokio::spawn(async move {
                assert!(futures::poll!(&mut waiter).is_pending());
                queued.send(()).unwrap();
                waiter.await
            });
            is_queued.await.unwrap();
            assert_eq!(mutex.waiters.load(SeqCst), 1);
            drop(guard);
            // Blocks the thread. The limit only keeps a failure from hanging.
            is_done.recv_timeout(Duration::from_secs(60))
        });
        assert_eq!(holder.await.unwrap(), Ok(7));
    }
}
