//! One run: list, build, publish, and start again if the sources change meanwhile.

use std::sync::Arc;

use datafusion::common::{Result, exec_err};
use datafusion::execution::SessionState;
use datafusion::prelude::DataFrame;

use crate::common::folder::Folder;
use crate::report::Meter;
use crate::run::answer;
use crate::run::answer::Way;
use crate::run::plan::RunPlan;
use crate::run::refresh::Refresh;
use crate::run::results::Publisher;
use crate::source::Source;
use crate::{Incremental, Report};

const ATTEMPTS: usize = 10;

/// What came of [`Incremental::run`].
#[derive(Debug)]
pub struct Outcome {
    pub(crate) refresh: Arc<Refresh>,
    is_complete: bool,
    commit: Option<u64>,
}

impl Outcome {
    /// False if the run stopped at [`Incremental::max_days_per_run`]. The next one goes on.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// The query's rows, or an error if the run is not complete. Executing it merges the state.
    pub fn answer(&self) -> Result<DataFrame> {
        self.check_complete()?;
        answer::frame(&self.refresh, Way::FromState)
    }

    /// The query run from scratch on the same files, to check the answer against.
    pub fn recomputed(&self) -> Result<DataFrame> {
        answer::frame(&self.refresh, Way::FromScratch)
    }

    /// The window's days, and what was read.
    pub fn report(&self) -> &Report {
        &self.refresh.report
    }

    /// The number under which the answer was published, if it was.
    pub fn commit(&self) -> Option<u64> {
        self.commit
    }

    pub(crate) fn check_complete(&self) -> Result<()> {
        match self.is_complete {
            true => Ok(()),
            false => exec_err!(
                "incremental: incomplete, stopped at max_days_per_run with progress saved ({}); \
                 run again",
                self.report()
            ),
        }
    }
}

pub(crate) async fn run(job: &Incremental, state: &SessionState) -> Result<Outcome> {
    let (mut job, meter) = (job.clone(), Arc::default());
    let mut trouble = String::new();
    for _ in 0..ATTEMPTS {
        // Before the listing, so that an answer from older files never supersedes one from newer.
        let publisher = match &job.results {
            Some(location) => Some(Publisher::new(Folder::open(state, location)?).await?),
            None => None,
        };
        let sources: Arc<[Source]> = super::sources::sources(&job, state).await?.into();
        trouble = match attempt(&mut job, state, &sources, publisher, &meter).await {
            Ok(Some(outcome)) => return Ok(outcome),
            Ok(None) => "other runs kept publishing first".to_owned(),
            Err(error) => match super::sources::sources(&job, state).await {
                Ok(now) if !sources.iter().zip(&now).all(|(old, new)| new.still_has(old)) => {
                    format!("source files kept changing ({})", error.find_root().strip_backtrace())
                }
                _ => return Err(error),
            },
        };
    }
    exec_err!("incremental: gave up after {ATTEMPTS} attempts, because {trouble}; run again later")
}

/// `None` if another run published first.
async fn attempt(
    job: &mut Incremental,
    state: &SessionState,
    sources: &Arc<[Source]>,
    publisher: Option<Publisher>,
    meter: &Arc<Meter>,
) -> Result<Option<Outcome>> {
    let run_plan = RunPlan::take(job, state, Arc::clone(sources), Arc::clone(meter)).await?;
    run_plan.check_no_day_is_missing()?;
    if let Some(publisher) = &publisher {
        sources.iter().try_for_each(|source| publisher.folder.check_apart_from(&source.folder))?;
        publisher.check_may_replace(&run_plan).await?;
    }
    let refresh = Refresh::open(run_plan, job.rebuilds).await?;
    job.rebuilds = false;
    let is_complete = refresh.build().await?;
    let mut outcome = Outcome { refresh, is_complete, commit: None };
    if let Some(publisher) = publisher.filter(|_| is_complete) {
        let rows = answer::batches(&outcome.refresh, Way::FromState);
        outcome.commit = publisher.publish(&outcome.refresh.run_plan, rows).await?;
        return Ok(outcome.commit.map(|_| outcome));
    }
    Ok(Some(outcome))
}
