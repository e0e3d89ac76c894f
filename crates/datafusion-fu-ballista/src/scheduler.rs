//! The pack on a scheduler.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::Result;
use ballista_core::serde::protobuf::{ExecutorHeartbeat, job_status};
use ballista_core::serde::scheduler::{ExecutorData, ExecutorMetadata};
use ballista_core::utils::default_session_builder;
use ballista_scheduler::cluster::memory::InMemoryClusterState;
use ballista_scheduler::cluster::{
    BallistaCluster, BoundTask, ClusterState, ClusterStateEventStream, ExecutorSlot,
};
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::state::execution_stage::ExecutionStage;
use ballista_scheduler::state::task_manager::JobInfoCache;
use datafusion::common::exec_err;
use datafusion::execution::FunctionRegistry;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::settings::{self, JOB_PREFIX, MESSAGE_BYTES, NO_EXECUTORS, WORK_LOST};
use crate::windows;

/// Gives a scheduler the pack's functions and settings, and makes the cluster to start it with,
/// in place of `BallistaCluster::new_from_config`. Call it after setting your own overrides.
pub async fn prepare_scheduler(config: &mut SchedulerConfig) -> Result<BallistaCluster> {
    let executors = Arc::new(NoPartialReruns::default());
    let known = Arc::clone(&executors);
    let hosts =
        config.override_session_builder.take().unwrap_or_else(|| Arc::new(default_session_builder));
    config.override_session_builder = Some(Arc::new(move |session: SessionConfig| {
        // Ballista would hold the job for ever.
        if known.executor_heartbeats().is_empty()
            && settings::job_name(&session).starts_with(JOB_PREFIX)
        {
            return exec_err!("{NO_EXECUTORS}");
        }
        let ctx = SessionContext::new_with_state(hosts(session)?);
        datafusion_fu::register_all(&ctx)?;
        let mut state = ctx.state();
        let variants: Vec<_> =
            state.window_functions().values().flat_map(windows::variants_of).collect();
        for variant in variants {
            state.register_udwf(variant)?;
        }
        Ok(state)
    }));
    config.override_config_producer = settings::producer(config.override_config_producer.take());
    for limit in [
        &mut config.grpc_server_max_decoding_message_size,
        &mut config.grpc_server_max_encoding_message_size,
        &mut config.grpc_client_max_message_size,
    ] {
        *limit = MESSAGE_BYTES.max(*limit);
    }
    Ok(BallistaCluster::new(executors, BallistaCluster::new_from_config(config).await?.job_state()))
}

/// Fails a job of ours before any finished stage of it runs again.
///
/// Ballista redoes only the lost part of a stage. If the stage is not repeatable (the row numbers
/// of `enrich`, `random()`, a LIMIT), later stages would mix two runs, and lose or repeat rows.
#[derive(Default)]
struct NoPartialReruns(InMemoryClusterState);

fn is_rerun(stage: &ExecutionStage) -> bool {
    match stage {
        ExecutionStage::UnResolved(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Resolved(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Running(stage) => stage.stage_attempt_num > 0,
        ExecutionStage::Successful(_) | ExecutionStage::Failed(_) => false,
    }
}

#[async_trait]
impl ClusterState for NoPartialReruns {
    async fn bind_schedulable_tasks(
        &self,
        distribution: TaskDistributionPolicy,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
        executors: Option<HashSet<String>>,
    ) -> Result<Vec<BoundTask>> {
        let mut bound =
            self.0.bind_schedulable_tasks(distribution, Arc::clone(&jobs), executors).await?;
        // After binding, so that no loss can slip in between the check and the tasks.
        for (id, job) in jobs.iter() {
            let mut graph = job.execution_graph.write().await;
            if graph.job_name().starts_with(JOB_PREFIX) && graph.stages().values().any(is_rerun) {
                if let Some(job_status::Status::Running(_)) = graph.status().status {
                    graph.fail_job(WORK_LOST.to_owned());
                }
                // They keep their cores until the client cancels the job.
                bound.retain(|(_, task)| task.key.job_id != *id);
            }
        }
        Ok(bound)
    }

    async fn unbind_tasks(&self, slots: Vec<ExecutorSlot>) -> Result<()> {
        self.0.unbind_tasks(slots).await
    }

    async fn register_executor(
        &self,
        metadata: ExecutorMetadata,
        data: ExecutorData,
    ) -> Result<()> {
        self.0.register_executor(metadata, data).await
    }

    async fn save_executor_metadata(&self, metadata: ExecutorMetadata) -> Result<()> {
        self.0.save_executor_metadata(metadata).await
    }

    async fn get_executor_metadata(&self, id: &str) -> Result<ExecutorMetadata> {
        self.0.get_executor_metadata(id).await
    }

    async fn registered_executor_metadata(&self) -> Vec<ExecutorMetadata> {
        self.0.registered_executor_metadata().await
    }

    async fn save_executor_heartbeat(&self, heartbeat: ExecutorHeartbeat) -> Result<()> {
        self.0.save_executor_heartbeat(heartbeat).await
    }

    async fn remove_executor(&self, id: &str) -> Result<()> {
        self.0.remove_executor(id).await
    }

    fn executor_heartbeats(&self) -> HashMap<String, ExecutorHeartbeat> {
        self.0.executor_heartbeats()
    }

    fn get_executor_heartbeat(&self, id: &str) -> Option<ExecutorHeartbeat> {
        self.0.get_executor_heartbeat(id)
    }

    async fn cluster_state_events(&self) -> Result<ClusterStateEventStream> {
        self.0.cluster_state_events().await
    }
}
