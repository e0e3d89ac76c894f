//! `dfu-cluster` itself.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::Stdio;

use nix::sys::signal::Signal;
use tempfile::TempDir;

use crate::support::{Cluster, Process, assert_fails, command, outcome, repository, wait_until};

#[test]
fn local_listens_on_loopback_and_stops_whole() {
    for (signal, status) in
        [(Signal::SIGTERM, Some(0)), (Signal::SIGINT, Some(0)), (Signal::SIGKILL, None)]
    {
        let folder = TempDir::new().unwrap();
        let mut start = command(&["local", "--executors=2", "--port=0", "--work-dir"]);
        let mut local = Process::start(start.arg(folder.path()).stderr(Stdio::piped()));
        let mut addresses = vec![local.address()];
        let mut log = BufReader::new(local.0.stderr.take().unwrap()).lines().map(Result::unwrap);
        addresses
            .extend(log.by_ref().take(2).map(|line| line.split(' ').nth(3).unwrap().to_owned()));
        assert!(addresses.iter().all(|address| address.starts_with("127.0.0.1:")), "{addresses:?}");
        let sum = [
            "sql",
            "--scheduler",
            &addresses[0],
            "--format=csv",
            "-c",
            "SELECT sum(value) n FROM range(5)",
        ];
        assert_eq!(outcome(&mut command(&sum)).unwrap(), "n\n10\n");

        local.signal(signal);
        assert_eq!(local.status(), status);
        // The pipe closes with the last executor.
        log.for_each(drop);
        wait_until(|| folder.path().read_dir().unwrap().next().is_none());
        assert!(addresses.iter().all(|address| TcpStream::connect(address).is_err()));
    }
}

#[test]
fn mistakes_in_addresses_are_explained() {
    let cluster = Cluster::new(0);
    let port = cluster.address.split_once(':').unwrap().1;
    assert_fails(outcome(&mut command(&["local", "--port", port])), "choose another port");
    assert_fails(outcome(&mut command(&["scheduler", "--bind=0.0.0.0"])), "--external-host");
    assert_fails(outcome(&mut command(&["executor", "--scheduler=localhost"])), "HOST:PORT");
    assert_fails(
        outcome(&mut command(&["sql", "--scheduler=localhost", "-c", "SELECT 1"])),
        "HOST:PORT",
    );
}

#[test]
fn paths_writes_and_subcommands_work_as_in_dfu() {
    let cluster = Cluster::new(2);
    std::fs::write(cluster.folder.path().join("names.csv"), "k;name\n0;even\n1;odd\n").unwrap();
    let days =
        "SELECT value AS x, value % 2 AS k, '2026-01-0' || (value / 4 + 1) AS day FROM range(8)";
    cluster
        .sql(&format!("COPY ({days}) TO 'events/' STORED AS PARQUET PARTITIONED BY (day)"))
        .unwrap();
    let totals = "SELECT name, sum(x) AS total FROM 'events/' JOIN 'names.csv' USING (k) GROUP BY name ORDER BY name";
    assert_eq!(cluster.sql(totals).unwrap(), "name,total\neven,12\nodd,16\n");
    let second = "SELECT day, min(x) AS x FROM 'events/' WHERE day > '2026-01-01' GROUP BY day";
    assert_eq!(cluster.sql(second).unwrap(), "day,x\n2026-01-02,4\n");
    let held = "CREATE TABLE t AS SELECT x FROM 'events/'; INSERT INTO t SELECT x + 1 FROM t; SELECT sum(x) n FROM t";
    assert_eq!(cluster.sql(held).unwrap(), "n\n64\n");

    let run = |arguments: &[&str]| outcome(&mut cluster.client(arguments)).unwrap();
    assert_eq!(
        run(&["incremental", "run", totals, "--state=state"]),
        "name,total\neven,12\nodd,16\n"
    );
    assert!(
        run(&["why", "--verify", "SELECT x FROM 'events/' WHERE x > 2"]).contains("> 2,8,3,5,")
    );
    run(&["diff", "events/", "events/", "--key=x"]);
    let names = "SELECT DISTINCT k::FLOAT AS k, CASE k WHEN 0 THEN 'EVEN' ELSE 'odd' END AS name FROM 'events/'";
    assert!(
        run(&["diff", "names.csv", names, "--key=k", "--ignore-case"]).contains("unchanged,,2")
    );
    let from = "SELECT sum(x) AS x FROM 'events/' WHERE day >= $start AND x < $most";
    assert_eq!(run(&["--param=start=2026-01-02", "--param=most=6", "-c", from]), "x\n9\n");
}

#[test]
fn the_tour_runs() {
    let cluster = Cluster::new(2);
    outcome(cluster.client(&["-f", "examples/tour.sql"]).current_dir(repository())).unwrap();
}

#[test]
fn a_query_has_a_partition_for_each_thread_of_the_cluster() {
    let cluster = Cluster::new(3);
    let grouping = "EXPLAIN ANALYZE SELECT DISTINCT value FROM range(99)";
    let join = "SET ballista.optimizer.broadcast_join_threshold_bytes = 0; \
                EXPLAIN ANALYZE SELECT * FROM range(99) a JOIN range(99) b USING (value)";
    for (flags, sql, partitions) in
        [(&[][..], grouping, 6), (&[], join, 16), (&["--threads=6"], join, 6)]
    {
        let stages = outcome(cluster.client(&["-c", sql]).args(flags)).unwrap();
        assert!(stages.contains(&format!("Hash([value@0], {partitions})")), "{stages}");
    }
}
