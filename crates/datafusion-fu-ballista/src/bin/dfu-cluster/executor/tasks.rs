//! The service by which the scheduler starts and cancels tasks. Ballista's own can only be served
//! in the open, and a report that it fails to send leaves its query waiting for ever.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::error::BallistaError;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::BallistaCodec;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpc;
use ballista_core::serde::protobuf::{
    CancelTasksParams, CancelTasksResult, LaunchMultiTaskParams, LaunchMultiTaskResult,
    LaunchTaskParams, LaunchTaskResult, RemoveJobDataParams, RemoveJobDataResult,
    StopExecutorParams, StopExecutorResult, SuccessfulTask, TaskStatus, task_status,
};
use ballista_core::serde::scheduler::TaskDefinition;
use ballista_core::serde::scheduler::from_proto::get_task_definition_vec;
use ballista_executor::execution_engine::ExecutionEngine;
use ballista_scheduler::scheduler_server::timestamp_millis;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

type Answer<T> = Result<Response<T>, Status>;
/// The job, the stage and the task.
type TaskId = (String, u32, u32);

#[derive(Clone)]
pub struct Tasks {
    pub executor: String,
    pub folder: PathBuf,
    pub engine: Arc<dyn ExecutionEngine>,
    pub codec: BallistaCodec,
    pub functions: Arc<BallistaFunctionRegistry>,
    pub config: SessionConfig,
    pub runtime: Arc<RuntimeEnv>,
    /// Apart from the threads that serve and send heartbeats, which must not wait for a task.
    pub threads: Handle,
    pub reports: UnboundedSender<TaskStatus>,
    pub given_up: CancellationToken,
    pub running: Arc<Mutex<HashMap<TaskId, CancellationToken>>>,
}

impl Tasks {
    fn start(&self, task: TaskDefinition) {
        let mut report = TaskStatus {
            job_id: task.job_id.to_string(),
            stage_id: task.stage_id as u32,
            task_id: task.task_id as u32,
            stage_attempt_num: task.stage_attempt_num as u32,
            launch_time: task.launch_time,
            start_exec_time: timestamp_millis(),
            ..TaskStatus::default()
        };
        let key = (report.job_id.clone(), report.stage_id, report.task_id);
        let (cancelled, all) = (CancellationToken::new(), self.clone());
        self.running.lock().insert(key.clone(), cancelled.clone());
        self.threads.spawn(async move {
            log::info!("starting task {}/{}.{}", key.0, key.1, key.2);
            let run = AssertUnwindSafe(all.run(task, &mut report)).catch_unwind();
            let outcome = match cancelled.run_until_cancelled(run).await {
                Some(Ok(outcome)) => outcome,
                Some(Err(_)) => {
                    Err(BallistaError::Internal("a task panicked; see its executor's log".into()))
                }
                None => Err(BallistaError::Cancelled),
            };
            report.end_exec_time = timestamp_millis();
            report.status = Some(outcome.map_or_else(
                |error| task_status::Status::Failed(error.into()),
                task_status::Status::Successful,
            ));
            all.running.lock().remove(&key);
            all.reports.send(report).ok();
        });
    }

    async fn run(
        &self,
        task: TaskDefinition,
        report: &mut TaskStatus,
    ) -> Result<SuccessfulTask, BallistaError> {
        let stage = self.engine.create_query_stage_exec(
            task.job_id,
            task.stage_id,
            task.task_id,
            task.global_output_partition_ids,
            task.plan,
            &self.folder.to_string_lossy(),
            &task.session_config,
        )?;
        let BallistaFunctionRegistry {
            scalar_functions,
            aggregate_functions,
            window_functions,
            higher_order_functions,
        } = self.functions.as_ref();
        let context = TaskContext::new(
            None,
            task.session_id,
            task.session_config,
            scalar_functions.clone(),
            higher_order_functions.clone(),
            aggregate_functions.clone(),
            window_functions.clone(),
            Arc::clone(&self.runtime),
        );
        let partitions = stage.execute_query_stage(task.task_id, Arc::new(context)).await?;
        let metrics = stage.collect_plan_metrics().into_iter().map(TryInto::try_into);
        report.metrics = metrics.collect::<Result<_, _>>().unwrap_or_default();
        Ok(SuccessfulTask {
            executor_id: self.executor.clone(),
            partitions,
            runtime_stats: stage.collect_runtime_stats_reports(),
            task_column_stats: stage.collect_column_stats(),
            window_state: stage.collect_window_state_reports()?,
        })
    }
}

#[tonic::async_trait]
impl ExecutorGrpc for Tasks {
    async fn launch_task(&self, _: Request<LaunchTaskParams>) -> Answer<LaunchTaskResult> {
        Err(Status::unimplemented("Ballista 55 launches tasks in groups"))
    }

    async fn launch_multi_task(
        &self,
        request: Request<LaunchMultiTaskParams>,
    ) -> Answer<LaunchMultiTaskResult> {
        let mut failed_jobs = Vec::new();
        for group in request.into_inner().multi_tasks {
            let (job, runtime) = (group.job_id.clone(), Arc::clone(&self.runtime));
            let tasks = get_task_definition_vec(
                group,
                Arc::new(move |_| Ok(Arc::clone(&runtime))),
                self.config.clone(),
                self.functions.scalar_functions.clone(),
                self.functions.aggregate_functions.clone(),
                self.functions.window_functions.clone(),
                self.functions.higher_order_functions.clone(),
                self.codec.clone(),
            );
            match tasks {
                Ok(tasks) => tasks.into_iter().for_each(|task| self.start(task)),
                Err(error) => {
                    log::error!("cannot read a plan of job {job}: {error}");
                    failed_jobs.push(job);
                }
            }
        }
        Ok(Response::new(LaunchMultiTaskResult { failed_jobs }))
    }

    async fn stop_executor(
        &self,
        request: Request<StopExecutorParams>,
    ) -> Answer<StopExecutorResult> {
        if request.into_inner().executor_id == self.executor {
            self.given_up.cancel();
        }
        Ok(Response::new(StopExecutorResult {}))
    }

    async fn cancel_tasks(&self, request: Request<CancelTasksParams>) -> Answer<CancelTasksResult> {
        let running = self.running.lock();
        for task in request.into_inner().task_infos {
            running.get(&(task.job_id, task.stage_id, task.task_id)).inspect(|own| own.cancel());
        }
        Ok(Response::new(CancelTasksResult { cancelled: true }))
    }

    async fn remove_job_data(
        &self,
        request: Request<RemoveJobDataParams>,
    ) -> Answer<RemoveJobDataResult> {
        let RemoveJobDataParams { job_id, remove_stage_ids: stages } = request.into_inner();
        // It becomes a path.
        if job_id.is_empty() || !job_id.chars().all(|own| own.is_ascii_alphanumeric() || own == '-')
        {
            return Err(Status::invalid_argument("that is no job's id"));
        }
        let job = self.folder.join(job_id);
        let of_stages = stages.iter().map(|stage| job.join(stage.to_string()));
        for folder in of_stages.chain(stages.is_empty().then(|| job.clone())) {
            tokio::fs::remove_dir_all(folder).await.ok();
        }
        Ok(Response::new(RemoveJobDataResult {}))
    }
}
