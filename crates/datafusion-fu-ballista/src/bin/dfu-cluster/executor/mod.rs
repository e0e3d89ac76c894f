//! `dfu-cluster executor`

mod link;
mod tasks;

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::registry::BallistaFunctionRegistry;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpcServer;
use ballista_core::serde::{BallistaCodec, BallistaLogicalExtensionCodec};
use ballista_executor::executor_process::{ExecutorProcessConfig, structure_executor_metadata};
use ballista_executor::flight_service::BallistaFlightService;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_fu_ballista::Secret;
use datafusion_fu_ballista::serving::{MESSAGE_BYTES, Parts};
use datafusion_fu_files::Stores;
use datafusion_fu_session::{LockedFolder, Pool, Stacks, default_limit, models, parse_size};
use link::Link;
use tasks::Tasks;
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};
use tonic::service::Routes;

use crate::network::{self, LOOPBACK, listen, warn_if_exposed};
use crate::{Outcome, SCHEDULER, access};

const WAIT_FOR_SCHEDULER: Duration = Duration::from_secs(30);
/// Time to take leave of the scheduler, and for tasks to stop.
const GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Flags {
    /// The cluster's scheduler
    #[arg(long, value_name = "HOST:PORT", default_value = SCHEDULER, value_parser = host_and_port)]
    scheduler: String,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value = LOOPBACK)]
    bind: IpAddr,
    /// The name by which the others reach this machine [default: the address of --bind]
    #[arg(long, value_name = "HOST")]
    external_host: Option<String>,
    /// The port for shuffles and results [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// The port on which the scheduler gives out tasks [default: a free one]
    #[arg(long, value_name = "PORT", default_value_t = 0, hide_default_value = true)]
    task_port: u16,
    #[command(flatten)]
    resources: Resources,
    /// Stop when standard input closes, as it does when `local` ends for any reason
    #[arg(long, hide = true)]
    until_input_ends: bool,
}

#[derive(clap::Args)]
pub struct Resources {
    /// Partitions that an executor works on at once [default: its share of the cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// An executor's memory for operators, such as 4g [default: its share of 70% of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<usize>,
    /// The folder for shuffle and spill files [default: the system's temporary one]
    #[arg(long, value_name = "FOLDER")]
    pub work_dir: Option<PathBuf>,
    /// How many executors share this machine
    #[arg(long, hide = true, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    sharers: u16,
}

fn host_and_port(address: &str) -> Result<String, &'static str> {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let port = port.parse::<u16>().ok().filter(|_| !host.is_empty() && !host.contains('/'));
    port.map(|_| address.to_owned()).ok_or("write HOST:PORT, as in localhost:50050")
}

/// Serves until `stop`. If it loses its scheduler, it drops its work and joins as a new executor.
pub async fn run(flags: Flags, access: &access::Flags, stop: impl Future<Output = ()>) -> Outcome {
    let secret = access.read()?;
    let host = network::external_host(flags.bind, flags.external_host.clone())?;
    warn_if_exposed(flags.bind, secret.as_ref());
    let link = Link::to(&flags.scheduler, secret.as_ref())?;
    let (mut input, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
    let mut stop = std::pin::pin!(async {
        tokio::select! {
            () = stop => {}
            _ = tokio::io::copy(&mut input, &mut nowhere), if flags.until_input_ends => {}
        }
    });
    let mut deadline = Some(Instant::now() + WAIT_FOR_SCHEDULER);
    let mut former: Option<String> = None;
    loop {
        let executor = Executor::new(&flags, &host, secret.as_ref())?;
        let threads = Stacks::for_threads(executor.threads).runtime(executor.threads)?;
        let serve = async {
            link.wait(deadline.take()).await?;
            // Else the tasks of both could be sent to one port.
            if let Some(id) = &former {
                link.clone().leave(id).await;
            }
            executor.serve(threads.handle().clone(), &link).await
        };
        let cause = tokio::select! {
            biased;
            () = &mut stop => None,
            cause = serve => Some(cause),
        };
        tokio::task::spawn_blocking(|| threads.shutdown_timeout(GRACE)).await?;
        let Some(cause) = cause else {
            timeout(GRACE, link.leave(&executor.id)).await.ok();
            return Ok(());
        };
        eprintln!("warning: this executor has lost its scheduler, and waits to rejoin: {}", cause?);
        former = Some(executor.id);
    }
}

/// One membership of the cluster.
struct Executor<'a> {
    id: String,
    flags: &'a Flags,
    host: &'a str,
    secret: Option<&'a Secret>,
    threads: usize,
    folder: LockedFolder,
}

impl<'a> Executor<'a> {
    fn new(flags: &'a Flags, host: &'a str, secret: Option<&'a Secret>) -> Outcome<Self> {
        let Resources { threads, work_dir, sharers, .. } = &flags.resources;
        let parent = work_dir.clone().unwrap_or_else(std::env::temp_dir);
        let folder = std::fs::create_dir_all(&parent)
            .and_then(|()| LockedFolder::new(&parent, "dfu-executor-"))
            .map_err(|error| {
                format!("cannot write in {} ({error}); choose another --work-dir", parent.display())
            })?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = threads.map_or(cores.div_ceil(usize::from(*sharers)), usize::from);
        Ok(Self { id: uuid::Uuid::new_v4().to_string(), flags, host, secret, threads, folder })
    }

    /// Gives the reason for which it is no longer a member.
    async fn serve(&self, threads: Handle, link: &Link) -> Outcome<String> {
        let Flags { bind, port, task_port, ref resources, .. } = *self.flags;
        let (for_rows, for_tasks) = (listen(bind, port)?, listen(bind, task_port)?);
        let address = for_rows.local_addr()?;
        let share = || default_limit() / usize::from(resources.sharers);
        let runtime = RuntimeEnvBuilder::new()
            .with_temp_file_path(self.folder.path())
            .with_memory_pool(Arc::new(Pool::new(resources.memory_limit.unwrap_or_else(share))))
            .with_object_store_registry(Arc::new(Stores::default()))
            .build_arc()?;
        let mut functions = BallistaFunctionRegistry::default();
        let readers = models(Arc::clone(&runtime)).map(|own| (own.name().to_owned(), own));
        functions.scalar_functions.extend(readers);
        let config = Arc::new(ExecutorProcessConfig {
            executor_id: self.id.clone(),
            external_host: Some(self.host.to_owned()),
            port: address.port(),
            grpc_port: for_tasks.local_addr()?.port(),
            override_function_registry: Some(Arc::new(functions)),
            ..ExecutorProcessConfig::default()
        });
        let own = structure_executor_metadata(&config, self.threads as u32);
        let Parts { functions, config, engine, codec } = Parts::new(&config);
        let (reports, unsent) = tokio::sync::mpsc::unbounded_channel();
        let tasks = Tasks {
            executor: self.id.clone(),
            folder: self.folder.path().to_owned(),
            config: self.secret.iter().fold(config, |config, secret| secret.added_to(config)),
            codec: BallistaCodec::new(Arc::new(BallistaLogicalExtensionCodec::default()), codec),
            given_up: Default::default(),
            running: Arc::default(),
            engine,
            functions,
            runtime,
            threads,
            reports,
        };
        let (most, given_up) = (MESSAGE_BYTES as usize, tasks.given_up.clone());
        let rows = BallistaFlightService::new(self.folder.path().to_string_lossy().into_owned());
        let rows = Routes::new(FlightServiceServer::new(rows).max_encoding_message_size(most));
        let tasks = Routes::new(ExecutorGrpcServer::new(tasks).max_decoding_message_size(most));
        let member = async {
            link.clone().register(&own).await?;
            // Whoever read the first such line may be gone by the time of a second.
            let process = std::process::id();
            writeln!(std::io::stdout(), "executor ready on {address} as process {process}").ok();
            Ok(link.clone().send_heartbeats(&own).await)
        };
        let closed = |()| "a port was closed".to_owned();
        tokio::select! {
            ended = access::serve(for_rows, rows, self.secret) => ended.map(closed),
            ended = access::serve(for_tasks, tasks, self.secret) => ended.map(closed),
            cause = member => cause,
            cause = link.clone().send_reports(&self.id, unsent) => Ok(cause),
            () = given_up.cancelled() => Ok("it was given up".to_owned()),
        }
    }
}
