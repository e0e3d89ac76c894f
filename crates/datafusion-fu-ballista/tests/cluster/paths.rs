//! Executors read CSV and JSON paths, and compute the days of an incremental run.

use crate::support::{Cluster, assert_fails, outcome};

#[test]
fn executors_read_the_paths_that_they_see() {
    let cluster = Cluster::new(2);
    // Of several pieces, with dates and numbers that only our reader knows.
    let line = |id: usize| {
        format!("{id};{:02}/01/2024;{},5;\"a\n{}\"\n", id % 28 + 1, id % 4, "x".repeat(900))
    };
    let text: String =
        ["id;day;x;note\n".to_owned()].into_iter().chain((0..20_000).map(line)).collect();
    std::fs::write(cluster.folder.path().join("a.csv"), text).unwrap();
    let copy = "COPY (SELECT id, day, x, encode(sha512(id::TEXT), 'hex') AS note FROM 'a.csv') TO";
    cluster.sql(&format!("{copy} 'a.json.gz'; {copy} 'a.arrow'")).unwrap();
    for path in ["a.csv", "a.json.gz", "a.arrow"] {
        let sql = format!("SELECT count(*) n, sum(id) i, sum(x) x, max(day) d FROM '{path}'");
        for threads in ["--threads=1", "--threads=2", "--threads=16"] {
            let answer = outcome(&mut cluster.client(&[threads, "-c", &sql])).unwrap();
            assert_eq!(answer, "n,i,x,d\n20000,199990000,40000.0,2024-01-28\n", "{path}");
        }
        let name = cluster.sql(&format!("SELECT DISTINCT input_file_name() AS f FROM '{path}'"));
        assert_eq!(name.unwrap(), format!("f\n{path}\n"));
        let stages = cluster.sql(&format!("EXPLAIN ANALYZE {sql}")).unwrap();
        assert!(stages.contains("file_type=text"), "{stages}");
    }
}

#[test]
fn executors_compute_the_days_of_an_incremental_run() {
    let cluster = Cluster::new(2);
    let rows = "SELECT value AS id, 'k' || value % 3 AS k, '2026-01-0' || (value / 300 + 1) AS day FROM range(900)";
    let query = |source: &str| {
        format!(
            "SELECT k, count(*) n, count(DISTINCT id % 5) d, median(id) m, streaming_median(id) s, \
             first_value(id ORDER BY id) f, last_value(id ORDER BY id) l, max_by(day, id) b \
             FROM '{source}' GROUP BY k ORDER BY k"
        )
    };
    for (source, format) in [("a/", "PARQUET"), ("b/", "JSON")] {
        let write = format!(
            "COPY ({rows} ORDER BY id DESC) TO '{source}' STORED AS {format} PARTITIONED BY (day)"
        );
        cluster.sql(&write).unwrap();
        let total = format!("SELECT sum(id) AS n FROM '{source}'");
        for (sql, threads) in [(query(source), 1), (query(source), 12), (total, 12)] {
            let expected = cluster.sql(&sql).unwrap();
            let flags =
                [format!("--threads={threads}"), format!("--state=state/{source}{threads}")];
            let tasks = || cluster.executors.iter().flat_map(|own| own.tasks()).count();
            for (report, has_tasks) in [("0 days reused", true), ("3 days reused", false)] {
                let before = tasks();
                let run =
                    cluster.client(&["incremental", "run", &sql]).args(&flags).output().unwrap();
                let [out, err] =
                    [run.stdout, run.stderr].map(|own| String::from_utf8(own).unwrap());
                assert!(err.contains(report) && !err.contains("warning"), "{err}");
                assert_eq!((out, tasks() > before), (expected.clone(), has_tasks), "{sql}");
            }
        }
    }
}

#[test]
fn executors_make_the_first_pass_over_a_large_file() {
    let cluster = Cluster::new(1);
    let tasks = || cluster.executors[0].tasks().len();
    let write = |name: &str, last: &[u8]| {
        let text =
            [b"id,name\n", &b"1,\"caf\xe9 au lait, s'il vous plait\"\n".repeat(40_000)[..], last];
        std::fs::write(cluster.folder.path().join(name), text.concat()).unwrap();
    };
    write("a.csv", b"2.5,x\n");
    let read = "read_csv('a.csv', encoding => 'latin1'";
    let types = format!("DESCRIBE SELECT id FROM {read})");
    assert!(cluster.sql(&types).unwrap().contains("id,DOUBLE"));
    assert_eq!(tasks(), 1);
    let bare = format!(
        "SELECT count(*) AS n FROM {read}, quote => '', delimiter => ';') WHERE \"id,name\" LIKE '%\"'"
    );
    assert_eq!(cluster.sql(&bare).unwrap(), "n\n40000\n");
    write("b.csv", b"2,x,y\n");
    let fault = cluster.sql("SELECT count(*) FROM read_csv('b.csv', encoding => 'latin1')");
    assert_fails(fault, "error: b.csv: line 40002");
}

#[test]
fn a_tasks_scan_skips_the_keys_that_are_not_listed() {
    let cluster = Cluster::new(1);
    let rows = "SELECT value AS id, 'k' || value % 500 AS k FROM range(50000)";
    cluster.sql(&format!("COPY ({rows}) TO 'a.parquet'")).unwrap();
    let sample = "SELECT count(*) n, sum(id) i FROM sample_by_keys('a.parquet', (SELECT 'k' || value AS k FROM range(7, 8)), key => k)";
    assert_eq!(cluster.sql(sample).unwrap(), "n,i\n100,2475700\n");
    let stages = cluster.sql(&format!("EXPLAIN ANALYZE {sample}")).unwrap();
    let scan = stages.lines().find(|line| line.contains("file_type=parquet")).unwrap();
    assert!(scan.contains("output_rows=100,"), "{stages}");
}
