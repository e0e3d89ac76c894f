//! `dfu-cluster scheduler`

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::utils::default_session_builder;
use ballista_scheduler::cluster::ClusterState;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::JobIdGenerator;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_fu_ballista::Secret;
use datafusion_fu_ballista::serving::MESSAGE_BYTES;
use datafusion_fu_files::Stores;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

use crate::leases::Leases;
use crate::network::{self, LOOPBACK, listen, warn_if_exposed};
use crate::{Outcome, access, size};

#[derive(clap::Args)]
pub struct Flags {
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value = LOOPBACK)]
    pub bind: IpAddr,
    /// The name by which executors reach this machine [default: the address of --bind]
    #[arg(long, value_name = "HOST")]
    pub external_host: Option<String>,
    #[command(flatten)]
    pub common: Common,
}

#[derive(clap::Args)]
pub struct Common {
    /// The scheduler's port; 0 takes a free one
    #[arg(long, default_value_t = 50050)]
    port: u16,
    /// Give an executor up after this many seconds without a heartbeat
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u64).range(3..))]
    executor_timeout: u64,
    /// Cancel a query after this many seconds without a word from its client
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(2..))]
    client_timeout: u32,
}

pub struct Started<F> {
    pub address: SocketAddr,
    pub executors: Arc<dyn ClusterState>,
    pub serving: F,
}

/// Ballista's own ids need a thread that wakes a thousand times a second.
struct RandomIds;

#[tonic::async_trait]
impl JobIdGenerator for RandomIds {
    async fn next_id(&self) -> String {
        uuid::Uuid::new_v4().simple().to_string()
    }
}

pub async fn run(flags: Flags, access: &access::Flags, stop: impl Future<Output = ()>) -> Outcome {
    let scheduler = start(flags, access).await?;
    println!("scheduler ready on {}", scheduler.address);
    tokio::select! {
        outcome = scheduler.serving => outcome,
        () = stop => Ok(()),
    }
}

pub async fn start(
    flags: Flags,
    access: &access::Flags,
) -> Outcome<Started<impl Future<Output = Outcome> + use<>>> {
    let Flags { bind, external_host, common: Common { port, executor_timeout, client_timeout } } =
        flags;
    let external_host = network::external_host(bind, external_host)?;
    let listener = listen(bind, port)?;
    let (address, secret) = (listener.local_addr()?, access.read_or_make()?);
    warn_if_exposed(bind, secret.as_ref());
    let runtime = RuntimeEnvBuilder::new()
        .with_object_store_registry(Arc::new(Stores::default()))
        .build_arc()?;
    let mut config = SchedulerConfig {
        bind_host: bind.to_string(),
        bind_port: address.port(),
        external_host,
        override_create_grpc_client_endpoint: secret.as_ref().map(Secret::for_endpoints),
        task_distribution: TaskDistributionPolicy::RoundRobin,
        job_id_generator: Some(Arc::new(RandomIds)),
        executor_timeout_seconds: executor_timeout,
        no_executors_grace_period_seconds: executor_timeout,
        // A client may be slow to read its result, and deletes it itself unless it is killed.
        finished_job_data_clean_up_interval_seconds: 24 * 3600,
        expire_dead_executor_interval_seconds: 1,
        // A finished job keeps its plan, with any tables that it inlined.
        finished_job_state_clean_up_interval_seconds: 600,
        override_session_builder: Some(Arc::new(move |config| {
            let defaults = SessionStateBuilder::from(default_session_builder(config)?);
            Ok(defaults.with_runtime_env(Arc::clone(&runtime)).build())
        })),
        ..SchedulerConfig::default()
    };
    let cluster = datafusion_fu_ballista::prepare_scheduler(&mut config).await?;
    let executors = cluster.cluster_state();
    let scheduler =
        create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await?;
    let (leases, term) = (Leases::default(), Duration::from_secs(client_timeout.into()));
    tokio::spawn(leases.clone().enforce(scheduler.clone(), term));
    let service = SchedulerGrpcServer::new(scheduler)
        .max_encoding_message_size(MESSAGE_BYTES as usize)
        .max_decoding_message_size(MESSAGE_BYTES as usize);
    let routes = Routes::new(InterceptedService::new(service, leases));
    let routes = size::told_by(routes, Arc::clone(&executors));
    let serving = async move { access::serve(listener, routes, secret.as_ref()).await };
    Ok(Started { address, executors, serving })
}
