//! Ends the commits of dead writers, and removes their staging.
//!
//! Beside its staging folder `.dfu-ID`, a commit keeps the marker `.dfu-ID.commit`, on which
//! readers refuse the folder. In the staging folder it lists the files that it adds, and then those
//! that it removes. The second list is the commit point: with it a commit is finished, and without
//! it undone.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::error::Result;
use datafusion::prelude::SessionConfig;

use super::store::{self, Depth, Entry, Store};
use crate::error::Warnings;
use crate::location::Location;
use crate::names::{COMMIT, is_commit_marker, staging_of};

pub const ADDED: &str = "added";
pub const REMOVED: &str = "removed";
/// Longer than a lease in an object store takes to expire.
const PATIENCE: Duration = Duration::from_secs(60);

/// Repairs what killed writers have left in `folder`, and waits for a commit that is going on
/// there. A live writer's staging is never touched.
pub async fn recover(folder: &Location, config: &SessionConfig) -> Result<()> {
    let store = store::open(&folder.resolved()?);
    settled_listing(&store, &Warnings::of(config), || false).await.map(drop)
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    /// The writer had not begun its commit, or had ended it.
    NoCommit,
    Undone,
    Finished,
}

/// Leaves the folder with its old files or its new ones. The caller holds the lease of `staging`.
pub async fn end_commit(store: &dyn Store, staging: &str) -> io::Result<Ending> {
    let marker = format!("{staging}{COMMIT}");
    if !store.exists(&marker).await? {
        return Ok(Ending::NoCommit);
    }
    let (ending, list) = match store.get(&format!("{staging}/{REMOVED}")).await? {
        Some(list) => (Ending::Finished, Some(list)),
        None => (Ending::Undone, store.get(&format!("{staging}/{ADDED}")).await?),
    };
    let names: Vec<String> = list.map_or(Ok(Vec::new()), |list| serde_json::from_slice(&list))?;
    let is_inside = |name: &String| {
        name.split(['/', std::path::MAIN_SEPARATOR]).all(|part| !["", ".."].contains(&part))
    };
    if !names.iter().all(is_inside) {
        return Err(io::Error::other(format!("{staging} names files outside its folder")));
    }
    let folder = &staging[..staging.rfind('/').map_or(0, |slash| slash + 1)];
    store.remove(&names.iter().map(|name| format!("{folder}{name}")).collect::<Vec<_>>()).await?;
    store.remove(&[marker]).await?;
    Ok(ending)
}

/// Each staging folder among `entries`, and whether its commit has begun.
fn stagings(entries: &[Entry]) -> BTreeMap<String, bool> {
    let mut found = BTreeMap::new();
    for Entry { name, .. } in entries {
        let mut start = 0;
        for part in name.split('/') {
            if let Some(staging) = staging_of(part) {
                *found.entry(format!("{}{staging}", &name[..start])).or_default() |=
                    is_commit_marker(part);
            }
            start += part.len() + 1;
        }
    }
    found
}

#[derive(Default)]
pub struct Others {
    /// The staging folder of a live writer that is committing.
    pub committing: Option<Location>,
    /// Whether data files may have changed since the listing.
    pub were_repaired: bool,
}

/// Deals with every writer in `entries` but the one that stages in `own`.
async fn clear(
    store: &dyn Store,
    entries: &[Entry],
    own: &str,
    warnings: &Warnings,
    others: &mut Others,
) -> Result<()> {
    let folder = store.location();
    let failed = |cause| folder.error(format!("an earlier write cannot be repaired: {cause}"));
    for (staging, is_committing) in stagings(entries).into_iter().filter(|(name, _)| name != own) {
        let Some(_lease) = store.take_over(&staging).await.map_err(failed)? else {
            if is_committing {
                others.committing = Some(folder.join(&staging)?);
            }
            continue;
        };
        let ending = end_commit(store, &staging).await.map_err(failed)?;
        others.were_repaired |= is_committing || ending != Ending::NoCommit;
        if ending == Ending::Finished {
            warnings.warn(format!(
                "{folder}: a write that was killed after its commit point has been completed"
            ));
        }
        // What is left is never read, and the next writer tries again.
        store.remove_staging(&staging).await.ok();
    }
    Ok(())
}

/// For a write of one file, which takes no part in its folder's commits.
pub async fn sweep(store: &dyn Store, warnings: &Warnings) -> Result<()> {
    if store.creates_whole_files() {
        return Ok(());
    }
    // A folder may be writable and not readable.
    let entries = store.list(Depth::Shallow).await.unwrap_or_default();
    clear(store, &entries, "", warnings, &mut Others::default()).await
}

/// The folder's entries, and what other writers are doing in it or in a table that it is part of.
pub async fn listing(
    store: &dyn Store,
    own: &str,
    warnings: &Warnings,
) -> Result<(Vec<Entry>, Others)> {
    let mut others = Others::default();
    for parent in store.location().partition_parents() {
        let parent = store::open(&parent);
        let entries = parent.list(Depth::Shallow).await.unwrap_or_default();
        clear(parent.as_ref(), &entries, own, warnings, &mut others).await?;
    }
    let entries = store.list(Depth::Deep).await.map_err(|cause| store.location().error(cause))?;
    clear(store, &entries, own, warnings, &mut others).await?;
    Ok((entries, others))
}

/// The folder's entries at a moment when nobody is committing.
pub async fn settled_listing(
    store: &Arc<dyn Store>,
    warnings: &Warnings,
    is_cancelled: impl Fn() -> bool,
) -> Result<Vec<Entry>> {
    let started = Instant::now();
    while !is_cancelled() {
        match listing(store.as_ref(), "", warnings).await? {
            (_, Others { committing: Some(other), .. }) => wait_for(&other, started).await?,
            (_, Others { were_repaired: true, .. }) => {}
            (entries, _) => return Ok(entries),
        }
    }
    Err(super::commit::cancelled())
}

/// Pauses for a random while, so that two writers that met do not meet again.
pub async fn wait_for(other: &Location, started: Instant) -> Result<()> {
    if started.elapsed() > PATIENCE {
        return Err(other.error(
            "the write that stages here has not finished its commit; try again when it ends, or if \
             it was killed, have its user run it again",
        ));
    }
    let longest = 20 + started.elapsed().as_millis().min(1000);
    let pause = uuid::Uuid::new_v4().as_u128() % longest;
    tokio::time::sleep(Duration::from_millis(pause as u64)).await;
    Ok(())
}
