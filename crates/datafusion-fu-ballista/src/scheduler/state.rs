//! Ballista's record of executors, made safe for the loss of one.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::ExecutorHeartbeat;
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata};
use ballista_scheduler::cluster::memory::InMemoryClusterState;
use ballista_scheduler::cluster::{BoundTask, ClusterState, ClusterStateEventStream, ExecutorSlot};
use ballista_scheduler::config::TaskDistributionPolicy;
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::task_manager::JobInfoCache;
use tokio::sync::{Mutex, RwLock};

use super::failing;

type Jobs = HashMap<JobId, JobInfoCache>;
type Cores = HashMap<String, u32>;

#[derive(Default)]
pub struct Executors {
    inner: InMemoryClusterState,
    /// The cores that `DataFusion` has given out. Ballista forgets to give back those of a stage
    /// that it rolls back, and later jobs would wait for them for ever; so they are counted anew.
    lent: Mutex<Cores>,
    /// The jobs of the last binding, since a job that is stuck may never see another.
    running: Mutex<Vec<Weak<RwLock<ExecutionGraphBox>>>>,
}

impl Executors {
    async fn check_running_jobs(&self) {
        let has_executors = !self.inner.executor_heartbeats().is_empty();
        let jobs: Vec<_> = self.running.lock().await.iter().filter_map(Weak::upgrade).collect();
        for job in jobs {
            failing::check(&mut *job.write().await, has_executors);
        }
    }
}

async fn those_that_go_on(jobs: &Jobs) -> Jobs {
    let mut sound = Jobs::new();
    for (id, job) in jobs {
        if failing::check(&mut *job.execution_graph.write().await, true) {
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
        let jobs = those_that_go_on(&jobs).await;
        *self.running.lock().await =
            jobs.values().map(|job| Arc::downgrade(&job.execution_graph)).collect();
        let in_use = cores_in_use(&jobs).await;
        let mut lent = self.lent.lock().await;
        let take_back = |(executor, cores): (&String, &mut u32)| {
            let idle = cores.saturating_sub(in_use.get(executor).copied().unwrap_or(0));
            *cores -= idle;
            (executor.clone(), idle)
        };
        self.inner.unbind_tasks(lent.iter_mut().map(take_back).collect()).await?;
        let bound =
            self.inner.bind_schedulable_tasks(distribution, Arc::new(jobs), executors).await?;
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
        self.inner.register_executor(metadata, data).await
    }

    async fn save_executor_metadata(&self, metadata: ExecutorMetadata) -> Result<()> {
        self.inner.save_executor_metadata(metadata).await
    }

    async fn get_executor_metadata(&self, id: &str) -> Result<ExecutorMetadata> {
        self.inner.get_executor_metadata(id).await
    }

    async fn registered_executor_metadata(&self) -> Vec<ExecutorMetadata> {
        self.inner.registered_executor_metadata().await
    }

    async fn save_executor_heartbeat(&self, heartbeat: ExecutorHeartbeat) -> Result<()> {
        self.inner.save_executor_heartbeat(heartbeat).await?;
        self.check_running_jobs().await;
        Ok(())
    }

    async fn remove_executor(&self, id: &str) -> Result<()> {
        self.lent.lock().await.remove(id);
        self.inner.remove_executor(id).await?;
        self.check_running_jobs().await;
        Ok(())
    }

    fn executor_heartbeats(&self) -> HashMap<String, ExecutorHeartbeat> {
        self.inner.executor_heartbeats()
    }

    fn get_executor_heartbeat(&self, id: &str) -> Option<ExecutorHeartbeat> {
        self.inner.get_executor_heartbeat(id)
    }

    async fn cluster_state_events(&self) -> Result<ClusterStateEventStream> {
        self.inner.cluster_state_events().await
    }
}
