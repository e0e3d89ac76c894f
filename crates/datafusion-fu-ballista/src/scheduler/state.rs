//! Ballista's record of executors, made safe for the loss of one.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::{ExecutorHeartbeat, job_status};
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata};
use ballista_scheduler::cluster::memory::InMemoryClusterState;
use ballista_scheduler::cluster::{BoundTask, ClusterState, ClusterStateEventStream, ExecutorSlot};
use ballista_scheduler::config::TaskDistributionPolicy;
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::ExecutionStage;
use ballista_scheduler::state::task_manager::JobInfoCache;
use tokio::sync::{Mutex, RwLock};

use crate::settings::{JOB_PREFIX, WORK_LOST};

type Jobs = HashMap<JobId, JobInfoCache>;
type Cores = HashMap<String, u32>;

#[derive(Default)]
pub struct Executors {
    stock: InMemoryClusterState,
    /// The cores that `stock` has given out. Ballista forgets to give back those of a stage that
    /// it rolls back, and later jobs would wait for them for ever; so they are counted anew.
    lent: Mutex<Cores>,
    /// The jobs to fail with the last executor. Ballista's timer for that can miss some.
    running: Mutex<Vec<Weak<RwLock<ExecutionGraphBox>>>>,
}

fn is_ours(job: &ExecutionGraphBox) -> bool {
    job.job_name().starts_with(JOB_PREFIX)
}

/// The client then cancels the job, and starts it again.
fn fail(job: &mut ExecutionGraphBox) {
    if let Some(job_status::Status::Running(_)) = job.status().status {
        job.fail_job(WORK_LOST.to_owned());
    }
}

fn is_rerun(stage: &ExecutionStage) -> bool {
    match stage {
        ExecutionStage::UnResolved(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Resolved(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Running(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Successful(_) | ExecutionStage::Failed(_) => false,
    }
}

/// Fails each job of ours in which a finished stage would run again, and gives the others.
///
/// Ballista redoes only the lost part of a stage. If the stage is not repeatable (the row numbers
/// of `enrich`, `random()`, a LIMIT), later stages would mix two runs, and lose or repeat rows.
async fn without_reruns(jobs: &Jobs) -> Jobs {
    let mut sound = Jobs::new();
    for (id, job) in jobs {
        let mut graph = job.execution_graph.write().await;
        if is_ours(&graph) && graph.stages().values().any(is_rerun) {
            fail(&mut graph);
        } else {
            sound.insert(id.clone(), job.clone());
        }
    }
    sound
}

async fn cores_in_use(jobs: &Jobs) -> Cores {
    let mut cores = Cores::new();
    for job in jobs.values() {
        let graph = job.execution_graph.read().await;
        for task in graph.running_tasks() {
            *cores.entry(task.executor_id).or_default() +=
                graph.task_vcores(task.stage_id, task.task_id).unwrap_or(0);
        }
    }
    cores
}

#[async_trait]
impl ClusterState for Executors {
    // Losses reach the jobs on the same event loop, so none slips in between check and binding.
    async fn bind_schedulable_tasks(
        &self,
        distribution: TaskDistributionPolicy,
        jobs: Arc<Jobs>,
        executors: Option<HashSet<String>>,
    ) -> Result<Vec<BoundTask>> {
        let jobs = without_reruns(&jobs).await;
        *self.running.lock().await =
            jobs.values().map(|job| Arc::downgrade(&job.execution_graph)).collect();
        let in_use = cores_in_use(&jobs).await;
        let mut lent = self.lent.lock().await;
        let take_back = |(executor, cores): (&String, &mut u32)| {
            let idle = cores.saturating_sub(in_use.get(executor).copied().unwrap_or(0));
            *cores -= idle;
            (executor.clone(), idle)
        };
        self.stock.unbind_tasks(lent.iter_mut().map(take_back).collect()).await?;
        let bound =
            self.stock.bind_schedulable_tasks(distribution, Arc::new(jobs), executors).await?;
        for (executor, task) in &bound {
            *lent.entry(executor.clone()).or_default() += task.vcores_consumed;
        }
        Ok(bound)
    }

    /// The next binding takes them back.
    async fn unbind_tasks(&self, _: Vec<ExecutorSlot>) -> Result<()> {
        Ok(())
    }

    async fn register_executor(
        &self,
        metadata: ExecutorMetadata,
        data: ExecutorData,
    ) -> Result<()> {
        self.stock.register_executor(metadata, data).await
    }

    async fn save_executor_metadata(&self, metadata: ExecutorMetadata) -> Result<()> {
        self.stock.save_executor_metadata(metadata).await
    }

    async fn get_executor_metadata(&self, id: &str) -> Result<ExecutorMetadata> {
        self.stock.get_executor_metadata(id).await
    }

    async fn registered_executor_metadata(&self) -> Vec<ExecutorMetadata> {
        self.stock.registered_executor_metadata().await
    }

    async fn save_executor_heartbeat(&self, heartbeat: ExecutorHeartbeat) -> Result<()> {
        self.stock.save_executor_heartbeat(heartbeat).await
    }

    async fn remove_executor(&self, id: &str) -> Result<()> {
        let mut lent = self.lent.lock().await;
        lent.remove(id);
        self.stock.remove_executor(id).await?;
        if self.stock.executor_heartbeats().is_empty() {
            for job in self.running.lock().await.iter().filter_map(Weak::upgrade) {
                let mut job = job.write().await;
                if is_ours(&job) {
                    fail(&mut job);
                }
            }
        }
        Ok(())
    }

    fn executor_heartbeats(&self) -> HashMap<String, ExecutorHeartbeat> {
        self.stock.executor_heartbeats()
    }

    fn get_executor_heartbeat(&self, id: &str) -> Option<ExecutorHeartbeat> {
        self.stock.get_executor_heartbeat(id)
    }

    async fn cluster_state_events(&self) -> Result<ClusterStateEventStream> {
        self.stock.cluster_state_events().await
    }
}
