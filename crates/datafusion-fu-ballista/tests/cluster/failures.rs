//! Executors and schedulers that die, freeze or are missing.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::{StreamExt, TryStreamExt};
use nix::sys::signal::Signal;

use crate::plans::{ENRICH, sessions};
use crate::support::{
    Cluster, GIVE_UP, Process, assert_fails, command, outcome, partitions, rows, wait_until,
};

const ENDLESS: &str = "SELECT max(value % 7) FROM range(1000000000000000)";

/// Starts `enrich`, whose row numbers differ from run to run, and sends `signal` to the first
/// executor once that has begun so many stages.
async fn interrupt_enrich(
    cluster: &Cluster,
    stages: usize,
    signal: Signal,
) -> [datafusion::error::Result<Vec<String>>; 2] {
    let [ctx, local] = sessions(cluster, partitions(8), 100_000).await;
    let sql = format!("{ENRICH} ORDER BY 1");
    let expected = rows(&local, &sql).await;
    let query = tokio::spawn(async move { rows(&ctx, &sql).await });
    wait_until(|| cluster.executors[0].stages_of_last_job().len() >= stages);
    cluster.executors[0].process.signal(signal);
    [query.await.unwrap(), expected]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_outlives_an_executor() {
    for (stages, signal) in
        [(1, Signal::SIGKILL), (2, Signal::SIGKILL), (2, Signal::SIGTERM), (2, Signal::SIGSTOP)]
    {
        let cluster = Cluster::with(2, &["--executor-timeout=4"], Vec::new());
        let [actual, expected] = interrupt_enrich(&cluster, stages, signal).await;
        assert_eq!(actual.unwrap(), expected.unwrap(), "{signal} at stage {stages}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_fails_with_the_last_executor() {
    let cluster = Cluster::with(1, &["--executor-timeout=4"], Vec::new());
    let [actual, _] = interrupt_enrich(&cluster, 1, Signal::SIGKILL).await;
    assert_fails(actual, "the cluster has no executors; start one");
}

async fn cut_off_a_result(signal: Signal) {
    let cluster = Cluster::new(1);
    let [ctx, _] = sessions(&cluster, partitions(4), 3000).await;
    let frame = ctx.sql("SELECT id, count(*) FROM events GROUP BY id").await.unwrap();
    let mut batches = frame.execute_stream().await.unwrap();
    batches.next().await.unwrap().unwrap();
    cluster.executors[0].process.signal(signal);
    let rest = tokio::time::timeout(GIVE_UP, batches.try_collect::<Vec<_>>()).await.unwrap();
    assert_fails(rest.map(drop), "did not deliver its part of the result");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_result_that_is_cut_off_is_an_error() {
    tokio::join!(cut_off_a_result(Signal::SIGKILL), cut_off_a_result(Signal::SIGSTOP));
}

#[test]
fn missing_servers_are_named() {
    let mut cluster = Cluster::new(0);
    let sum = "SELECT sum(value) AS n FROM range(5)";
    assert_fails(cluster.sql(sum), "the cluster has no executors; start one");
    cluster.add_executor();
    assert_eq!(cluster.sql(sum).unwrap(), "n\n10\n");

    let before = cluster.executors[0].tasks().len();
    let mut client = Process::start(&mut cluster.client(&["-c", ENDLESS]));
    wait_until(|| cluster.executors[0].tasks().len() > before);
    cluster.scheduler.signal(Signal::SIGKILL);
    assert_eq!(client.status(), Some(1));
    assert_fails(cluster.sql(sum), "does not answer");
}

#[test]
fn an_executor_rejoins_a_scheduler_that_comes_back() {
    let mut cluster = Cluster::new(1);
    let _client = Process::start(&mut cluster.client(&["-c", ENDLESS]));
    wait_until(|| !cluster.executors[0].tasks().is_empty());
    cluster.scheduler.signal(Signal::SIGKILL);
    wait_until(|| cluster.executors[0].log().contains("has lost its scheduler"));

    let (_, port) = cluster.address.rsplit_once(':').unwrap();
    cluster.scheduler = Process::start(&mut command(&["scheduler", "--port", port]));
    assert_eq!(cluster.scheduler.address(), cluster.address);
    cluster.executors[0].process.address();
    assert_eq!(cluster.sql("SELECT sum(value) AS n FROM range(5)").unwrap(), "n\n10\n");

    let executor = &mut cluster.executors[0];
    executor.process.signal(Signal::SIGTERM);
    assert_eq!(executor.process.status(), Some(0));
    assert_eq!(std::fs::read_dir(&executor.folder).unwrap().count(), 1, "only its log is left");
}

#[test]
fn an_executor_that_was_given_up_rejoins() {
    let mut cluster = Cluster::with(1, &["--executor-timeout=4"], Vec::new());
    let sum = "SELECT sum(value) AS n FROM range(5)";
    cluster.executors[0].process.signal(Signal::SIGSTOP);
    assert_fails(cluster.sql(sum), "the cluster has no executors");
    cluster.executors[0].process.signal(Signal::SIGCONT);
    wait_until(|| cluster.sql(sum).is_ok_and(|answer| answer == "n\n10\n"));
    assert_eq!(cluster.executors[0].process.0.try_wait().unwrap(), None);
}

#[test]
#[cfg(target_os = "linux")]
fn a_cancelled_query_leaves_its_executor_idle() {
    let cluster = Cluster::new(1);
    let executor = &cluster.executors[0];
    let is_busy = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", executor.process.0.id())).unwrap();
        let mut states =
            threads.flat_map(|thread| std::fs::read_to_string(thread?.path().join("stat")));
        states.any(|state| state.contains(") R "))
    };
    let ticks = || -> u64 {
        let stat =
            std::fs::read_to_string(format!("/proc/{}/stat", executor.process.0.id())).unwrap();
        stat.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap().parse().unwrap()
    };
    // More of them than the executor has threads.
    for started in 1..=3 {
        let mut client = Process::start(&mut cluster.client(&["-c", ENDLESS]));
        wait_until(|| executor.tasks().len() == started);
        let before = ticks();
        wait_until(|| ticks() > before + 20);
        client.signal(Signal::SIGINT);
        assert_eq!(client.status(), Some(130));
        wait_until(|| !is_busy());
    }
    assert_eq!(cluster.sql("SELECT sum(value) AS n FROM range(5)").unwrap(), "n\n10\n");
}

#[test]
fn a_tasks_error_reads_as_it_does_locally() {
    let error = Cluster::new(1)
        .sql(r#"SELECT assert_true(value < 3, 'a "big" {one} \ 100%') FROM range(5)"#)
        .unwrap_err();
    assert!(
        error.contains(r#"a "big" {one} \ 100%"#) && !error.contains("DataFusionError"),
        "{error}"
    );
}

#[test]
fn the_query_of_a_killed_client_is_cancelled() {
    let cluster = Cluster::with(1, &["--client-timeout=2"], Vec::new());
    // They take both threads.
    let mut clients = [1, 2].map(|_| Process::start(&mut cluster.client(&["-c", ENDLESS])));
    wait_until(|| cluster.executors[0].tasks().len() == 2);
    clients[0].signal(Signal::SIGKILL);
    assert_eq!(cluster.sql("SELECT sum(value) AS n FROM range(5)").unwrap(), "n\n10\n");
    assert_eq!(clients[1].0.try_wait().unwrap(), None, "one that is heard from goes on");
}

/// Passes connections on to `server`, but cuts the first that carries a task's report.
fn losing_a_report(server: String, is_lost: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(&server) else { return };
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let is_lost = Arc::clone(&is_lost);
                std::thread::spawn(move || {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(length @ 1..) = from.read(&mut buffer) {
                        let bytes = &buffer[..length];
                        let is_report = String::from_utf8_lossy(bytes).contains("shuffle_rows");
                        if (is_report && !is_lost.swap(true, Ordering::Relaxed))
                            || to.write_all(bytes).is_err()
                        {
                            break;
                        }
                    }
                    to.shutdown(Shutdown::Both).ok();
                });
            }
        }
    });
    address
}

#[test]
fn a_query_outlives_a_lost_report() {
    let mut cluster = Cluster::with(0, &["--open"], Vec::new());
    let is_lost = Arc::new(AtomicBool::new(false));
    let proxy = losing_a_report(cluster.address.clone(), Arc::clone(&is_lost));
    cluster.add_executor_with(&["--open", "--scheduler", &proxy]);
    let mut client = cluster.client(&["--open", "-c", "SELECT sum(value) AS n FROM range(5)"]);
    assert_eq!(outcome(&mut client).unwrap(), "n\n10\n");
    assert!(is_lost.load(Ordering::Relaxed));
}

#[test]
fn a_new_executor_deletes_the_files_of_a_dead_one_only() {
    let mut cluster = Cluster::new(1);
    let parent = cluster.executors[0].folder.path().to_owned();
    let folders = || {
        let paths = parent.read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.is_dir()).collect::<Vec<_>>()
    };
    let start = || {
        let mut executor = command(&["executor", "--scheduler", &cluster.address, "--work-dir"]);
        let mut executor = Process::start(executor.arg(&parent));
        executor.address();
        executor
    };
    let (first, _second) = (folders().remove(0), start());
    assert_eq!(folders().len(), 2);
    cluster.executors[0].process.signal(Signal::SIGKILL);
    cluster.executors[0].process.status();
    let _third = start();
    assert_eq!((folders().len(), first.exists()), (2, false));
}
