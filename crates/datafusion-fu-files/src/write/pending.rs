//! Waits for work that goes on after whoever started it has left.

use datafusion::prelude::SessionConfig;
use tokio::sync::watch;

/// The writes that are running or cleaning up. A program that exits when it cancels a query adds
/// this to its session's config as an extension, and waits for [`settled`](Self::settled) first.
#[derive(Debug, Default)]
pub struct PendingWrites(watch::Sender<()>);

/// Counts among [`PendingWrites`] until it is dropped.
#[derive(Debug, Clone)]
pub struct Pending {
    _count: watch::Receiver<()>,
}

impl PendingWrites {
    pub(super) fn add(&self) -> Pending {
        Pending { _count: self.0.subscribe() }
    }

    pub(super) fn of(config: &SessionConfig) -> Option<Pending> {
        config.get_extension::<Self>().map(|all| all.add())
    }

    /// Ends when there is none.
    pub async fn settled(&self) {
        self.0.closed().await;
    }
}
