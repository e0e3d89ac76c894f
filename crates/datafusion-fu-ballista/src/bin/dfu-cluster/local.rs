//! `dfu-cluster local`

use std::process::Stdio;
use std::time::Duration;

use futures::future::{join_all, select_all};
use tokio::process::{Child, Command};

use crate::executor::Resources;
use crate::network::LOOPBACK;
use crate::{Outcome, access, scheduler};

/// For an executor to delete its files, after which it is killed.
const GRACE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Flags {
    /// How many executor processes to start
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=256))]
    executors: u16,
    #[command(flatten)]
    scheduler: scheduler::Common,
    #[command(flatten)]
    resources: Resources,
}

pub async fn run(flags: Flags, access: &access::Flags, stop: impl Future<Output = ()>) -> Outcome {
    let own =
        scheduler::Flags { bind: LOOPBACK.parse()?, external_host: None, common: flags.scheduler };
    let scheduler::Started { address, executors: registered, serving } =
        scheduler::start(own, access).await?;
    let Resources { threads, memory_limit, work_dir, .. } = flags.resources;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["executor", "--until-input-ends", "--scheduler", &address.to_string()]);
    command.arg(format!("--sharers={}", flags.executors)).args(access.arguments());
    command.args(threads.map(|threads| format!("--threads={threads}")));
    command.args(memory_limit.map(|bytes| format!("--memory-limit={bytes}")));
    command.args(work_dir.iter().flat_map(|folder| ["--work-dir".as_ref(), folder.as_os_str()]));
    command.stdin(Stdio::piped()).stdout(std::io::stderr()).kill_on_drop(true);
    let mut children: Vec<Child> =
        (0..flags.executors).map(|_| command.spawn()).collect::<Result<_, _>>()?;
    // Waiting for a child would close its input.
    let inputs: Vec<_> = children.iter_mut().map(|child| child.stdin.take()).collect();

    let watch = async {
        let all_registered = async {
            while registered.executor_heartbeats().len() < usize::from(flags.executors) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::select! {
            () = all_registered => println!("cluster ready on {address} with {} executors", flags.executors),
            _ = select_all(children.iter_mut().map(|child| Box::pin(child.wait()))) => {
                return Err("an executor did not start".into());
            }
        }
        join_all(children.iter_mut().map(Child::wait)).await;
        Err("every executor has ended".into())
    };
    let outcome = tokio::select! {
        biased;
        () = stop => Ok(()),
        outcome = serving => outcome,
        outcome = watch => outcome,
    };
    drop(inputs);
    tokio::time::timeout(GRACE, join_all(children.iter_mut().map(Child::wait))).await.ok();
    outcome
}
