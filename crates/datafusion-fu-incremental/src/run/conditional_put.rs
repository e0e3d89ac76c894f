//! A write that succeeds only if its object does not exist, by which rival publishers find a winner.

use std::time::Duration;

use object_store::path::Path;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, PutPayload, Result};

const TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(20);

/// Some servers ignore `If-None-Match`, and would let one commit overwrite another.
pub(super) async fn check(store: &dyn ObjectStore, scratch: &Path) -> Result<()> {
    store.put(scratch, PutPayload::new()).await?;
    let again = store.put_opts(scratch, PutPayload::new(), PutMode::Create.into()).await;
    // A publisher need not be allowed to delete, and `gc` takes it with its run.
    store.delete(scratch).await.ok();
    match again {
        Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(()),
        Err(error) => Err(error),
        Ok(_) => Err(Error::NotSupported { source: "it ignores If-None-Match".into() }),
    }
}

/// S3 answers 409 while a rival's write is under way, which may yet fail. `object_store` reports
/// that as it does an object that exists.
pub(super) async fn create(store: &dyn ObjectStore, path: &Path, bytes: PutPayload) -> Result<()> {
    for tries in 0..TRIES {
        let refusal = match store.put_opts(path, bytes.clone(), PutMode::Create.into()).await {
            Err(refusal @ Error::AlreadyExists { .. }) => refusal,
            outcome => return outcome.map(drop),
        };
        match store.head(path).await {
            Err(Error::NotFound { .. }) => tokio::time::sleep(FIRST_PAUSE * 2_u32.pow(tries)).await,
            found => return found.and(Err(refusal)),
        }
    }
    let source = format!("writing {path} met a conflict {TRIES} times; run it again").into();
    Err(Error::Generic { store: "S3", source })
}
