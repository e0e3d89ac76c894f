//! When a job of ours must fail, where Ballista would give a wrong answer or wait for ever.

use ballista_core::serde::protobuf::job_status;
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::ExecutionStage;

use crate::settings::{JOB_PREFIX, WORK_LOST};

const STALLED: &str = "the scheduler cannot start the query's next stage, and its log says why; \
                       run the query without the cluster";

/// Fails `job` if it cannot go on, and tells whether it can. Its client then cancels it.
pub fn check(job: &mut ExecutionGraphBox, has_executors: bool) -> bool {
    let is_running = matches!(job.status().status, Some(job_status::Status::Running(_)));
    if is_running && job.job_name().starts_with(JOB_PREFIX) {
        if !has_executors || job.stages().values().any(is_rerun) {
            job.fail_job(WORK_LOST.to_owned());
        } else if is_stalled(job) {
            job.fail_job(STALLED.to_owned());
        }
    }
    matches!(job.status().status, Some(job_status::Status::Running(_)))
}

/// Ballista redoes only the lost part of a stage. If the stage is not repeatable (the row numbers
/// of `enrich`, `random()`, a LIMIT), later stages would mix two runs, and lose or repeat rows.
fn is_rerun(stage: &ExecutionStage) -> bool {
    match stage {
        ExecutionStage::UnResolved(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Resolved(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Running(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Successful(_) | ExecutionStage::Failed(_) => false,
    }
}

/// Ballista only logs an error between two stages.
fn is_stalled(job: &ExecutionGraphBox) -> bool {
    let is_ready = |stage: &ExecutionStage| matches!(stage, ExecutionStage::Resolved(_));
    job.available_tasks() == 0
        && job.running_tasks().is_empty()
        && !job.stages().values().any(is_ready)
}
