//! A cluster over the S3 server that `.ci/with-s3` starts.

use crate::support::{Cluster, assert_fails, outcome};

#[test]
#[ignore = "needs .ci/with-s3"]
fn executors_read_a_bucket_with_keys_of_their_own() {
    let given =
        |name: &str| std::env::var(format!("DFU_TEST_S3_{name}")).expect("run under .ci/with-s3");
    let variables = |secret: String| {
        vec![
            ("AWS_ENDPOINT_URL", given("ENDPOINT")),
            ("AWS_ACCESS_KEY_ID", given("KEY_ID")),
            ("AWS_SECRET_ACCESS_KEY", secret),
        ]
    };
    let cluster = Cluster::with(2, &[], variables(given("SECRET")));
    let events = "'s3://tests/cluster/events/'";
    let rows = "SELECT value AS id, value % 10 AS k, value % 7 AS part FROM range(1000)";
    cluster
        .sql(&format!("COPY ({rows}) TO {events} STORED AS PARQUET PARTITIONED BY (part)"))
        .unwrap();
    let latest = format!("SELECT sum(id) AS n FROM dedup({events}, key => k, latest => id)");
    assert_eq!(cluster.sql(&latest).unwrap(), "n\n9945\n");
    let plans =
        cluster.sql(&format!("EXPLAIN VERBOSE {latest}; EXPLAIN ANALYZE {latest}")).unwrap();
    assert!(plans.contains("cluster/events") && !plans.contains(&given("SECRET")), "{plans}");

    let day = "COPY (SELECT 7 AS x) TO 's3://tests/cluster/daily/day=2026-01-01/a.parquet'";
    cluster.sql(day).unwrap();
    let total = "SELECT sum(x) AS x FROM 's3://tests/cluster/daily'";
    for report in ["0 days reused", "1 day reused"] {
        let job = ["incremental", "run", total, "--state=s3://tests/cluster/state"];
        let run = cluster.client(&job).output().unwrap();
        let said = String::from_utf8_lossy(&run.stderr);
        assert!(said.contains(report), "{said}");
        assert_eq!(run.stdout, b"x\n7\n");
    }

    // The client's keys do not travel with its plan.
    let locked_out = Cluster::with(1, &[], variables("not-the-secret".to_owned()));
    let refusal = outcome(locked_out.client(&["-c", &latest]).envs(variables(given("SECRET"))));
    assert!(!format!("{refusal:?}").contains("not-the-secret"));
    assert_fails(refusal, "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");

    let wide = "SELECT value AS id, md5(value::TEXT) AS s FROM range(50000) GROUP BY value";
    let text = "'s3://tests/cluster/text/'";
    let write = format!("COPY ({wide}) TO {text} STORED AS CSV OPTIONS (mode 'overwrite')");
    let copy = format!("COPY (SELECT * FROM {text}) TO 'copy/' OPTIONS (mode 'overwrite')");
    let count = |from| format!("SELECT count(DISTINCT s) AS n FROM {from}");
    let (of_text, of_copy) = (count(text), count("'copy/'"));
    let job = ["incremental", "run", total, "--state=state"];
    // Where executors do not reach the files, the client does their work.
    let no_keys = Cluster::new(1);
    for (cluster, is_shared) in [(&cluster, true), (&locked_out, false), (&no_keys, false)] {
        for (arguments, answer, warning) in [
            (&["-c", &write][..], "", "the client writes it"),
            (&["-c", &of_text], "n\n50000\n", ""),
            (&["-c", &copy], "", "the client writes it"),
            (&["-c", &of_copy], "n\n50000\n", ""),
            (&job, "x\n7\n", "the client computes the days"),
        ] {
            let run = cluster.client(arguments).envs(variables(given("SECRET"))).output().unwrap();
            let said = String::from_utf8_lossy(&run.stderr);
            assert!(
                run.status.success() && run.stdout == answer.as_bytes(),
                "{arguments:?}: {said}"
            );
            assert!(
                if is_shared { !said.contains("warning") } else { said.contains(warning) },
                "{said}"
            );
        }
    }
}
