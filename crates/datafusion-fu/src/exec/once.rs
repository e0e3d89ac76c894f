//! Work that all partitions of a node wait for, done once per execution.

use std::sync::Arc;

use datafusion::common::runtime::JoinSet;
use datafusion::common::{DataFusionError, Result};
use datafusion_fu_parquet::sync::vacate_lifo_slot;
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
            // Partitions that give few batches would else run one after the other.
            vacate_lifo_slot();
            outcome.map_err(DataFusionError::Shared)
        }))
    }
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
