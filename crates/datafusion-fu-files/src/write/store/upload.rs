//! One object, sent in parts. `object_store`'s own writers leave a failed upload's parts behind.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::prelude::SessionConfig;
use object_store::path::Path;
use object_store::{MultipartUpload, ObjectStore, ObjectStoreExt, PutPayloadMut, Result};
use tokio::task::JoinSet;

use super::Output;
use crate::write::pending::{Pending, PendingWrites};

const PARTS_IN_FLIGHT: usize = 3;

/// S3 takes 10,000 parts. Some stores want them all of one size, so only the last thousand grow.
fn part_bytes(sent: usize) -> usize {
    let doublings = sent.checked_sub(9000).map_or(0, |past| past / 50 + 1);
    10 << (20 + doublings.min(6))
}

/// An object that appears whole at [`finish`](Self::finish). Dropping it aborts the upload.
#[derive(Debug)]
pub struct Upload {
    store: Arc<dyn ObjectStore>,
    key: Path,
    part: PutPayloadMut,
    /// Holds the upload once it has started. A task owns it meanwhile, so that a cancellation
    /// cannot lose the id of one that the store has begun.
    started: Arc<tokio::sync::Mutex<Option<Box<dyn MultipartUpload>>>>,
    is_multipart: bool,
    sent: usize,
    in_flight: JoinSet<Result<()>>,
    pending: Option<Pending>,
}

impl Upload {
    /// Sends nothing yet. It counts among the session's [`PendingWrites`] until it has ended.
    pub fn new(store: Arc<dyn ObjectStore>, key: Path, config: &SessionConfig) -> Self {
        Self::counted(store, key, PendingWrites::of(config))
    }

    pub(super) fn counted(
        store: Arc<dyn ObjectStore>,
        key: Path,
        pending: Option<Pending>,
    ) -> Self {
        let (part, started, in_flight) = Default::default();
        Self { store, key, part, started, is_multipart: false, sent: 0, in_flight, pending }
    }

    /// Appends `bytes`.
    pub async fn put(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            let room = part_bytes(self.sent) - self.part.content_length();
            self.part.push(bytes.split_to(room.min(bytes.len())));
            if self.part.content_length() == part_bytes(self.sent) {
                self.send_part().await?;
            }
        }
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        if !std::mem::replace(&mut self.is_multipart, true) {
            let mut slot = Arc::clone(&self.started).lock_owned().await;
            let (store, key) = (Arc::clone(&self.store), self.key.clone());
            let start = async move { store.put_multipart(&key).await.map(|new| *slot = Some(new)) };
            tokio::spawn(start).await??;
        }
        self.wait_until(PARTS_IN_FLIGHT - 1).await?;
        if let Some(upload) = self.started.lock().await.as_mut() {
            self.in_flight.spawn(upload.put_part(std::mem::take(&mut self.part).freeze()));
        }
        self.sent += 1;
        Ok(())
    }

    async fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        while self.in_flight.len() > in_flight
            && let Some(sent) = self.in_flight.join_next().await
        {
            sent??;
        }
        Ok(())
    }

    /// Makes the object appear.
    pub async fn finish(mut self) -> Result<()> {
        if !self.is_multipart {
            return self
                .store
                .put(&self.key, std::mem::take(&mut self.part).freeze())
                .await
                .map(drop);
        }
        if !self.part.is_empty() {
            self.send_part().await?;
        }
        self.wait_until(0).await?;
        if let Some(upload) = self.started.lock().await.as_mut() {
            upload.complete().await?;
        }
        self.is_multipart = false;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(runtime) =
            tokio::runtime::Handle::try_current().ok().filter(|_| self.is_multipart)
        else {
            return;
        };
        let (started, pending) = (Arc::clone(&self.started), self.pending.take());
        let mut in_flight = std::mem::take(&mut self.in_flight);
        runtime.spawn(async move {
            in_flight.shutdown().await;
            if let Some(upload) = started.lock().await.as_mut() {
                // The failure that led here is the one to report.
                upload.abort().await.ok();
            }
            drop(pending);
        });
    }
}

#[async_trait]
impl Output for Upload {
    async fn write(&mut self, bytes: Bytes) -> io::Result<()> {
        Ok(self.put(bytes).await?)
    }

    async fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(Self::finish(*self).await?)
    }

    fn buffered(&self) -> usize {
        self.part.content_length() + self.in_flight.len() * part_bytes(self.sent)
    }
}

#[test]
fn ten_thousand_parts_hold_the_documented_size() {
    assert!((0..10_000).map(part_bytes).sum::<usize>() > 600_000_000_000);
    assert_eq!(part_bytes(8999), part_bytes(0));
}
