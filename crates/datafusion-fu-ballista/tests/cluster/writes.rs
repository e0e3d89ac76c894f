//! Executors stage the files of a folder, and the client commits them.

use std::path::{Path, PathBuf};

use datafusion::physical_plan::collect;
use datafusion_fu_files::FileSchema;
use nix::sys::signal::Signal;

use crate::support::{Cluster, Process, assert_fails, outcome, partitions, wait_until};

/// Every file below `folder`, hidden ones too.
fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let below = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    let mut found: Vec<_> = paths.flat_map(below).collect();
    found.sort();
    found
}

/// In four partitions, and of a size that is not known.
fn numbers(count: usize) -> String {
    format!(
        "SELECT value AS id, value % 3 AS k, md5(value::TEXT) AS s FROM range({count}) GROUP BY value"
    )
}

fn sql(cluster: &Cluster, sql: &str) -> Result<String, String> {
    let run = cluster.client(&["--threads=4", "-c", sql]).output().unwrap();
    let [out, err] = [run.stdout, run.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    // A warning would say that the client wrote.
    if run.status.success() && err.is_empty() { Ok(out) } else { Err(err) }
}

#[test]
fn tasks_write_a_folder_as_one_process_would() {
    let (cluster, rows) = (Cluster::new(2), numbers(900));
    let run = |statement: &str| sql(&cluster, statement).unwrap();
    let files = |name: &str| files(&cluster.folder.path().join(name));
    let total = |name: &str| run(&format!("SELECT count(*) || ' ' || sum(id) AS n FROM '{name}/'"));

    for (name, clauses, start) in [
        (
            "parquet",
            "OPTIONS (compression 'snappy', 'compression::s' 'gzip(3)', 'metadata::by' 'us')",
            &b"PAR1"[..],
        ),
        ("csv", "STORED AS CSV OPTIONS (delimiter ';')", b"id;k;s\n"),
        ("json", "STORED AS JSON OPTIONS (compression gzip)", b"\x1f\x8b"),
        ("arrow", "STORED AS ARROW", b"ARROW1"),
    ] {
        run(&format!("COPY ({rows}) TO '{name}/' {clauses}"));
        assert_eq!((files(name).len(), total(name).as_str()), (4, "n\n900 404550\n"), "{name}");
        assert!(std::fs::read(&files(name)[0]).unwrap().starts_with(start), "{name}");
    }

    run(&format!("COPY ({rows}) TO 'parts/' PARTITIONED BY (k)"));
    assert_eq!(files("parts").len(), 3, "one for each partition");
    let replace = "TO 'parts/' PARTITIONED BY (k) OPTIONS (mode 'overwrite_partitions')";
    run(&format!("COPY (SELECT * FROM 'parts/' WHERE k = 1 AND id < 9) {replace}"));
    assert_eq!(total("parts"), "n\n603 269712\n");
    run(&format!("COPY (SELECT * FROM ({rows}) WHERE k = 7) {replace}"));
    run("INSERT INTO 'parts/' SELECT * FROM 'parts/' WHERE id = 4");
    assert_eq!((files("parts").len(), total("parts").as_str()), (4, "n\n604 269716\n"));
    assert_fails(sql(&cluster, &format!("COPY ({rows}) TO 'parts/'")), "holds data already");

    run(&format!("COPY (SELECT * FROM ({rows}) WHERE s = '') TO 'none/'"));
    assert_eq!(run("SELECT count(s) AS n FROM 'none/'"), "n\n0\n");
    run(&format!("COPY (SELECT id FROM ({rows}) ORDER BY id DESC) TO 'sorted/' STORED AS CSV"));
    let expected: String = (0..900).rev().map(|id| format!("{id}\n")).collect();
    assert_eq!(std::fs::read_to_string(&files("sorted")[0]).unwrap(), format!("id\n{expected}"));
}

#[test]
fn a_tasks_failure_leaves_the_folder_as_it_was() {
    let (cluster, rows) = (Cluster::new(2), numbers(900));
    sql(&cluster, "COPY (SELECT 7::BIGINT AS id) TO 't/'").unwrap();
    let before = files(cluster.folder.path());
    let table = "CREATE EXTERNAL TABLE t (id BIGINT NOT NULL) STORED AS PARQUET LOCATION 't/'";
    let null = format!("{table}; INSERT OVERWRITE t SELECT nullif(id, 500) FROM ({rows})");
    assert_fails(sql(&cluster, &null), "error: Invalid batch column at '0' has null");
    let copy = format!(
        "COPY (SELECT 1 / (id - 500) AS id FROM ({rows})) TO 't/' OPTIONS (mode 'overwrite')"
    );
    assert_fails(sql(&cluster, &copy), "by zero");
    let after = files(cluster.folder.path());
    let is_staged = |path: &&PathBuf| path.to_string_lossy().contains("/.dfu-");
    assert_eq!(after.iter().filter(|path| !is_staged(path)).collect::<Vec<_>>(), [&before[0]]);
}

#[test]
fn a_killed_process_leaves_the_old_data_or_the_new() {
    let copy = format!("COPY ({}) TO 't/' OPTIONS (mode 'overwrite')", numbers(1_000_000));
    let (old, new) = ("n\n1 7\n", "n\n1000000 499999500000\n");
    let total = "SELECT count(*) || ' ' || sum(id) AS n FROM 't/'";
    for victim in ["executor", "scheduler", "client"] {
        let cluster = Cluster::with(2, &["--executor-timeout=4"], Vec::new());
        let folder = cluster.folder.path().join("t");
        sql(&cluster, "COPY (SELECT 7 AS id) TO 't/'").unwrap();
        let mut client = Process::start(&mut cluster.client(&["--threads=16", "-c", &copy]));
        wait_until(|| {
            files(&folder).iter().any(|path| path.extension().is_some_and(|own| own == "tmp"))
        });
        let (process, status, data) = match victim {
            "executor" => (&cluster.executors[0].process, Some(0), new),
            "scheduler" => (&cluster.scheduler, Some(1), old),
            _ => (&client, None, old),
        };
        process.signal(Signal::SIGKILL);
        assert_eq!(client.status(), status, "{victim}");
        let other = Cluster::new(1);
        let in_folder = |sql| outcome(other.client(&["-c", sql]).current_dir(&cluster.folder));
        assert_eq!(in_folder(total).unwrap(), data, "{victim}");

        // While the first write's tasks may still run.
        in_folder("COPY (SELECT 7 AS id) TO 't/' OPTIONS (mode 'overwrite')").unwrap();
        assert_eq!(
            (files(&folder).len(), in_folder(total).unwrap().as_str()),
            (1, old),
            "{victim}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn executors_may_write_from_their_own_copy_of_parquet() {
    let cluster = Cluster::new(1);
    sql(&cluster, "COPY (SELECT * FROM range(9)) TO 'a.parquet'").unwrap();
    let [source, copy, target] =
        ["a.parquet", "copy", "t/"].map(|name| cluster.folder.path().join(name));
    let ctx = cluster.context(partitions(2));
    FileSchema::register(&ctx, &[]).unwrap();
    let write = format!("COPY '{}' TO '{}'", source.display(), target.display());
    let plan =
        datafusion_fu_files::sql(&ctx, &write).await.unwrap().create_physical_plan().await.unwrap();
    std::fs::copy(&source, &copy).and_then(|_| std::fs::rename(&copy, &source)).unwrap();
    collect(plan, ctx.task_ctx()).await.unwrap();
    assert_eq!(sql(&cluster, "SELECT sum(value) AS n FROM 't/'").unwrap(), "n\n36\n");
}
