//! Deletes state that no recent window needs, and old results.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::time::{Duration, SystemTime};

use datafusion::common::{Result, plan_err};
use datafusion::prelude::SessionContext;
use datafusion_fu_files::published::{self, COMMITS, FILE, RESULTS};
use datafusion_fu_files::recover;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::common::folder::{Folder, if_found};
use crate::common::key::Key;
use crate::run::results;
use crate::run::results::DRAFT;
use crate::state::{CACHE, COLUMNS, Node, Stored, USED};

/// A garbage collection in a folder of state or results. It is safe beside running queries, and
/// touches only names of ours in a folder that a run has marked.
#[derive(Debug, Clone)]
#[must_use]
pub struct Gc {
    location: String,
    keep_used: Duration,
    keep_results: usize,
    grace: Duration,
}

/// What a [`Gc`] deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Collected {
    /// How many files.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
}

impl Gc {
    /// For the folder at `location`, a path or URL.
    pub fn new(location: impl Into<String>) -> Self {
        let (keep_used, grace) = (Duration::from_hours(7 * 24), Duration::from_hours(1));
        Self { location: location.into(), keep_used, keep_results: 3, grace }
    }

    /// Keeps the state of windows that were used this recently, by default 7 days, and always that
    /// of the last run.
    pub fn keep_used_within(self, keep_used: Duration) -> Self {
        Self { keep_used, ..self }
    }

    /// Keeps this many of the newest results, by default 3.
    pub fn keep_results(self, keep_results: usize) -> Self {
        Self { keep_results, ..self }
    }

    /// Spares what was written or superseded this recently, by default an hour, for the sake of
    /// those who are reading it.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Deletes the rest.
    pub async fn run(&self, ctx: &SessionContext) -> Result<Collected> {
        let folder = Folder::open(&ctx.state(), &self.location)?;
        if self.keep_results == 0 {
            return plan_err!("incremental gc: keep_results is at least 1, got 0; raise it");
        }
        if !folder.is_marked().await? {
            return plan_err!(
                "incremental gc: {folder} lacks the file _fu_incremental that a run leaves, so \
                 nothing in it is deleted; check the path"
            );
        }
        let mut garbage = self.unused_state(&folder).await?;
        garbage.extend(self.old_results(&folder).await?);
        let bytes = garbage.iter().map(|object| object.size).sum();
        let mut collected = Collected { files: garbage.len(), bytes };
        folder.delete(garbage.into_iter().map(|object| object.location).collect()).await?;
        recover(&folder.location.join(RESULTS)?, &ctx.copied_config()).await?;
        self.sweep_local(&folder, &mut collected);
        Ok(collected)
    }

    async fn unused_state(&self, folder: &Folder) -> Result<Vec<ObjectMeta>> {
        let (mut windows, mut nodes) = (Vec::new(), Vec::new());
        for object in folder.list(&[CACHE]).await? {
            let kind = match folder.parts(&object.location)[..] {
                [_, name] => Some((false, columns_key(name))),
                [_, namespace, name] => {
                    Key::parse(namespace).map(|_| (is_window(name), node_key(name)))
                }
                _ => None,
            };
            match kind {
                Some((true, _)) => windows.push(object),
                Some((_, Some(key))) => nodes.push((key, object)),
                _ => {}
            }
        }
        let last_use = windows.iter().map(|window| window.last_modified).max();
        let (recent, mut garbage): (Vec<_>, Vec<_>) = windows.into_iter().partition(|window| {
            Some(window.last_modified) == last_use
                || !is_older(window.last_modified, self.keep_used.max(self.grace))
        });
        let mut needed = HashSet::new();
        for window in recent {
            if let Some(keys) = if_found(folder.store.get(&window.location).await)? {
                let keys = keys.bytes().await?;
                needed.extend(String::from_utf8_lossy(&keys).lines().filter_map(Key::parse));
            }
        }
        let unneeded =
            nodes.into_iter().filter(|(key, _)| !needed.contains(key)).map(|(_, node)| node);
        garbage.extend(unneeded.filter(|node| is_older(node.last_modified, self.grace)));
        Ok(garbage)
    }

    /// A run whose number is still free may be about to commit, however old its files are.
    async fn old_results(&self, folder: &Folder) -> Result<Vec<ObjectMeta>> {
        let commits: HashMap<_, _> = (folder.list(&[COMMITS]).await?.into_iter())
            .filter_map(|c| {
                Some((published::commit_number(c.location.filename()?)?, c.last_modified))
            })
            .collect();
        let is_settled =
            |number: u64| commits.get(&number).is_some_and(|time| is_older(*time, self.grace));
        let mut garbage = Vec::new();
        for object in folder.list(&[RESULTS]).await? {
            let [_, run, FILE | DRAFT] = folder.parts(&object.location)[..] else { continue };
            let Some(number) = published::run_number(run).filter(|n| is_settled(*n)) else {
                continue;
            };
            let is_superseded = commits
                .contains_key(&number.saturating_add(self.keep_results as u64))
                && is_settled(number + 1);
            if is_superseded || results::run_of(folder, number).await.is_ok_and(|won| won != run) {
                garbage.push(object);
            }
        }
        Ok(garbage)
    }

    /// The local store does not list the `NAME#1` files that a killed run leaves, nor remove empty
    /// folders. What cannot be deleted now is left for the next time.
    fn sweep_local(&self, folder: &Folder, collected: &mut Collected) {
        let Some(root) = folder.local() else { return };
        let entries = |path: std::path::PathBuf| fs::read_dir(path).into_iter().flatten().flatten();
        let is_old = |about: &fs::Metadata| about.modified().is_ok_and(|t| is_older(t, self.grace));
        let mut sweep = |folder, is_ours: fn(&str) -> bool| {
            for file in entries(folder) {
                if let Some((name, serial)) = file.file_name().to_string_lossy().split_once('#')
                    && serial.parse::<u32>().is_ok()
                    && is_ours(name)
                    && let Some(about) = file.metadata().ok().filter(is_old)
                    && fs::remove_file(file.path()).is_ok()
                {
                    collected.files += 1;
                    collected.bytes += about.len();
                }
            }
        };
        sweep(root.join(CACHE), |name| columns_key(name).is_some());
        for inner in entries(root.join(CACHE)).chain(entries(root.join(RESULTS))) {
            let name = inner.file_name().to_string_lossy().into_owned();
            let is_ours = Key::parse(&name).is_some() || published::run_number(&name).is_some();
            let Some(about) = inner.metadata().ok().filter(|about| is_ours && about.is_dir())
            else {
                continue;
            };
            sweep(inner.path(), |name| {
                is_window(name) || node_key(name).is_some() || [FILE, DRAFT].contains(&name)
            });
            if is_old(&about) {
                fs::remove_dir(inner.path()).ok();
            }
        }
    }
}

fn is_window(name: &str) -> bool {
    name.split_once('.').is_some_and(|(key, end)| end == USED && Key::parse(key).is_some())
}

fn node_key(name: &str) -> Option<Key> {
    Node::parse_name(Stored::parse(name, 0)?.0).map(|(_, _, key)| key)
}

fn columns_key(name: &str) -> Option<Key> {
    Key::parse(name.strip_prefix(COLUMNS)?)
}

fn is_older(time: impl Into<SystemTime>, age: Duration) -> bool {
    time.into().elapsed().unwrap_or_default() >= age
}
