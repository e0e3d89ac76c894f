//! `dfu incremental run|status|verify|gc|show`

mod job;

use std::process::ExitCode;
use std::time::Duration;

use datafusion_fu_incremental::{Gc, Incremental as Query, Outcome, published};
use datafusion_fu_session::{Failure, Session, SessionOptions};
use indicatif::{HumanBytes, HumanCount};

use super::print;
use crate::console;
use crate::options::Options;
use job::Job;

const INCOMPLETE: u8 = 3;
const DIFFERENCES_SHOWN: usize = 20;

#[derive(clap::Subcommand)]
pub enum Incremental {
    /// Read the days that are new or changed, and print the answer; exits 3 if days are left
    Run {
        #[command(flatten)]
        job: Job,
        /// Publish the answer in this folder, in place of printing it
        #[arg(long, value_name = "FOLDER")]
        publish: Option<String>,
        /// Publish even over the result of another query, or of a later window
        #[arg(long, requires = "publish")]
        force: bool,
        /// Drop the query's cached state first
        #[arg(long)]
        rebuild: bool,
    },
    /// List the window's days as cached, new, changed or missing; writes nothing
    Status(Job),
    /// Run, and compare the answer with the query run from scratch; exits 1 if they differ
    Verify(Job),
    /// Print the newest published result
    Show {
        /// As given to --publish
        folder: String,
    },
    /// Delete state that no recent window needs, and old results
    Gc {
        /// A folder of state or of published results
        #[arg(long, visible_alias = "publish", value_name = "FOLDER")]
        state: String,
        /// Keep the state of windows used within this many days, and always the last run's
        #[arg(long, value_name = "N", default_value_t = 7)]
        keep_days: u32,
        /// Keep this many of the newest results
        #[arg(long, value_name = "N", default_value_t = 3)]
        keep_results: usize,
        /// Spare what was written or superseded within this many minutes
        #[arg(long, value_name = "N", default_value_t = 60)]
        grace_minutes: u32,
    },
}

impl Incremental {
    pub async fn run(self, options: &Options) -> Result<ExitCode, Failure> {
        let reads_standard_input = match &self {
            Self::Run { job, .. } | Self::Status(job) | Self::Verify(job) => {
                !job.query.is_standard_input()
            }
            Self::Show { .. } | Self::Gc { .. } => false,
        };
        let session =
            Session::unchecked(&SessionOptions { reads_standard_input, ..options.session() })?;
        let ctx = session.context();
        match self {
            Self::Run { job, publish, force, rebuild } => {
                let mut query = job.build(&session)?.force(force).rebuild(rebuild);
                if let Some(results) = &publish {
                    query = query.publish(results);
                }
                let Some(outcome) = refresh(query, &session).await? else {
                    return Ok(ExitCode::from(INCOMPLETE));
                };
                match outcome.commit() {
                    Some(number) => console::say(&format!("published result {number}")),
                    None => print(outcome.answer()?, options).await?,
                }
                console::say(&outcome.report().to_string());
            }
            Self::Status(job) => {
                let (_, report) = job.build(&session)?.plan(ctx).await?;
                print(ctx.read_batch(report.to_batch()?)?, options).await?;
            }
            Self::Verify(job) => {
                let Some(outcome) = refresh(job.build(&session)?, &session).await? else {
                    return Ok(ExitCode::from(INCOMPLETE));
                };
                return verify(&outcome, &session, options).await;
            }
            Self::Show { folder: results } => {
                // One partition keeps the query's order.
                ctx.state_ref().write().config_mut().options_mut().execution.target_partitions = 1;
                print(published(ctx, &results).await?, options).await?;
            }
            Self::Gc { state, keep_days, keep_results, grace_minutes } => {
                let gc = Gc::new(state)
                    .keep_used_within(Duration::from_hours(24) * keep_days)
                    .keep_results(keep_results)
                    .grace(Duration::from_mins(grace_minutes.into()));
                let deleted = gc.run(ctx).await?;
                let (files, bytes) = (HumanCount(deleted.files as u64), HumanBytes(deleted.bytes));
                console::say(&format!("deleted {files} files ({bytes})"));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// `None`, and says so, if the run is incomplete.
async fn refresh(query: Query, session: &Session) -> Result<Option<Outcome>, Failure> {
    let outcome = query.run(session.context()).await?;
    if !outcome.is_complete() {
        console::say(&format!("incomplete, with progress saved; run again\n{}", outcome.report()));
    }
    Ok(outcome.is_complete().then_some(outcome))
}

async fn verify(
    outcome: &Outcome,
    session: &Session,
    options: &Options,
) -> Result<ExitCode, Failure> {
    let differences = datafusion_fu_session::reports::incremental::differences(outcome)?
        .limit(0, Some(DIFFERENCES_SHOWN))?;
    let differences = datafusion_fu_session::collect(differences).await?;
    console::say(&outcome.report().to_string());
    if differences.num_rows() == 0 {
        console::say("Verified: the answer equals the query run from scratch.");
        return Ok(ExitCode::SUCCESS);
    }
    print(session.context().read_batch(differences)?, options).await?;
    console::say(&format!(
        "Not verified: the answer differs from the query run from scratch (up to \
         {DIFFERENCES_SHOWN} rows are shown). That is to be expected with approximate or random \
         aggregates, ties under LIMIT, and whatever else depends on the order of rows. Otherwise, \
         run with --rebuild."
    ));
    Ok(ExitCode::FAILURE)
}
