//! The runs of `dfu incremental`.

use std::sync::Arc;
use std::time::Duration;

use datafusion::prelude::DataFrame;
use datafusion_fu_files::PendingWrites;
use datafusion_fu_incremental::{Gc, Incremental, LastDay, Window};
use datafusion_fu_session::Session;
use datafusion_fu_session::reports::incremental::differences;
use pyo3::prelude::*;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::query::Query;
use crate::scope::Scope;
use crate::task::wait;

/// `Job` of `_incremental.py`.
#[derive(Debug, FromPyObject)]
pub struct Job {
    sql: String,
    state: String,
    window: Option<String>,
    end: Option<String>,
    days_ago: u32,
    sources: Vec<String>,
    per_day: bool,
    skips_missing: bool,
    requires_marker: bool,
    max_days: Option<usize>,
    falls_back: bool,
}

#[derive(Debug, FromPyObject)]
pub struct RunOptions(Option<String>, bool, bool);

/// What `gc` keeps: days of state, results, and minutes of grace.
#[derive(Debug, FromPyObject)]
pub struct Retention(u32, usize, u32);

impl Job {
    fn build(&self, session: &Session) -> Result<Incremental> {
        session.check_length(&self.sql)?;
        let mut window = self.window.as_ref().map_or(Ok(Window::default()), |text| text.parse())?;
        if let Some(end) = &self.end {
            let rule = "end must be a date, \"today\" or \"yesterday\"";
            let refuse = |_| Error::query(format!("incremental: {rule}, got {end:?}"));
            window = window.end(end.parse::<LastDay>().map_err(refuse)?);
        }
        let mut job = Incremental::new(&self.sql)
            .state(&self.state)
            .window(window.days_ago(self.days_ago))
            .per_day(self.per_day)
            .skip_missing(self.skips_missing)
            .require_marker(self.requires_marker)
            .fall_back_to_full(self.falls_back);
        if let Some(days) = self.max_days {
            job = job.max_days_per_run(days);
        }
        Ok(self.sources.iter().fold(job, Incremental::source_table))
    }

    pub async fn run(
        &self,
        engine: Arc<Engine>,
        scope: &Scope,
        RunOptions(publish, forces, rebuilds): RunOptions,
        writes: Arc<PendingWrites>,
    ) -> Result<Outcome> {
        let session = scope.session(&engine).await?;
        session.context().state_ref().write().config_mut().set_extension(writes);
        let job = self.build(&session)?.force(forces).rebuild(rebuilds);
        let job = publish.into_iter().fold(job, Incremental::publish);
        Ok(Outcome { outcome: Arc::new(job.run(session.context()).await?), engine })
    }

    pub async fn status(&self, engine: &Arc<Engine>, scope: &Scope) -> Result<Query> {
        let session = scope.session(engine).await?;
        let (_, report) = self.build(&session)?.plan(session.context()).await?;
        Query::of_rows(engine, report.to_batch()?)
    }
}

impl Retention {
    pub async fn collect(self, engine: &Engine, folder: String) -> Result<(usize, u64)> {
        let Self(days, results, minutes) = self;
        let gc = Gc::new(folder)
            .keep_used_within(Duration::from_hours(24) * days)
            .keep_results(results)
            .grace(Duration::from_mins(minutes.into()));
        let deleted = gc.run(engine.session.context()).await?;
        Ok((deleted.files, deleted.bytes))
    }
}

pub async fn published(engine: &Arc<Engine>, folder: &str) -> Result<Query> {
    let frame = datafusion_fu_incremental::published(engine.session.context(), folder).await?;
    let (mut state, plan) = frame.into_parts();
    // One partition keeps the query's order.
    state.config_mut().options_mut().execution.target_partitions = 1;
    Query::new(engine, DataFrame::new(state, plan))
}

#[pyclass(frozen, module = "datafusion_fu._native")]
#[derive(Debug)]
pub struct Outcome {
    engine: Arc<Engine>,
    outcome: Arc<datafusion_fu_incremental::Outcome>,
}

#[pymethods]
impl Outcome {
    fn is_complete(&self) -> bool {
        self.outcome.is_complete()
    }

    fn commit(&self) -> Option<u64> {
        self.outcome.commit()
    }

    /// The days that were read, reused and left, the bytes read, and all that in words.
    fn report(&self) -> (usize, usize, usize, u64, String) {
        let own = self.outcome.report();
        (own.days_read(), own.days_reused(), own.days_left(), own.bytes_read(), own.to_string())
    }

    fn answer(&self, py: Python<'_>) -> PyResult<Query> {
        let (engine, outcome) = (Arc::clone(&self.engine), Arc::clone(&self.outcome));
        wait(py, &self.engine, async move |_| Query::new(&engine, outcome.answer()?))
    }

    fn differences(&self, py: Python<'_>) -> PyResult<Query> {
        let (engine, outcome) = (Arc::clone(&self.engine), Arc::clone(&self.outcome));
        wait(py, &self.engine, async move |_| Query::new(&engine, differences(&outcome)?))
    }
}
