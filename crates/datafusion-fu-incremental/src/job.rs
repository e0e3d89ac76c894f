//! What the user asks for.

use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::SessionState;

use crate::common::folder::Folder;
use crate::report::Watcher;
use crate::{Report, Window};

/// A `GROUP BY` query over folders of days, and where its state is kept.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Incremental {
    pub(crate) sql: String,
    pub(crate) sources: Vec<(String, Option<String>)>,
    state: Option<String>,
    pub(crate) results: Option<String>,
    pub(crate) forces: bool,
    pub(crate) window: Window,
    pub(crate) per_day: bool,
    pub(crate) skips_missing: bool,
    pub(crate) requires_marker: bool,
    pub(crate) max_days: Option<usize>,
    pub(crate) falls_back: bool,
    pub(crate) rebuilds: bool,
    pub(crate) function_version: Option<String>,
    pub(crate) watcher: Watcher,
}

impl Incremental {
    /// Takes a query with a `GROUP BY`, `DISTINCT` or aggregate over the source. Its `$name`s take
    /// their values from the session's [`Parameters`](datafusion_fu_files::Parameters).
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..Self::default() }
    }

    /// Makes the table `name` a source: the files in the day folders at `location`, a path or URL.
    /// With no source named, the query's tables that have day folders are the sources.
    pub fn source(mut self, name: impl Into<String>, location: impl Into<String>) -> Self {
        self.sources.push((name.into(), Some(location.into())));
        self
    }

    /// As [`source`](Self::source), for a table that the session has.
    pub fn source_table(mut self, name: impl Into<String>) -> Self {
        self.sources.push((name.into(), None));
        self
    }

    /// The folder for cached state, which queries may share. Required.
    pub fn state(self, location: impl Into<String>) -> Self {
        Self { state: Some(location.into()), ..self }
    }

    /// Has [`run`](Self::run) write each answer to this folder, for
    /// [`published`](crate::published).
    pub fn publish(self, location: impl Into<String>) -> Self {
        Self { results: Some(location.into()), ..self }
    }

    /// Publishes over the result of another query, or of a later window, where that is refused.
    pub fn force(self, forces: bool) -> Self {
        Self { forces, ..self }
    }

    /// The days to cover; by default all.
    pub fn window(self, window: Window) -> Self {
        Self { window, ..self }
    }

    /// Answers the query for each day on its own, and adds a column `day` if it has none.
    pub fn per_day(self, per_day: bool) -> Self {
        Self { per_day, ..self }
    }

    /// Takes a day that has no folder as empty, where it would be an error.
    pub fn skip_missing(self, skips_missing: bool) -> Self {
        Self { skips_missing, ..self }
    }

    /// Takes a day whose folder lacks `_SUCCESS` as absent.
    pub fn require_marker(self, requires_marker: bool) -> Self {
        Self { requires_marker, ..self }
    }

    /// Stops after reading this many days, with their state saved and no answer.
    pub fn max_days_per_run(self, days: usize) -> Self {
        Self { max_days: Some(days), ..self }
    }

    /// Runs a query that cannot be split by day from scratch, where it would be refused.
    pub fn fall_back_to_full(self, falls_back: bool) -> Self {
        Self { falls_back, ..self }
    }

    /// Has [`run`](Self::run) drop the query's cached state first.
    pub fn rebuild(self, rebuilds: bool) -> Self {
        Self { rebuilds, ..self }
    }

    /// Required if the host's own functions shape the state. Change it whenever they change.
    pub fn function_version(self, tag: impl Into<String>) -> Self {
        Self { function_version: Some(tag.into()), ..self }
    }

    /// Calls `watcher` after each day that is read.
    pub fn on_progress(self, watcher: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        Self { watcher: Watcher(Some(Arc::new(watcher))), ..self }
    }

    pub(crate) fn state_folder(&self, state: &SessionState) -> Result<Folder> {
        let location = self.state.as_ref().ok_or_else(|| {
            plan_datafusion_err!("incremental: no folder for state is given; call .state(folder)")
        })?;
        let folder = Folder::open(state, location)?;
        match folder.local() {
            Some(path) if path.components().as_path().is_file() => {
                plan_err!(
                    "incremental: state needs a folder, but {location} is a file; name another"
                )
            }
            _ => Ok(folder),
        }
    }
}
