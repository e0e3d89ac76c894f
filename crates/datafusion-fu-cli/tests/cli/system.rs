//! Signals, permissions and resource limits.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Child;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::Folder;

const ENDLESS: &str = "SELECT value AS v, value % 500 AS p FROM range(1000000000000000)";

fn mode(folder: &Folder, name: &str) -> u32 {
    folder.path(name).metadata().unwrap().mode() & 0o777
}

fn wait_for(child: &mut Child, what: impl Fn() -> bool) {
    let started = Instant::now();
    while !what() {
        assert!(
            child.try_wait().unwrap().is_none() && started.elapsed() < Duration::from_secs(120)
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

fn with_own_temporary_folder() -> Folder {
    let folder = Folder::new();
    let temporary = folder.file("tmp/keep", "").path("tmp");
    folder.with("TMPDIR", temporary.to_str().unwrap())
}

#[test]
fn a_signal_leaves_the_target_as_it_was_and_nothing_else() {
    for (sent, status) in
        [(Signal::SIGINT, 130), (Signal::SIGTERM, 143), (Signal::SIGHUP, 129), (Signal::SIGKILL, 0)]
    {
        let folder = with_own_temporary_folder();
        let target = "TO 'd/' PARTITIONED BY (p) OPTIONS (mode 'overwrite')";
        folder.sql(&format!("COPY (SELECT 7 AS v, 1 AS p) {target}")).prints("");
        let before = folder.files();
        let mut child = folder
            .command(&["--memory-limit", "4m", "-c", &format!("COPY ({ENDLESS}) {target}")])
            .spawn()
            .unwrap();
        wait_for(&mut child, || {
            folder.files().iter().any(|name| name.contains("dfu-spill") && name.ends_with("/lock"))
        });
        for name in
            folder.files().iter().filter(|name| !before.contains(name) && !name.ends_with("/lock"))
        {
            assert!(
                folder.path(name).metadata().map_or(0, |about| about.mode() & 0o077) == 0,
                "{name} is not private"
            );
        }
        signal(&child, sent);
        let code = child.wait().unwrap().code();
        folder.sql("SELECT v FROM 'd/'").prints("v\n7\n");
        if sent == Signal::SIGKILL {
            let rerun = format!("COPY ({ENDLESS} LIMIT 100000) {target}");
            folder.run(&["--memory-limit", "4m", "-c", &rerun]).prints("");
            assert!(folder.files().iter().all(|name| !name.contains("dfu-")));
        } else {
            assert_eq!((code, folder.files()), (Some(status), before));
        }
    }
}

#[test]
fn a_kill_during_the_commit_is_repaired_by_a_rerun() {
    let folder = Folder::new();
    let write = |v| {
        format!(
            "COPY (SELECT {v} AS v, value AS p FROM range(200)) TO 'd/' PARTITIONED BY (p) OPTIONS (mode 'overwrite')"
        )
    };
    let count = "SELECT count(*) AS n, count(DISTINCT v) AS kinds FROM 'd/'";
    folder.sql(&write(1)).prints("");
    let mut child = folder.command(&["-c", &write(2)]).spawn().unwrap();
    let is_committing = || {
        folder
            .path("d")
            .read_dir()
            .unwrap()
            .any(|entry| entry.unwrap().path().extension().is_some())
    };
    while !is_committing() && child.try_wait().unwrap().is_none() {}
    child.kill().unwrap();
    child.wait().unwrap();
    match is_committing() {
        true => _ = folder.sql(count).fails("has not finished its commit"),
        false => folder.sql(count).prints("n,kinds\n200,1\n"),
    }
    assert_eq!(folder.sql(&format!("{}; {count}", write(3))).out, "n,kinds\n200,1\n");
}

#[test]
fn nohup_still_holds() {
    let folder = Folder::new();
    let mut child = folder
        .after("trap '' HUP", &["-c", &format!("COPY ({ENDLESS}) TO 'a.parquet'")])
        .spawn()
        .unwrap();
    wait_for(&mut child, || !folder.files().is_empty());
    signal(&child, Signal::SIGHUP);
    std::thread::sleep(Duration::from_millis(200));
    signal(&child, Signal::SIGINT);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}

#[test]
fn a_full_disk_is_named() {
    let folder = Folder::new();
    folder
        .file("a.csv", "v\n7\n")
        .sql_after("ulimit -f 64", &format!("COPY ({ENDLESS}) TO 'a.csv'"))
        .fails("a.csv: it cannot be written, and is unchanged: File too large");
    assert_eq!(folder.files(), ["a.csv"]);
    folder.sql("SELECT * FROM 'a.csv'").prints("v\n7\n");
}

#[test]
fn permissions_and_links_stay() {
    let folder = Folder::new();
    folder.file("real/old.csv", "a\n0\n");
    std::fs::set_permissions(folder.path("real/old.csv"), Permissions::from_mode(0o604)).unwrap();
    symlink("real/old.csv", folder.path("link.csv")).unwrap();
    symlink("real/new.csv", folder.path("dangling.csv")).unwrap();
    let copies =
        ["link.csv", "dangling.csv", "d/"].map(|path| format!("COPY (SELECT 1 AS a) TO '{path}';"));
    folder.sql_after("umask 027", &copies.concat()).prints("");
    let part = folder.files().into_iter().find(|name| name.ends_with(".parquet")).unwrap();
    assert_eq!(
        ["real/old.csv", "real/new.csv", "d", &part].map(|name| mode(&folder, name)),
        [0o604, 0o640, 0o750, 0o640]
    );
    assert!(folder.path("link.csv").is_symlink() && folder.path("dangling.csv").is_symlink());
    folder.sql("SELECT * FROM 'real/'").prints("a\n1\n1\n");

    symlink("../real", folder.path("d/elsewhere")).unwrap();
    folder
        .sql("COPY (SELECT 2 AS a) TO 'd/' STORED AS CSV OPTIONS (mode 'overwrite')")
        .fails("behind a link");
    let _socket = std::os::unix::net::UnixListener::bind(folder.path("socket.csv")).unwrap();
    folder.sql("COPY (SELECT 2 AS a) TO 'socket.csv'").fails("pipe or device");
}

#[cfg(target_os = "linux")]
#[test]
fn the_default_limit_follows_the_process() {
    let folder = Folder::new();
    folder.sql_after("ulimit -v 1000000", "SELECT 1 AS a").prints("a\n1\n");
    let table = "CREATE TABLE t AS SELECT repeat('x', 1000) || value FROM range(2000000)";
    folder.sql_after("ulimit -v 1500000", table).fails("a table in memory cannot spill");
    let chain = format!("SELECT 1{}", " + 1".repeat(4000));
    folder.sql_after("ulimit -v 1000000", &chain).fails("or raise ulimit -v");
}

#[test]
fn a_repartition_that_spills_does_not_hang() {
    let table = "SET datafusion.execution.batch_size = 64; \
        CREATE VIEW t AS SELECT value % 13 AS g, md5((value % 337)::TEXT) AS x FROM range(20000);";
    let queries =
        "SELECT sum(n) AS n FROM (SELECT count(DISTINCT x) AS n FROM t GROUP BY g);".repeat(8);
    // Each of eight operators gets an equal share, and an aggregate needs 130 KB to merge its spills.
    let arguments = [
        "--memory-limit",
        "1200k",
        "--threads",
        "2",
        "--format",
        "csv",
        "-c",
        &format!("{table}{queries}"),
    ];
    let folder = Folder::new();
    let mut child = folder.command(&arguments).spawn().unwrap();
    let started = Instant::now();
    while child.try_wait().unwrap().is_none() && started.elapsed() < Duration::from_secs(120) {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    crate::support::Run::of(child).prints(&"n\n4381\n".repeat(8));
}
