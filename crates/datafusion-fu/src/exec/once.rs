//! Work that all partitions of a node wait for, done once per execution.

use std::sync::Arc;
use std::task::{Context, Poll};

use datafusion::common::runtime::JoinSet;
use datafusion::common::{DataFusionError, Result};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;

type Ready<T> = Shared<BoxFuture<'static, Result<T, Arc<DataFusionError>>>>;

/// Holds an execution, and which partitions have joined it, while some have yet to.
pub(super) struct SharedOnce<T>(Mutex<Option<(Ready<T>, Vec<bool>)>>);

impl<T> Default for SharedOnce<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone + Send + Sync + 'static> SharedOnce<T> {
    /// The node lets go of an execution once every partition has joined it, so that dropping the
    /// streams cancels it and frees its memory and files.
    pub fn join(
        &self,
        partition: usize,
        partitions: usize,
        start: impl FnOnce() -> Result<BoxFuture<'static, Result<T>>>,
    ) -> Result<BoxFuture<'static, Result<T>>> {
        let mut slot = self.0.lock();
        let (ready, mut joined) = match slot.take() {
            Some((ready, joined)) if !joined[partition] => (ready, joined),
            _ => (start()?.map_err(Arc::new).boxed().shared(), vec![false; partitions]),
        };
        joined[partition] = true;
        *slot = joined.contains(&false).then(|| (ready.clone(), joined));
        Ok(Box::pin(async {
            let outcome = ready.await;
            requeue().await;
            outcome.map_err(DataFusionError::Shared)
        }))
    }
}

/// Puts the task where an idle thread can take it. Tokio keeps a woken task behind the one that woke
/// it, and one that calls its `yield_now` until the thread has nothing else to do. Partitions that
/// give few batches would then run one after the other.
async fn requeue() {
    let mut is_queued = false;
    let poll = |context: &mut Context| match std::mem::replace(&mut is_queued, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    };
    std::future::poll_fn(poll).await;
}

/// Runs `tasks` on the runtime's threads, and gives their results in order.
pub(crate) async fn in_parallel<T: Send + 'static>(
    tasks: impl IntoIterator<Item = impl Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    let (mut running, mut results) = (JoinSet::new(), Vec::new());
    for (index, task) in tasks.into_iter().enumerate() {
        running.spawn(task.map_ok(move |result| (index, result)));
    }
    while let Some(outcome) = running.join_next().await {
        results.push(outcome.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??);
    }
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
