//! A job's life as its client sees it. Ballista's own client neither cancels a job nor runs it
//! again.

use std::error::Error;
use std::fmt;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ballista_core::config::BALLISTA_JOB_NAME;
use ballista_core::extension::{
    BallistaGrpcMetadataInterceptor, SessionConfigExt, SessionConfigHelperExt,
};
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobMetricsParams,
    GetJobStatusParams, JobStageMetrics, KeyValuePair, PartitionLocation, execute_query_params,
    execute_query_result, job_status,
};
use ballista_core::utils::{GrpcClientConfig, create_grpc_client_endpoint};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Uri};

use super::results;
use crate::settings::{self, JOB_PREFIX, LEASE_HEADER, NO_EXECUTORS, WORK_LOST};

const ATTEMPTS: usize = 3;
const WAIT_FOR_EXECUTORS: Duration = Duration::from_secs(5);
const LONGEST_POLL: Duration = Duration::from_millis(100);
const WAIT_FOR_CANCEL: Duration = Duration::from_secs(1);

type Client = SchedulerGrpcClient<InterceptedService<Channel, BallistaGrpcMetadataInterceptor>>;

/// Why a call to the scheduler at `address` failed.
pub fn refusal(address: &str, has_secret: bool, error: &(dyn Error + 'static)) -> String {
    let cause =
        std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    let status = cause.downcast_ref::<tonic::Status>();
    let cause = status.map_or_else(|| cause.to_string(), |status| status.message().to_owned());
    // Neither tonic nor Ballista keeps the types of these errors.
    let says = |words: &[&str]| words.iter().any(|own| cause.contains(own));
    let problem = match () {
        () if says(&["invalid peer certificate", "received fatal alert"]) => {
            "has another secret; copy its file, which `dfu-cluster secret` names on that machine"
                .to_owned()
        }
        () if has_secret && says(&["corrupt message"]) => {
            "takes no secret; if that cluster is meant to be open, pass --open".to_owned()
        }
        () if has_secret || says(&["refused", "lookup", "timed out"]) => {
            format!("does not answer ({cause}); check that it is running")
        }
        () => format!(
            "does not answer ({cause}); check that it is running, and whether it needs its secret"
        ),
    };
    format!("the scheduler at {address} {problem}")
}

#[derive(Debug, Clone)]
pub struct Scheduler(Arc<str>);

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Scheduler {
    pub fn at(given: &str) -> Result<Self> {
        let address =
            ["df://", "http://"].iter().find_map(|s| given.strip_prefix(s)).unwrap_or(given);
        let is_whole = |uri: Uri| {
            uri.host().zip(uri.port()).is_some_and(|(h, p)| format!("{h}:{p}") == address)
        };
        match format!("http://{address}").parse().is_ok_and(is_whole) {
            true => Ok(Self(address.into())),
            false => {
                plan_err!("a scheduler's address is HOST:PORT, as in localhost:50050; got {given}")
            }
        }
    }

    fn unreachable(
        &self,
        config: &SessionConfig,
        error: &(dyn Error + 'static),
    ) -> DataFusionError {
        DataFusionError::Execution(refusal(&self.0, config.ballista_use_tls(), error))
    }

    async fn client(&self, config: &SessionConfig) -> Result<Client> {
        let scheme = if config.ballista_use_tls() { "https" } else { "http" };
        let grpc = GrpcClientConfig::from(&config.ballista_config());
        let mut endpoint = create_grpc_client_endpoint(format!("{scheme}://{self}"), Some(&grpc))
            .map_err(|e| self.unreachable(config, &e))?;
        if let Some(hosts) = config.ballista_override_create_grpc_client_endpoint() {
            endpoint = hosts.configure_endpoint(endpoint)?;
        }
        let channel = endpoint.connect().await.map_err(|e| self.unreachable(config, &e))?;
        let size = config.ballista_grpc_client_max_message_size();
        let client = SchedulerGrpcClient::with_interceptor(
            channel,
            config.ballista_grpc_interceptor().as_ref().clone(),
        );
        Ok(client.max_encoding_message_size(size).max_decoding_message_size(size))
    }

    /// Runs an encoded plan to its end, from the start again if an executor takes work with it.
    pub async fn run(&self, plan: Vec<u8>, broadcasts: bool, context: &TaskContext) -> Result<Job> {
        let config = context.session_config();
        let name = format!("{JOB_PREFIX}{}", settings::job_name(config));
        // The scheduler would split a table that the plan counts on being in one partition.
        let mut own = config.clone().with_repartition_file_scans(false);
        if !broadcasts {
            own = own.with_ballista_broadcast_join_threshold_bytes(0);
        }
        let mut settings = own.to_key_value_pairs();
        settings.retain(|setting| setting.key != BALLISTA_JOB_NAME);
        settings.push(KeyValuePair { key: BALLISTA_JOB_NAME.to_owned(), value: Some(name) });
        let query = Some(execute_query_params::Query::PhysicalPlan(plan));
        let query = ExecuteQueryParams {
            query,
            settings,
            session_id: context.session_id(),
            ..Default::default()
        };
        let client = self.client(config).await?;
        for _ in 0..ATTEMPTS {
            let mut job = self.start(client.clone(), query.clone(), config.clone()).await?;
            match job.wait().await? {
                Ok(output) => {
                    job.output = Some(output);
                    return Ok(job);
                }
                Err(failure) if failure.contains(WORK_LOST) => {}
                Err(failure) => return Err(crate::workarounds::failure::cause_of(&failure)),
            }
        }
        exec_err!(
            "{WORK_LOST}, {ATTEMPTS} times over; see the executors' logs, and give them more memory if they were killed"
        )
    }

    /// The job may be running before its id arrives, so a cancellation waits for that.
    async fn start(
        &self,
        mut client: Client,
        query: ExecuteQueryParams,
        config: SessionConfig,
    ) -> Result<Job> {
        let (scheduler, (unanswered, answered)) = (self.clone(), mpsc::channel());
        let (send, job) = oneshot::channel();
        let _task = SpawnedTask::spawn(async move {
            let id = scheduler.submit(&mut client, &query, &config).await;
            let job =
                id.map(|id| Job { scheduler, client, config, id, output: None, is_cleaned: false });
            // A job that nobody takes is dropped, and so cancelled.
            drop(send.send(job));
            drop(unanswered);
        });
        let _wait = WaitForAnswer(answered);
        job.await.map_err(|_| exec_datafusion_err!("the query was stopped before it was sent"))?
    }

    async fn submit(
        &self,
        client: &mut Client,
        query: &ExecuteQueryParams,
        config: &SessionConfig,
    ) -> Result<String> {
        let started = Instant::now();
        loop {
            let mut request = tonic::Request::new(query.clone());
            ballista_core::version::insert_version_header(request.metadata_mut());
            match client.execute_query(request).await.map(|response| response.into_inner().result) {
                Ok(Some(execute_query_result::Result::Success(job))) => return Ok(job.job_id),
                Ok(refusal) => {
                    return exec_err!(
                        "the scheduler at {self} cannot read the plan; it and its executors need the client's functions and version ({refusal:?})"
                    );
                }
                Err(status) if status.message().contains(NO_EXECUTORS) => {
                    if started.elapsed() > WAIT_FOR_EXECUTORS {
                        return exec_err!("{NO_EXECUTORS}; start one for the scheduler at {self}");
                    }
                    tokio::time::sleep(LONGEST_POLL).await;
                }
                Err(status) if status.source().is_some() => {
                    return Err(self.unreachable(config, &status));
                }
                Err(status) => {
                    return exec_err!(
                        "the scheduler at {self} refused the query: {}",
                        status.message()
                    );
                }
            }
        }
    }
}

/// When it is dropped, it waits until the other end of the channel is.
struct WaitForAnswer(mpsc::Receiver<()>);

impl Drop for WaitForAnswer {
    fn drop(&mut self) {
        self.0.recv_timeout(WAIT_FOR_CANCEL).ok();
    }
}

/// When it is dropped, it is cancelled if it has not ended, and its files are deleted.
pub struct Job {
    scheduler: Scheduler,
    client: Client,
    config: SessionConfig,
    id: String,
    output: Option<Vec<PartitionLocation>>,
    is_cleaned: bool,
}

impl Job {
    /// Where the result lies, or why the job failed.
    async fn wait(&mut self) -> Result<Result<Vec<PartitionLocation>, String>> {
        let started = Instant::now();
        loop {
            let mut request = tonic::Request::new(GetJobStatusParams { job_id: self.id.clone() });
            if let Ok(id) = self.id.parse() {
                request.metadata_mut().insert(LEASE_HEADER, id);
            }
            let answer = self.client.get_job_status(request).await;
            let answer = answer
                .map_err(|status| self.scheduler.unreachable(&self.config, &status))?
                .into_inner();
            match answer.status.and_then(|job| job.status) {
                Some(job_status::Status::Successful(job)) => return Ok(Ok(job.partition_location)),
                Some(job_status::Status::Failed(job)) => return Ok(Err(job.error)),
                None if started.elapsed() > WAIT_FOR_EXECUTORS => {
                    return exec_err!(
                        "the scheduler at {} has forgotten the query, as on a restart; run it again",
                        self.scheduler
                    );
                }
                _ => tokio::time::sleep(LONGEST_POLL.min(started.elapsed() / 16)).await,
            }
        }
    }

    pub fn rows(mut self, schema: SchemaRef) -> BoxStream<'static, Result<RecordBatch>> {
        let (parts, config) =
            (self.output.replace(Vec::new()).unwrap_or_default(), self.config.clone());
        let fetch = move |part| results::fetch(part, config.clone(), Arc::clone(&schema));
        let end = self.clean_up().map(|()| stream::empty()).flatten_stream();
        stream::iter(parts).then(fetch).try_flatten().chain(end).boxed()
    }

    pub async fn metrics(&mut self) -> Result<Vec<JobStageMetrics>> {
        let answer =
            self.client.get_job_metrics(GetJobMetricsParams { job_id: self.id.clone() }).await;
        Ok(answer
            .map_err(|status| exec_datafusion_err!("the job has no metrics: {}", status.message()))?
            .into_inner()
            .stages)
    }

    /// Deletes the job's files without blocking a thread. If it fails, the scheduler does so later.
    pub async fn clean_up(mut self) {
        let files = self.files();
        self.client.clean_job_data(files).await.ok();
        self.is_cleaned = true;
    }

    fn files(&self) -> CleanJobDataParams {
        CleanJobDataParams { job_id: self.id.clone(), ..Default::default() }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if self.is_cleaned {
            return;
        }
        let end = async {
            let mut client = self.scheduler.client(&self.config).await.ok()?;
            let job_id = self.id.clone();
            match self.output {
                Some(_) => client.clean_job_data(self.files()).await.ok().map(drop),
                None => client.cancel_job(CancelJobParams { job_id }).await.ok().map(drop),
            }
        };
        // In a runtime of its own, since the caller's may be shutting down.
        let run = || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
            runtime.block_on(async { tokio::time::timeout(WAIT_FOR_CANCEL, end).await.ok()? })
        };
        std::thread::scope(|scope| drop(scope.spawn(run).join()));
    }
}
