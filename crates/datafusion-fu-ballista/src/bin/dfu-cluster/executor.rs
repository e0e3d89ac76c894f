//! `dfu-cluster executor`

use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ballista_core::registry::BallistaFunctionRegistry;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::executor_server::TERMINATING;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion_fu_files::Stores;
use datafusion_fu_session::{models, parse_size};

use crate::network::{self, LOOPBACK, listen, warn_if_exposed};
use crate::{Outcome, SCHEDULER, restart};

const WAIT_FOR_SCHEDULER: Duration = Duration::from_secs(30);
/// Time to take leave of the scheduler. Tasks that are still running then are given up.
const GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Flags {
    /// The cluster's scheduler
    #[arg(long, value_name = "HOST:PORT", default_value = SCHEDULER, value_parser = host_and_port)]
    scheduler: (String, u16),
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

fn host_and_port(address: &str) -> Result<(String, u16), &'static str> {
    let (host, port) = address.rsplit_once(':').unwrap_or_default();
    let port = port.parse().ok().filter(|_| !host.is_empty() && !host.contains('/'));
    port.map(|port| (host.to_owned(), port)).ok_or("write HOST:PORT, as in localhost:50050")
}

pub enum Ending {
    Stopped,
    /// The scheduler no longer answers, or has given this executor up.
    CutOff,
}

pub async fn run(flags: Flags, stop: impl Future<Output = ()>) -> Outcome<Ending> {
    let Resources { threads, memory_limit, work_dir, sharers } = flags.resources;
    let parent = work_dir.unwrap_or_else(std::env::temp_dir);
    let folder = std::fs::create_dir_all(&parent)
        .and_then(|()| {
            // Ballista makes its shuffle files with the default permissions.
            #[cfg(unix)]
            nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o077));
            tempfile::Builder::new().prefix("dfu-executor-").tempdir_in(&parent)
        })
        .map_err(|error| {
            format!("cannot write in {} ({error}); choose another --work-dir", parent.display())
        })?;
    let runtime = RuntimeEnvBuilder::new()
        .with_temp_file_path(folder.path())
        .with_object_store_registry(Arc::new(Stores::default()))
        .build_arc()?;
    let external_host = Some(network::external_host(flags.bind, flags.external_host)?);
    warn_if_exposed(flags.bind);
    let (scheduler_host, scheduler_port) = flags.scheduler;
    let serve = async {
        wait_for(&format!("{scheduler_host}:{scheduler_port}")).await?;
        // Ballista must be told its ports, so they are found first, and let go.
        let listeners = [listen(flags.bind, flags.port)?, listen(flags.bind, flags.task_port)?];
        let defaults = ExecutorProcessConfig::default();
        let mut functions = BallistaFunctionRegistry::default();
        let readers = models(Arc::clone(&runtime)).map(|own| (own.name().to_owned(), own));
        functions.scalar_functions.extend(readers);
        let mut config = ExecutorProcessConfig {
            override_function_registry: Some(Arc::new(functions)),
            bind_host: network::in_url(flags.bind),
            external_host,
            port: listeners[0].local_addr()?.port(),
            grpc_port: listeners[1].local_addr()?.port(),
            scheduler_host,
            scheduler_port,
            vcores: threads.map_or(defaults.vcores.div_ceil(sharers.into()), usize::from),
            memory_pool_size: memory_limit.map(|bytes| bytes as u64),
            memory_pool_fraction: defaults.memory_pool_fraction / f64::from(sharers),
            work_dir: Some(folder.path().to_string_lossy().into_owned()),
            executor_heartbeat_interval_seconds: 1,
            override_runtime_producer: Some(Arc::new(move |_| Ok(Arc::clone(&runtime)))),
            ..defaults
        };
        datafusion_fu_ballista::prepare_executor(&mut config);
        let (address, health) = (listeners[0].local_addr()?, config.health.clone());
        tokio::spawn(async move {
            while !health.is_ready() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            // Whoever read the first such line may be gone by the time of a second.
            let process = std::process::id();
            writeln!(std::io::stdout(), "executor ready on {address} as process {process}").ok();
        });
        drop(listeners);
        start_executor_process(Arc::new(config)).await?;
        Ok(Ending::CutOff)
    };
    // `serve` would wait for tasks whose results nobody will ask for.
    let gives_up = async {
        while !TERMINATING.load(Ordering::Acquire) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let mut serve = std::pin::pin!(serve);
    let (mut input, mut nowhere) = (tokio::io::stdin(), tokio::io::sink());
    tokio::select! {
        // Ballista gives up on a signal too, so `stop` is asked first.
        biased;
        () = stop => {
            tokio::time::timeout(GRACE, serve).await.ok();
            Ok(Ending::Stopped)
        }
        _ = tokio::io::copy(&mut input, &mut nowhere), if flags.until_input_ends => {
            Ok(Ending::Stopped)
        }
        () = gives_up => Ok(Ending::CutOff),
        outcome = &mut serve => outcome,
    }
}

async fn wait_for(scheduler: &str) -> Outcome {
    let deadline = tokio::time::Instant::now() + WAIT_FOR_SCHEDULER;
    while let Err(error) = tokio::net::TcpStream::connect(scheduler).await {
        if tokio::time::Instant::now() > deadline && !restart::is_rejoining() {
            return Err(format!(
                "the scheduler at {scheduler} does not answer ({error}); start it first"
            )
            .into());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
