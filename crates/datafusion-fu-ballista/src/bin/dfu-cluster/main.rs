//! `dfu-cluster`: `dfu` on a Ballista cluster.

mod access;
mod executor;
mod leases;
mod local;
mod network;
mod scheduler;
mod size;

use std::process::ExitCode;
use std::sync::Arc;

use clap::{Arg, ArgMatches, Args, FromArgMatches, Subcommand};
use datafusion::prelude::SessionContext;
use datafusion_fu_ballista::serving::{DefaultPartitions, FEWEST_PARTITIONS};
use datafusion_fu_ballista::{Secret, connect, connect_with_secret};
use datafusion_fu_session::{MAX_THREADS, Remote, Stacks};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SCHEDULER: &str = "127.0.0.1:50050";
/// Ballista warns of each spill of a shuffle, which is routine.
const LOG: &str = "warn,ballista_core::execution_plans::sort_shuffle=error";
const ABOUT: &str = "dfu on a Ballista cluster.

Every port needs the cluster's secret, and all traffic is encrypted. Everything listens on loopback \
unless --bind says otherwise.";

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[derive(Subcommand)]
enum Server {
    /// Run a scheduler
    Scheduler(scheduler::Flags),
    /// Run an executor
    Executor(executor::Flags),
    /// Run a scheduler and executors on this machine, until Ctrl-C or SIGTERM
    Local(local::Flags),
    /// Make the cluster's secret if there is none, and print the name of its file
    Secret,
}

fn main() -> ExitCode {
    let address =
        Arg::new("scheduler").long("scheduler").value_name("HOST:PORT").default_value(SCHEDULER);
    let sql = datafusion_fu_cli::command()
        .name("sql")
        .about("Run dfu's shell, statements or subcommands on a cluster")
        .long_about(None)
        .arg(address.global(true).help("The cluster's scheduler"))
        .mut_arg("threads", |flag| {
            flag.help("Partitions per query [default: the threads of all executors]")
        })
        .mut_arg("memory_limit", |flag| {
            flag.help("The client's memory; each executor has its own limit")
        });
    let command = Server::augment_subcommands(clap::Command::new("dfu-cluster")).subcommand(sql);
    let command = access::Flags::augment_args(command)
        .version(env!("CARGO_PKG_VERSION"))
        .about(ABOUT)
        .subcommand_required(true)
        .arg_required_else_help(true);
    let matches = datafusion_fu_cli::parse(command, std::env::args_os());
    let access = access::Flags::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some(sql) = matches.subcommand_matches("sql") {
        return datafusion_fu_cli::run(sql, Some(remote(sql, access)));
    }
    let server = Server::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    serve(server, &access).map_or_else(
        |error| {
            eprintln!("error: {}", error.to_string().trim_start_matches("Execution error: "));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn remote(sql: &ArgMatches, access: access::Flags) -> Remote {
    let address = sql.get_one::<String>("scheduler").cloned().unwrap_or_default();
    let ask = || size::ask(&address, access.read().ok()?.as_ref());
    let threads = (!sql.contains_id("threads")).then(ask).flatten();
    let threads = threads.map(|threads| threads.min(MAX_THREADS.into()));
    let connect = Arc::new(move |ctx: &SessionContext| {
        if let Some(threads) = threads {
            ctx.state_ref()
                .write()
                .config_mut()
                .set_extension(Arc::new(DefaultPartitions(threads)));
        }
        match access.read()? {
            Some(secret) => connect_with_secret(ctx, &address, &secret),
            None => connect(ctx, &address),
        }
    });
    Remote { connect, partitions: threads.unwrap_or(FEWEST_PARTITIONS) }
}

fn serve(server: Server, access: &access::Flags) -> Outcome {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or(LOG));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(Stacks::for_threads(1).worker)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        let stop = stop_signal()?;
        match server {
            Server::Scheduler(flags) => scheduler::run(flags, access, stop).await,
            Server::Executor(flags) => executor::run(flags, access, stop).await,
            Server::Local(flags) => local::run(flags, access, stop).await,
            Server::Secret => {
                let path = access.path()?;
                Secret::read_or_make(&path)?;
                println!("{}", path.display());
                Ok(())
            }
        }
    });
    runtime.shutdown_background();
    outcome
}

/// Ends on Ctrl-C, SIGTERM or SIGHUP.
#[cfg(unix)]
fn stop_signal() -> Outcome<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let hangup = (!datafusion_fu_cli::ignores_hangups()).then(|| signal(SignalKind::hangup()));
    let mut hangup = hangup.transpose()?;
    Ok(async move {
        let hangs_up = async { hangup.as_mut()?.recv().await };
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, Some(()) = hangs_up => {} }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Outcome<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
